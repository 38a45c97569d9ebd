"""Carry out one call of `auto_prior` on a PyMC graph: first the beliefs, then budgets for what is left."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import pandas as pd
import pymc as pm
from pytensor.graph.traversal import ancestors

from predcp._pymc.auto import Choices, Outcome, with_budgets
from predcp._pymc.beliefs import BELIEVED, Believed, table, undo_sds, with_beliefs
from predcp._pymc.beliefs.arguments import KEPT, Belief, Target, refuse_overlap, target_of
from predcp._pymc.budget_table import prior_text, say
from predcp._pymc.covariances import with_sds_apart
from predcp._pymc.editing import copy_of
from predcp._pymc.names import listed
from predcp._pymc.regression.renewal import forget, has_regression, is_marked


class Wishes(NamedTuple):
    """These are the arguments of `auto_prior` that say which priors it sets."""

    var_names: list[str] | None
    whole: bool
    keep: list[str]
    beliefs: Mapping[str, Belief | None]
    """An element whose belief is None keeps its prior."""


class Result(NamedTuple):
    """This is the outcome of a call, with what `keep` and `beliefs` did."""

    outcome: Outcome
    believed: Believed
    keep: list[str]

    def say(self, old_priors: Mapping[str, str] = {}, on_slopes: Iterable[str] | None = None) -> pd.DataFrame:
        """Warn of what was left unasked, show the table, and return it."""
        before = self.believed.before
        rows = table.rows(self.believed, lambda name: old_priors.get(name) or prior_text(before[name]))
        captions = [*table.captions(self.believed, prior_text)]
        captions += [f"{name!r} keeps its prior, because {KEPT}." for name in self.keep]
        return say(self.outcome, dict(old_priors), on_slopes, dict(rows), captions)


def with_priors(
    model: pm.Model,
    wishes: Wishes,
    choices: Choices,
    also: Iterable[str] = (),
    terms: bool = False,
    kept: Mapping[str, str] = {},
    terms_are_variables: bool = False,
) -> Result:
    """Return the new model, which remembers the wishes. The last arguments are those of `with_budgets`.

    What an earlier call was told to keep or to believe still holds, unless the variable is named again.
    """
    earlier = {key: y for x in model.free_RVs for key, y in getattr(x.tag, "wishes", {}).items()}
    whole, names = wishes.whole or has_regression(model), wishes.var_names
    if not (earlier or wishes.keep or wishes.beliefs):
        outcome = with_budgets(model, names, choices, also, terms, kept, whole, terms_are_variables)
        return Result(outcome, with_beliefs(model, {}, {}), [])

    parted, renamed = with_sds_apart(model, [x.name for x in model.free_RVs])
    keep = {key: target_of(parted, renamed.get(key, key), "keep") for key in wishes.keep}
    stated = [target_of(parted, renamed.get(key, key), "beliefs") for key in wishes.beliefs]
    named = [Target(parted.name_for(renamed.get(x, x))) for x in names or ()]
    refuse_overlap(parted, var_names=named, keep=keep.values(), beliefs=stated)
    for key in list(earlier):
        with suppress(ValueError):  # The user may have changed the model since.
            if not any(map(target_of(parted, key, "").overlaps, [*keep.values(), *named])):
                continue
        del earlier[key]
    held = [parted[x.name] for x in keep.values() if x.element is None]
    held = [x.name for x in ancestors(held) if x in parted.rvs_to_initial_values]
    held += [key for key, y in earlier.items() if y is None and key in parted.named_vars]

    for name in (x.name for x in stated if is_marked(parted[x.name])):
        raise ValueError(
            f"beliefs: {name!r} has its prior from an earlier auto_prior, together with the other terms. "
            "State the belief in a call on the original model."
        )
    forget(plain := copy_of(model), [*held, *(x.name for x in keep.values())])
    undo_sds(plain, {x.name for x in named})
    beliefs = {key: None for key, x in keep.items() if x.element is not None} | dict(wishes.beliefs)
    others = terms_are_variables or not names  # To name a part of a term is to name the term.
    believed = with_beliefs(plain, beliefs, {x: y for x, y in earlier.items() if x not in held}, others)
    refuse_overlap(parted, var_names=named, beliefs=believed.targets)
    refuse_overlap(
        parted, keep=keep.values(), beliefs=(x for x, y in believed.targets.items() if y is not None)
    )
    held = [x for x in held if x not in {y.name for y in (*named, *believed.targets)}]
    quiet = dict.fromkeys(held, KEPT) | believed.kept
    quiet |= {f"{name}_sd": BELIEVED for name in believed.sds}
    quiet |= {name: quiet[stds] for name, stds in renamed.items() if stds in quiet}
    left = {**believed.conditions, **kept} | quiet
    also = [x for x in also if x not in quiet]
    outcome = with_budgets(believed.model, names, choices, also, terms, left, whole, terms_are_variables)

    new = outcome.model
    for name, sds in believed.sds.items():
        sds.add_to(new, name)
    packed = {stds: name for name, stds in renamed.items() if name in new.named_vars}
    for target, belief in (dict.fromkeys(map(Target, held)) | believed.targets).items():
        if (x := new.named_vars.get(packed.get(target.name, target.name))) is not None:
            x.tag.wishes = getattr(x.tag, "wishes", {}) | {target.label(parted): belief}
    outcome = outcome._replace(
        before=parted,
        unread={name: reason for name, reason in outcome.unread.items() if name not in quiet},
        description=None if believed.sds else outcome.description,
    )
    return Result(outcome, believed, [*keep, *(key for key, y in earlier.items() if y is None)])


def var_names_of(var_names: str | Iterable[str] | None) -> tuple[list[str] | None, bool]:
    """Return the names, and whether the whole model is to be set. A variable called "all" goes in a list."""
    is_all = isinstance(var_names, str) and var_names == "all"
    return (None if is_all or var_names is None else listed(var_names)), is_all
