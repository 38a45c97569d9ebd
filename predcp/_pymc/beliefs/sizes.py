"""Find what a belief is about: the variance that each part of a term adds, and how that moves y."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.distributions.continuous import LogNormal

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, freeze
from predcp._backend.ops import Refusal
from predcp._description import Description, HierarchicalScale, Likelihood, Term
from predcp._families.cumulative import CumulativeLogit
from predcp._likelihood.links import IDENTITY
from predcp._likelihood.wrapper import Wrapper
from predcp._priors.belief import lognormal_through
from predcp._reference.design import ROUNDING
from predcp._reference.movement import Movement, movement


class Sizes(NamedTuple):
    """Each element of a variable, at an sd of 1, adds this mean variance to a predictor."""

    likelihood: Likelihood
    variances: Array
    """There is a row for each element. A softmax has a column for each pair of classes, and others one."""

    def lognormal(
        self, at: np.ndarray, pair: tuple[float, float], model: pm.Model, shared: bool = False
    ) -> tuple[Array, float]:
        """Return the mean of each log sd at these positions, and their sd, for a belief about their total.

        The log sds are independent, or if they are `shared`, differ only by constants.
        """
        move, v = movement_in(self.likelihood, self.variances[at], model)
        mean, sd = lognormal_through(move, *pair, 1 if shared else len(at))
        return mean - xp.log(v * (len(at) if shared else 1)) / 2, sd


def movement_in(likelihood: Likelihood, variances: Array, model: pm.Model) -> tuple[Movement, Array]:
    """Return `movement` for one predictor of a model."""
    is_lognormal = _is_lognormal(likelihood, model)
    y = _as_seen(likelihood, model) if is_lognormal else likelihood.y
    return movement(likelihood.family_by_row, y, likelihood.trial_shares, variances, is_lognormal)


def of_scale(scale: HierarchicalScale) -> Sizes:
    effects = scale.effects[0]
    _check_one([x.likelihood.label for x in scale.effects])
    if effects.likelihood.family.rows_per_observation == 1:
        return Sizes(effects.likelihood, effects.sizes[:, None])
    if xp.is_symbolic(effects.sizes):
        raise Refusal("its effects on the classes depend on other variables")
    shares = effects.likelihood.trial_shares  # An element may miss a pair, so each is added to all the rows.
    return _by_pair(effects.likelihood, lambda x: effects.mean_variances(shares + x) - effects.sizes)


def of_coefficients(term: Term, description: Description) -> Sizes:
    """Columns are measured about their means if the predictor has an intercept. Then a constant one has 0."""
    _check_one(list(term.maps))
    (label,) = term.maps
    if (design := term.design(label)) is None:
        raise Refusal("it is multiplied by other variables")
    likelihood, others = description.likelihoods[label], [x for x in description.terms.values() if x != term]
    base = likelihood.family
    while isinstance(base, Wrapper):
        base = base.base
    has_level = isinstance(base, CumulativeLogit) or any(_holds_intercept(x, likelihood) for x in others)
    if term.role == "intercept" and not (has_level and design.shape[1] >= 2):
        raise Refusal("it is the intercept, which sets the level of the predictions")
    is_centred = has_level or _holds_intercept(term, likelihood)

    def variances(weights: np.ndarray) -> np.ndarray:
        squares, means = weights @ design.power(2), weights @ design * is_centred
        entries = design.tocoo()  # The zeros are added apart, so that no digits are lost to a far mean.
        own = weights[entries.row]
        spread = np.bincount(entries.col, own * (entries.data - means[entries.col]) ** 2, len(means))
        of_zeros = 1 - np.bincount(entries.col, own, len(means))
        spread = spread + np.where(of_zeros > 1e-9, of_zeros, 0) * means**2
        return np.where((spread > ROUNDING**2 * squares) & (squares > ROUNDING**2), spread, 0)

    return _by_pair(likelihood, variances)


def _by_pair(likelihood: Likelihood, mean: Callable[[np.ndarray], np.ndarray]) -> Sizes:
    pairs = likelihood.family.rows_per_observation
    pair = np.arange(likelihood.rows) % pairs
    each = [mean(likelihood.trial_shares * pairs * (pair == i)) for i in range(pairs)]
    return Sizes(likelihood, np.maximum(np.column_stack(each), 0))


def _holds_intercept(term: Term, likelihood: Likelihood) -> bool:
    """Say whether it is an intercept of the predictor, or has a constant column."""
    if likelihood.label not in term.maps or term.role == "effects":
        return False
    if (design := term.design(likelihood.label)) is None:
        return False
    low, high = design.min(axis=0).toarray(), design.max(axis=0).toarray()
    return term.role == "intercept" or bool(np.any((low == high) & (low != 0)))


def _check_one(labels: list[str]) -> None:
    if len(labels) > 1:
        raise Refusal(f"it moves several predictors ({', '.join(labels)}), each in units of its own")


def _as_seen(likelihood: Likelihood, model: pm.Model) -> np.ndarray:
    return np.ravel(evaluate(freeze(model.rvs_to_values[model[likelihood.name]]))).astype(float)


def _is_lognormal(likelihood: Likelihood, model: pm.Model) -> bool:
    """The reader takes such a y for a normal log y."""
    family, op = likelihood.family, model[likelihood.name].owner.op
    while isinstance(family, Wrapper):
        op, family = family.op or op, family.base
    return isinstance(op, LogNormal.rv_type) and (family.link is IDENTITY or family.predicts == "sigma")
