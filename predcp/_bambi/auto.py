"""Carry out `auto_prior` on a Bambi model: edit its graph once, and mark the priors that were set."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from predcp._backend.graphs import evaluate, parents
from predcp._backend.ops import dist_params
from predcp._bambi.defaults import is_users_fixed
from predcp._bambi.kept import slope_warnings, why_kept
from predcp._bambi.marks import Automatic, InBudget
from predcp._bambi.places import Place, places_of
from predcp._bambi.rebuilt import Edits, beliefs_in, copy_of, in_budget, unedited
from predcp._bambi.scales import scaled_terms
from predcp._priors.budget import concentrations
from predcp._pymc.auto import Choices, Outcome, check_choices
from predcp._pymc.beliefs.arguments import Belief
from predcp._pymc.budget_table import prior_text
from predcp._pymc.regression.renewal import coefficient_scales
from predcp._pymc.wishes import Result, Wishes, with_priors


def with_budget(model: Any, wishes: Wishes, choices: Choices, coordinates: bool) -> Any:
    """Return a copy that makes the same edits at every `build()`."""
    new = copy_of(model)
    places, edits = places_of(new), new._edits
    by_term = {key: name for name, x in places.items() for key in (x.term.name, x.term.alias) if key}
    wishes = _in_variables(wishes, by_term, places, edits)
    _restore(places, wishes)
    plain, marks = unedited(new)
    check_choices(plain, choices)
    if edits.choices and any(isinstance(x, InBudget | Automatic) for x in marks.values()):
        if isinstance(shares := edits.choices.shares or {}, Mapping):
            shares = {**shares, **in_budget(marks)}
        choices = choices.over(replace(edits.choices, shares=shares))
    if isinstance(choices.shares, Mapping):
        choices = replace(choices, shares={by_term.get(key, key): x for key, x in choices.shares.items()})
    wishes = wishes._replace(beliefs={**beliefs_in(marks), **wishes.beliefs})
    kept = dict(_kept(new, plain, places, wishes))
    result = with_priors(plain, wishes, choices, in_budget(marks), coordinates, kept, True)

    if others := [name for name in _set(result) if name not in places]:
        if wishes.var_names or set(others) & result.believed.parts.keys():
            raise ValueError(f"{others[0]!r} is not the prior of a term, so it cannot be set. Leave it out.")
        kept |= dict.fromkeys(others, "Bambi gives it no prior that could be replaced")
        result = with_priors(plain, wishes, choices, in_budget(marks), coordinates, kept, True)
    outcome, old_priors = result.outcome, {name: str(x.prior) for name, x in places.items()}
    shares = _mark_budgets(outcome, choices.shares, places, plain)
    _mark_others(result, places)
    scaled = [x for x in scaled_terms(new) if x.name in _set(result) and x.name not in result.believed.parts]
    new.predcp_summary = result.say(old_priors, slope_warnings(scaled))
    keep = tuple(places[x].term.name for x in wishes.keep if x in places)
    new._edits = Edits(replace(choices, shares=shares), coordinates, wishes.whole, keep)
    new._build(outcome, plain.named_vars.keys())
    return new


def _in_variables(wishes: Wishes, by_term: dict[str, str], places: dict[str, Place], edits: Edits) -> Wishes:
    """Return the wishes in the names of PyMC's variables, with what an earlier call was told."""

    def variable(key: str, argument: str) -> str:
        if key in by_term or _stem(key, places):
            return by_term.get(key, key)
        if term := _stem(key, by_term):
            return by_term[term] + key.removeprefix(term)
        terms = ", ".join(map(repr, dict.fromkeys(x.term.alias or x.term.name for x in places.values())))
        raise ValueError(f"{argument}: {key!r} is not a term of the model with a prior. Choose from {terms}.")

    names = wishes.var_names and [by_term.get(x, x) for x in wishes.var_names]
    beliefs = {variable(key, "beliefs"): x for key, x in wishes.beliefs.items()}
    if len(beliefs) < len(wishes.beliefs):
        raise ValueError("beliefs names one term twice, by two of its names. Leave out one.")
    keep = [y for x in wishes.keep for y in _of_term(x, places) or [variable(x, "keep")]]
    named = {_stem(x, places) for x in (*(names or ()), *beliefs)}
    keep += [y for x in edits.keep for y in _of_term(x, places) if y not in named]
    return Wishes(names, wishes.whole or edits.whole, list(dict.fromkeys(keep)), beliefs)


def _of_term(term: str, places: dict[str, Place]) -> list[str]:
    return [name for name, x in places.items() if term in (x.term.name, x.term.alias)]


