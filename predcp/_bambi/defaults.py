"""Tell the priors that a user set from Bambi's defaults.

Bambi flags its defaults with `auto_scale`, but any call of `set_priors` clears every flag, and only the last
call is remembered. What is left after that is to compare a prior with the one that Bambi would have made.
"""

import copy
from typing import Any

import numpy as np

from predcp._bambi.builder import SdBuilder
from predcp._bambi.marks import Automatic, InBudget, OwnPrior
from predcp._bambi.places import Place
from predcp._bambi.scales import Scaled

_MOST_TRIED = 10
"""Every subset of this many common terms is tried as those that had their defaults at first."""


def is_users(model: Any, scaled: Scaled) -> bool:
    """Say whether the user set this term's prior. Of our own, only one that was asked for by name counts."""
    from bambi.defaults import get_default_prior

    for scale in scaled.scales.values():
        if isinstance(scale.dist, Automatic):
            return False
        if isinstance(scale.dist, InBudget | OwnPrior | SdBuilder):
            return not (scale.auto_scale or isinstance(scale.dist, InBudget))
    if scaled.is_hsgp:
        usual = scaled.term.automatic_priors and get_default_prior("hsgp", cov_func=scaled.term.cov)
        return str(scaled.arguments) != str(usual) or _was_just_set(model, *scaled)
    if scaled.term.prior.auto_scale:
        return False
    return not model._added_priors or _was_just_set(model, *scaled) or not _is_as_default(model, scaled)


def is_users_fixed(model: Any, place: Place) -> bool:
    """Say the same of an intercept, a common term or an auxiliary parameter, such as sigma."""
    if place.prior.auto_scale or isinstance(place.prior.dist, Automatic | InBudget):
        return False
    if not model._added_priors:
        return True
    if (parameter := place.parameter) is None:
        return place.term.name in (model._added_priors.get("priors") or {}) or not _is_usual(model, place)
    key = next(key for key, term in parameter.terms.items() if term is place.term)
    return _was_just_set(model, parameter, key) or not _is_usual(model, place)


def _was_just_set(model: Any, parameter: Any, key: str) -> bool:
    last, groups = model._added_priors, ("common", "group_specific")
    priors = last.get("priors") or {}
    given = priors.get(parameter.name, {})
    group = groups[key in parameter.group_specific_terms]
    if parameter.is_parent:  # As an argument, `common` leaves out the intercept. As a key, it does not.
        is_intercept = parameter.terms[key] is parameter.intercept_term
        given = {group: None if is_intercept else last.get(group)} | priors | given
    return any(given.get(x) is not None for x in ([key] if key in parameter.hsgp_terms else [key, group]))


def _is_usual(model: Any, place: Place) -> bool:
    """Say whether the prior is one that Bambi could have made."""
    from bambi.defaults import get_default_prior
    from bambi.priors import PriorScaler

    twin, term, widenings = copy.copy(model), copy.copy(place.term), np.zeros(1)
    twin._components = {key: term if x is place.term else copy.copy(x) for key, x in model.parameters.items()}
    if place.parameter:
        term.prior = get_default_prior("common" if model.auto_scale else "common_flat")
    elif usual := model.family.default_priors.get(term.name):
        term.prior = copy.deepcopy(usual)
        term.prior.auto_scale = True
    else:
        return False
    with np.errstate(all="ignore"):
        if model.auto_scale and place.parameter is None:
            (scaler := PriorScaler(twin)).scale_response()
            scaler.scale_threshold()
        elif model.auto_scale and place.parameter.is_parent and term.kind == "intercept":
            (scaler := PriorScaler(twin)).scale_intercept(term)
            is_widened = term.prior.args["sigma"] == scaler.get_intercept_stats()[1]
            widenings = _widenings(scaler) if is_widened else widenings
        elif model.auto_scale and place.parameter.is_parent:
            PriorScaler(twin).scale_common(term)
    prior, usual = place.prior, term.prior
    if (prior.name, prior.dist, prior.args.keys()) != (usual.name, usual.dist, usual.args.keys()):
        return False

    def agrees(key: str, x: Any, y: Any) -> bool:
        if not isinstance(x, np.ndarray) or not isinstance(y, np.ndarray):
            return type(x) is type(y)
        if key == "sigma" and len(widenings) > 1:
            return x.size == 1 and bool(np.isclose(x**2, y**2 + widenings, rtol=1e-9, atol=0).any())
        # A build repeats the values for each class.
        return x.shape[: y.ndim] == y.shape and np.allclose(x.T, y.T, rtol=1e-9, atol=0, equal_nan=True)

    return all(agrees(key, x, usual.args[key]) for key, x in prior.args.items())


def _is_as_default(model: Any, scaled: Scaled) -> bool:
    from bambi.defaults import get_default_prior
    from bambi.priors import PriorScaler

    prior, term = copy.deepcopy(scaled.term.prior), copy.copy(scaled.term)
    term.prior = get_default_prior("group_specific" if model.auto_scale else "group_specific_flat")
    if not (model.auto_scale and scaled.parameter.is_parent):
        return str(prior) == str(term.prior)
    if (width := getattr(prior.args.get("sigma"), "args", {}).get("sigma")) is None:
        return False
    prior.args["sigma"].update(sigma=1)
    if str(prior) != str(term.prior):
        return False
    with np.errstate(all="ignore"):
        (scaler := PriorScaler(model)).scale_group_specific(term)
        variance = term.prior.args["sigma"].args["sigma"] ** 2
        possible = [variance + x for x in (_widenings(scaler) if term.kind == "intercept" else [0])]
        return bool(
            np.isclose(width**2, possible, rtol=1e-9, atol=0, equal_nan=True)
            .reshape(len(possible), -1)
            .all(axis=1)
            .any()
        )


def _widenings(scaler: Any) -> np.ndarray:
    """Return what the common terms may have added to the variance of a varying intercept's default prior.

    Each adds the square of its mean times its prior sd, if it had its default when the model was made.
    """
    from bambi.defaults import get_default_prior

    same, changed = list[float](), list[float]()
    for term in scaler.parent_component.common_terms.values():
        (plain := copy.copy(term)).prior = get_default_prior("common")
        scaler.scale_common(plain)
        added = np.sum((scaler.priors[term.name]["sigma"] * term.data.mean(axis=0)) ** 2)
        (same if str(term.prior) == str(plain.prior) else changed).append(added)
    sums = np.zeros(1)
    for added in (x for xs in (same, changed) for x in (xs if len(xs) <= _MOST_TRIED else [sum(xs)])):
        sums = np.append(sums, sums + added)
    return sums
