"""Give variables the priors that the user's beliefs imply. This comes before any budget, which they leave.

`arguments` finds the variables. For a pair, `sizes` reads how far each moves y, and `priors` builds on it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import evaluate, parents
from predcp._backend.ops import Refusal, at_centre, shape_of
from predcp._description import Description
from predcp._pymc.beliefs import priors
from predcp._pymc.beliefs.arguments import KEPT, Belief, Target, target_of
from predcp._pymc.beliefs.priors import Part, Sds
from predcp._pymc.budget import budgets_in, remove_summaries
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.covariances import rejoin, with_sds_apart
from predcp._pymc.editing import copy_of, redefine, remove, rewire
from predcp._pymc.names import element_names
from predcp._pymc.normalising import warn_of_normalised, with_icars_normalised
from predcp._pymc.read import read
from predcp._pymc.supports import is_positive

type Beliefs = Mapping[str, Belief | None]

BELIEVED = "its prior comes from a belief"


class Believed(NamedTuple):
    """This is the model with the beliefs in it, and an account of them."""

    model: pm.Model
    before: pm.Model
    """This is the user's model, with the sds of each covariance that was named as a variable of their own."""
    targets: dict[Target, Belief | None]
    parts: dict[str, list[Part]]
    sds: dict[str, Sds]
    """These are still to be added, by the name of their coefficients."""
    kept: dict[str, str]
    """These variables, and single coefficients, must stay out of any budget, for these reasons."""
    conditions: dict[str, str]
    """So must these other scales, which the user did not name."""


def with_beliefs(model: pm.Model, beliefs: Beliefs, earlier: Beliefs, others: bool = True) -> Believed:
    """Return a copy in which the beliefs hold. An element whose belief is None keeps its prior.

    A vector of scales can join a budget only whole. So with `others`, the elements of such a vector that are
    not named get the default prior one by one. The `earlier` beliefs give way to the others.
    """
    if not (keys := [*beliefs, *earlier]):
        return Believed(model, model, {}, {}, {}, {}, {})
    stems = [key[:i] for key in keys for i, letter in enumerate(key + "[") if letter == "["]
    before, renamed = with_sds_apart(model, stems)
    targets = {key: target_of(before, renamed.get(key, key), "beliefs") for key in keys}
    undo_sds(new := copy_of(before), {x.name for x in targets.values()})
    named = [new[targets[key].name] for key, belief in {**earlier, **beliefs}.items() if belief is not None]
    new = with_icars_normalised(new, [y.name for x in named for y in (x, *_given(x))])
    description = read(new, search=True, unsimulated=[x.name for x in new.free_RVs])
    found, by_variable = Believed(model, before, {}, {}, {}, {}, {}), dict[str, dict[Any, Any]]()
    for i, (key, belief) in enumerate([*beliefs.items(), *earlier.items()]):
        if not any(map((target := _holder(targets[key], belief, description, new)).overlaps, found.targets)):
            found.targets[target] = by_variable.setdefault(target.name, {})[target.element] = belief
        elif i < len(beliefs):
            raise ValueError(f"beliefs names {target.label(new)!r} twice. Leave out one.")

    definitions = {}
    for name, own in by_variable.items():
        x, labels = new[name], element_names(new, name)
        with _explained(name, own.values()):
            parts, sds = _parts(x, own, description, new, others)
            is_coefficient = name in description.terms and name not in description.scales
            is_signed = is_positive(x, new.rvs_to_transforms[x]) and not is_coefficient
            if parts:
                _check_all_are_named(parts, x)
                definitions[x], found.parts[name] = priors.joined(x, parts, new, is_signed), parts
        found.sds.update({name: sds} if sds else {})
        if is_coefficient and None not in own and len(own) < len(labels):
            found.kept.update({labels[i or 0]: KEPT if y is None else BELIEVED for i, y in own.items()})
        else:
            found.kept[name] = BELIEVED if parts else KEPT
    found.conditions.update(_conditions(found.parts, description, new))
    budgets = {x.op.layout.name for x in budgets_in(new)}
    redefine(new, definitions)
    for name in budgets - {x.op.layout.name for x in budgets_in(new)}:
        remove_summaries(new, name)
    rejoin(new, model, renamed)
    warn_of_normalised(model, new)
    return found._replace(model=new)


