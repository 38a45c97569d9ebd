"""Tell the priors that a user set from Bambi's defaults.

Bambi flags its defaults with `auto_scale`, but any call of `set_priors` clears every flag, and only the last
call is remembered. What is left after that is to compare a prior with the one that Bambi would have made.
"""

import copy
from typing import Any

import numpy as np

from predcp._bambi.builder import SdBuilder
from predcp._bambi.marks import InBudget, OwnPrior
from predcp._bambi.scales import Scaled

_MOST_TRIED = 10
"""Every subset of this many common terms is tried as those that had their defaults at first."""


def is_users(model: Any, scaled: Scaled) -> bool:
    """Say whether the user set this term's prior. Of our own, only one that was asked for by name counts."""
    from bambi.defaults import get_default_prior

    for scale in scaled.scales.values():
        if isinstance(scale.dist, InBudget | OwnPrior | SdBuilder):
            return not (scale.auto_scale or isinstance(scale.dist, InBudget))
    if scaled.is_hsgp:
        usual = scaled.term.automatic_priors and get_default_prior("hsgp", cov_func=scaled.term.cov)
        return str(scaled.arguments) != str(usual) or _was_just_set(model, scaled)
    if scaled.term.prior.auto_scale:
        return False
    return not model._added_priors or _was_just_set(model, scaled) or not _is_as_default(model, scaled)


def _was_just_set(model: Any, scaled: Scaled) -> bool:
    last = model._added_priors
    priors = last.get("priors") or {}
    given = priors.get(scaled.parameter.name, {})
    if scaled.parameter.is_parent:
        given = {"group_specific": last.get("group_specific")} | priors | given
    keys = [scaled.key] if scaled.is_hsgp else [scaled.key, "group_specific"]
    return any(given.get(key) is not None for key in keys)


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
