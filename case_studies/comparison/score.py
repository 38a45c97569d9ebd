"""The log predictive density of held-out rows."""

import numpy as np
from scipy import special

from case_studies.comparison.design import NEW, Design
from case_studies.comparison.posterior import Draws
from case_studies.comparison.protocol import FLOOR

_GOLDEN = (5**0.5 - 1) / 2


@np.errstate(over="ignore", under="ignore", divide="ignore")
def log_densities(design: Design, draws: Draws) -> np.ndarray:
    """Return that of each row under each chain, in units of y's sd if y is continuous.

    The effects of new groups are integrated out: exactly in a normal model, and otherwise by giving each draw
    one of an evenly spread sequence of normal quantiles.
    """
    y, X, effects, multipliers = design.test
    eta = draws.intercept[..., None] + draws.slopes @ X.T
    for at, x in zip(effects, multipliers * (effects != NEW), strict=True):
        eta += draws.effects[..., at] * x
    variance, noise = draws.sds**2 @ (multipliers * (effects == NEW)) ** 2, draws.noise[..., None]
    if design.family == "gaussian":
        variance += noise**2
        each = -((y - eta) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
    else:
        quantiles = special.ndtri(np.arange(1, noise.size + 1) * _GOLDEN % 1).reshape(noise.shape)
        each = _log_likelihood(design.family, y, eta + np.sqrt(variance) * quantiles, noise)
    unit = design.train.y.std() if design.family in ("gaussian", "gamma") else 1
    return np.log(unit * np.exp(each).mean(axis=1))


def score(log_densities: np.ndarray) -> float:
    """Return the mean over rows, with these chains pooled."""
    with np.errstate(divide="ignore"):
        return float(np.maximum(np.log(np.exp(log_densities).mean(axis=0)), FLOOR).mean())


def _log_likelihood(family: str, y: np.ndarray, eta: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Work in η, since SciPy takes a mean, which rounds to its bounds under the widest priors."""
    if family == "bernoulli":
        return -np.log1p(np.exp((1 - 2 * y) * eta))
    if family == "poisson":
        return y * eta - np.exp(eta) - special.gammaln(y + 1)
    if family == "gamma":
        log_ratio = np.log(alpha) + np.log(y) - eta
        return alpha * log_ratio - np.exp(log_ratio) - special.gammaln(alpha) - np.log(y)
    log_odds, (values, at) = eta - np.log(alpha), np.unique(y, return_inverse=True)
    ways = -np.log(values + alpha) - special.betaln(alpha, values + 1)
    return ways[..., at] + y * log_odds - (y + alpha) * np.log1p(np.exp(log_odds))