def _stem(key: str, names: Iterable[str]) -> str | None:
    """Return the name that the key is, or labels an element of."""
    return max((x for x in names if key == x or key.startswith(f"{x}[")), key=len, default=None)


def _restore(places: dict[str, Place], wishes: Wishes) -> None:
    """Take back what an earlier call did to the variables that are named now."""
    import bambi

    for key in (*wishes.keep, *wishes.beliefs, *(wishes.var_names or ())):
        if (name := _stem(key, places)) is None:
            continue
        mark, element = places[name].prior.dist, key.removeprefix(name)
        if isinstance(mark, InBudget) and key not in (wishes.var_names or ()):
            if mark.original is None:
                raise ValueError(f"{name!r} is in a budget already. Call auto_prior on the original model.")
            mark = Automatic(mark.original, {}, False)
        if isinstance(mark, Automatic):
            others = {x: y for x, y in mark.beliefs.items() if element and x not in ("", element)}
            is_kept = key in wishes.keep and not element
            again = bambi.Prior("Auto", False, replace(mark, beliefs=others), prior=np.str_(mark.original))
            places[name].set(mark.original if is_kept else again)


def _kept(model: Any, plain: pm.Model, places: dict[str, Place], wishes: Wishes) -> Iterator[tuple[str, str]]:
    """Yield the variables that keep their priors unasked, each with the reason."""
    names, asked = wishes.var_names, {_stem(x, places) for x in (*wishes.keep, *wishes.beliefs)}
    for scaled in scaled_terms(model):
        if reason := why_kept(model, scaled, "var_names" if names is None else None):
            found = (x for x in map(scaled.variable, scaled.scales) if names is None or x in names)
            yield from ((x, reason) for x in found if x not in asked)
    for name, x in places.items():
        if wishes.whole and not x.scaled and name not in asked and is_users_fixed(model, x):
            own = [name] if plain[name] in plain.free_RVs else [y.name for y in parents([plain[name]])]
            yield from ((y, f"you set the prior of {name!r} yourself") for y in own)


def _set(result: Result) -> list[str]:
    """Name Bambi's own variables whose priors have changed."""
    members = (x.name for group in result.outcome.budgets.values() for x in group)
    added = coefficient_scales(result.outcome.model)
    return [x for x in (*members, *result.outcome.priors, *result.believed.parts) if x not in added]


def _mark_budgets(outcome: Outcome, shares: Any, places: dict[str, Place], plain: pm.Model) -> Any:
    """Mark the members of the budgets, and return what the marks do not hold of `shares`."""
    import bambi

    members = [x.name for group in outcome.budgets.values() for x in group]
    own = {key: x for key, x in shares.items() if key in members} if isinstance(shares, Mapping) else shares
    concentration = concentrations(own if members else None, members)
    for budget, group in outcome.budgets.items():
        total = outcome.node(budget).op.template.total.prior
        for name, place in ((x.name, places[x.name]) for x in group if x.name in places):
            mark = InBudget(concentration[name], not place.scaled, original=_original(place))
            if place.scaled:
                place.set(bambi.Prior("Budget", False, mark, total=str(total)))
                continue
            mark, mean = (
                replace(mark, sd=evaluate(dist_params(plain[name])[1])),
                place.prior.args.get("mu", 0.0),
            )
            # If the response has classes, Bambi asks each argument for its `ndim`. NumPy's text has one.
            place.set(bambi.Prior("Normal", False, mark, mu=mean, sigma=np.str_(f"Budget({total})")))
    return {key: x for key, x in own.items() if key not in places} if isinstance(own, Mapping) else own


def _mark_others(result: Result, places: dict[str, Place]) -> None:
    import bambi

    beliefs: dict[str, dict[str, Belief | None]] = {}
    for target, belief in result.believed.targets.items():
        label = target.label(result.believed.before)
        beliefs.setdefault(target.name, {})[label.removeprefix(target.name)] = belief
    for name, place in places.items():
        mark = Automatic(_original(place), beliefs.get(name, {}), name in result.outcome.priors)
        if mark.beliefs:
            shown = {key or "prior": np.str_(_in_words(x)) for key, x in mark.beliefs.items()}
            place.set(bambi.Prior("Belief", False, mark, **shown))
        elif name in result.outcome.priors:  # Each build writes what it is.
            place.set(bambi.Prior("Auto", False, mark))
        elif isinstance(place.prior.dist, Automatic):
            place.set(mark.original)


def _original(place: Place) -> Any:
    return getattr(place.prior.dist, "original", None) or place.prior


def _in_words(belief: Belief | None) -> str:
    if isinstance(belief, tuple):
        return f"moves a prediction by {belief[0]:g} to {belief[1]:g}"
    return "as it was" if belief is None else prior_text(belief)