def _holder(target: Target, belief: Belief | None, description: Description, model: pm.Model) -> Target:
    """Return the free variable whose prior is to change. For a pair about effects, that is their scale."""
    x, is_pair = model[target.name], isinstance(belief, tuple)
    effects = {
        name: {y for y in model.free_RVs if y.name in scale.variables or model[name] in _given(y)}
        - {model[name]}
        for name, scale in description.scales.items()
    }
    names = [name for name, own in effects.items() if own & {*parents([x])}]
    if x in model.free_RVs and not (names and is_pair):
        return target
    if len(names) == 1 and is_pair and target.element is None:
        first, *others = effects[names[0]]
        if not others and shape_of(x) == shape_of(first):
            return Target(names[0])
    names = names or [y.name for y in parents([x])]
    raise ValueError(
        f"beliefs: {target.label(model)!r} has no prior that is its alone. Name what sets it instead, "
        f"such as {' or '.join(map(repr, names[:3]))}."
    )


def _given(x: TensorVariable) -> list[TensorVariable]:
    """Return the model's variables that its prior reads, those in the steps of a walk included."""
    return [z for y in parents(x.owner.inputs) for z in ([y] if y.name else _given(y))]


def _parts(
    x: TensorVariable,
    own: Mapping[int | None, Belief | None],
    description: Description,
    model: pm.Model,
    others: bool,
) -> tuple[list[Part], Sds | None]:
    scale, term = description.scales.get(x.name), description.terms.get(x.name)
    pairs = {key: y for key, y in own.items() if isinstance(y, tuple)}
    on = scale.on if scale else "value"
    parts = [priors.stated(x, key, y, on) for key, y in own.items() if isinstance(y, TensorVariable)]
    if scale:
        parts += priors.of_scale(scale, pairs, model) if pairs else []
        left = [i for i in range(math.prod(scale.shape)) if others and own.keys().isdisjoint([i, None])]
        return parts + priors.defaults(scale, left, model), None
    if not pairs:
        return parts, None
    reasons = description.reasons("term") | description.reasons("scale")
    if term is None or (
        x.name in description.reasons("scale") and any(term.design(y) is None for y in term.maps)
    ):
        unread = (f"{y!r} cannot be read: {why}" for y, why in description.reasons("likelihood").items())
        raise Refusal(
            reasons.get(x.name) or next(unread, "it is neither a coefficient nor a scale of effects")
        )
    if term.prior and (given := parents([term.prior.sd])):
        raise Refusal(f"its size is set by {given[0].name!r}, which cannot be read as a scale")
    more, sds = priors.of_coefficients(term, pairs, description, model)
    return parts + more, sds


def _check_all_are_named(parts: list[Part], old: TensorVariable) -> None:
    if isinstance(old.owner.op, BudgetRV) and sum(len(x.at) for x in parts) < np.prod(shape_of(old)):
        raise ValueError(
            f"The other elements of {old.name!r} are in a budget, and have no other prior to keep. State the "
            "belief in a call on the original model."
        )


def _conditions(parts: dict[str, list[Part]], description: Description, model: pm.Model) -> dict[str, str]:
    """Return the other scales that the new priors are conditional on, which no budget may then change."""
    found = {}
    for name, each in parts.items():
        given = [x.name for x in ancestors([y.dist for y in each]) if x in model.rvs_to_values]
        for other in (x for x in given if x in description.scales or x in description.reasons("scale")):
            if other in parts:
                raise ValueError(
                    f"beliefs: {name!r} and {other!r} multiply the same effects. Leave out one, or pass a "
                    "distribution for it."
                )
            found[other] = f"the belief about {name!r} is conditional on it"
    return found


def undo_sds(model: pm.Model, names: set[str]) -> None:
    """Fix the sds that an earlier belief gave these coefficients, in place, and take them out."""
    for sds in [x for x in model.free_RVs if hasattr(x.tag, "believed") and x.name[:-3] in names]:
        rewire(model, {sds: pt.constant(evaluate(at_centre(sds)))})
        for dim in model.named_vars_to_dims.get(sds.name, ()):
            del model.coords[dim], model.dim_lengths[dim]
        remove(model, sds.name)


@contextmanager
def _explained(name: str, beliefs: Iterable[Belief | None]) -> Iterator[None]:
    try:
        yield
    except Refusal as reason:
        is_pair = any(isinstance(x, tuple) for x in beliefs)
        remedy = " Pass a distribution in place of the pair, and that will be its prior." * is_pair
        raise ValueError(f"Cannot state the belief about {name!r}, because {reason}.{remedy}") from None
