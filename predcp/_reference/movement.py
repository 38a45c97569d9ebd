"""Find how far an effect moves the expected outcome of a typical row, in the units of y.

An effect u ~ Normal(0, sd²) moves it by m(sd) = √E[(h(η0 + u) − h(η0))²], where h is the inverse link, and
h(η0) is the mean of y. So no prior affects m. With censoring, truncation or extra zeros, h is the base's.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special, stats

from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, at_centre
from predcp._families import Family
from predcp._families.class_pairs import ClassPairs
from predcp._families.cumulative import CumulativeLogit
from predcp._families.normal_sigma import NormalSigma
from predcp._likelihood.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT
from predcp._likelihood.wrapper import Wrapper
from predcp._numerics.cdfs import GUMBEL, LOGISTIC, NORMAL

type Movement = Callable[[float], float]
"""This is m, as a function of the sd of the effect."""

_CDFS = {LOGIT: LOGISTIC, PROBIT: NORMAL, CLOGLOG: GUMBEL}
_NODES = np.sinh(np.linspace(-8, 8, 800)) * 12 / np.sinh(8)
"""They crowd towards zero, where h(η0 + sd · z) is a step if the sd is large."""
_WEIGHTS = stats.norm.pdf(_NODES) * np.gradient(_NODES)
_WEIGHTS /= _WEIGHTS.sum()


def movement(
    family: Family, y: np.ndarray, shares: np.ndarray, variances: np.ndarray, is_lognormal: bool = False
) -> tuple[Movement, np.ndarray]:
    """Return m, and the v of each part of a term, such that the effect has sd² = Σ v · (the part's sd)².

    `shares` are the rows' shares of the trials. `variances` has each part's mean variance at an sd of 1 in a
    row, which for a softmax has a column for each pair of classes. A log-normal y is given as it was seen.
    """
    base, link = family, LOG if is_lognormal else family.link
    while isinstance(base, Wrapper):
        base = base.base
    if family.predicts == "psi":
        return _bounded(LOGISTIC.below, shares @ (y != 0), 1, len(y)), variances[:, 0]
    if family.predicts:
        if not isinstance(base, NormalSigma) or is_lognormal:
            raise Refusal(f"it moves the likelihood's {family.predicts}, which is not in the units of y")
        return _proportional(np.sqrt(shares @ (y - shares @ y) ** 2)), variances[:, 0]

    trials = np.maximum(base._bind(evaluate(at_centre(x)) for x in base._symbols()).per_trial()[1], 1)
    rates, count = y / trials, np.sum(np.broadcast_to(trials, y.shape))
    if isinstance(base, ClassPairs):
        return _softmax(base, rates, shares, variances, count / base.pairs)
    mean = shares @ rates
    if isinstance(base, CumulativeLogit):
        if np.any(trials != 1) and not all(map(is_fixed, base._symbols())):
            raise Refusal("its rows count several trials, from which the cutpoints are not estimated")
        start = base.at_start(y).mapped(np.mean)
        classes = np.arange(len(start.cutpoints) + 1)
        move = _bounded(lambda eta: start.by_outcome(eta)[0] @ classes, mean, classes[-1], count)
    elif link in _CDFS:
        move = _bounded(lambda eta: _CDFS[link].below(_CDFS[link].within(eta)), mean, 1, count)
    elif link is LOG:
        move = _proportional(mean or 0.5 / len(y))
    else:  # The mean does not exist if η can cross the pole of an inverse link, so its tangent serves.
        slope = 1.0 if link is IDENTITY else abs((mean or 0.5 / len(y)) ** (1 - link.power) / link.power)
        return lambda sd: slope * sd, variances[:, 0]
    return move, variances[:, 0]


def _proportional(mean: float) -> Movement:
    """Under the log link, m² = mean² · (e^(2s) − 2e^(s/2) + 1), with s = sd²."""
    return lambda sd: mean * np.sqrt(np.expm1(2 * min(sd, 15) ** 2) - 2 * np.expm1(min(sd, 15) ** 2 / 2))


def _bounded(h: Callable[[np.ndarray], np.ndarray], mean: float, most: float, count: float) -> Movement:
    """Here h rises from 0 to `most`. If y is always at one end, half a count keeps η0 finite."""
    mean = mean if 1e-12 < mean < most - 1e-12 else np.clip(mean, 0.5 / count, most - 0.5 / count)
    eta = optimize.brentq(lambda x: h(np.array(x)) - mean, -1e6, 1e6, xtol=1e-14, maxiter=500)
    return lambda sd: np.sqrt(_WEIGHTS @ (h(eta + sd * _NODES) - mean) ** 2)


def _softmax(
    family: ClassPairs, rates: np.ndarray, shares: np.ndarray, variances: np.ndarray, count: float
) -> tuple[Movement, np.ndarray]:
    """Here m is the root mean square over the classes. Each part's v is its slope of m² at zero."""
    classes, pairs = family.classes, np.triu_indices(family.classes, 1)
    over_first = np.append(0, (shares * rates).reshape(-1, family.pairs).sum(axis=0)[: classes - 1])
    over_first *= family.pairs
    p = np.maximum(over_first + (1 - over_first.sum()) / classes, 0.5 / count)
    p, gaps = p / p.sum(), np.zeros((len(variances), classes, classes))
    gaps[:, *pairs] = gaps[:, *pairs[::-1]] = variances
    covariances = (gaps[:, :1] + gaps[:, :, :1] - gaps) / 2  # Of the logits, less the first.
    slopes = np.diag(p) - np.outer(p, p)
    sizes = np.einsum("ij,kjl,il->k", slopes, covariances, slopes) / np.sum(slopes**2)
    values, vectors = np.linalg.eigh(np.mean(covariances / sizes[:, None, None], axis=0))
    z = stats.qmc.MultivariateNormalQMC(np.zeros(classes), seed=0).random(2**12)
    u = z * np.sqrt(np.maximum(values, 0)) @ vectors.T
    return lambda sd: np.sqrt(np.mean((special.softmax(np.log(p) + sd * u, axis=1) - p) ** 2)), sizes
