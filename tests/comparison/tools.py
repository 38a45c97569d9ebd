"""Small generated designs, and the comparison's density in the parameters that a statistician would write."""

import numpy as np
import pandas as pd
from scipy import special, stats

from case_studies.comparison.design import design
from case_studies.comparison.sets import Data

LIKELIHOODS = {
    "gaussian": lambda eta, sigma: stats.norm(eta, sigma),
    "bernoulli": lambda eta, _: stats.bernoulli(special.expit(eta)),
    "poisson": lambda eta, _: stats.poisson(np.exp(eta)),
    "negativebinomial": lambda eta, alpha: stats.nbinom(alpha, alpha / (alpha + np.exp(eta))),
    "gamma": lambda eta, alpha: stats.gamma(alpha, scale=np.exp(eta) / alpha),
}


def log_likelihoods(family, y, eta, noise):
    distribution = LIKELIHOODS[family](eta, noise)
    return distribution.logpdf(y) if family in ("gaussian", "gamma") else distribution.logpmf(y)


def small(family, groupings=2):
    """Forty rows to fit, with an uncentred column, two factors, and varying intercepts and slopes.

    The ten rows to score have a new group of the intercepts.
    """
    rng, rows = np.random.default_rng(1), np.arange(50)
    x = rng.normal(3, 2, 50)
    terms = pd.DataFrame({"x0": x, "x1": rng.choice([*"aabc"], 50), "x2": rng.choice([*"aab"], 50)})
    y = LIKELIHOODS[family](5 * x if family == "gaussian" else x / 4, 1.7).rvs(random_state=rng).astype(float)
    groups, multipliers = np.array([rows // 10, rows % 3]), np.array([np.ones(50), x])
    return design(Data(family, y, terms, groups[:groupings], multipliers[:groupings]), rows[:40], rows[40:])


def points(posterior):
    """Four points, each with its hyperparameters by name, its draw, and its log density.

    The density is of the intercept, the slopes, the effects and the logs of the hyperparameters.
    """
    for point in posterior.centre + np.random.default_rng(0).normal(0, 0.7, (4, len(posterior.centre))):
        h = dict(zip(posterior.names, np.exp(point[-len(posterior.names) :]), strict=True))
        yield (
            h,
            posterior.draws(point),
            posterior.log_density(point)[0] - np.log(posterior.widths(point)).sum(),
        )


def unused_noise(posterior, h):
    """The log density of the log of the noise, in a family that has none."""
    if posterior.design.family not in ("bernoulli", "poisson"):
        return 0
    scale, power, a, b = posterior.prior.laws["noise"]
    return stats.betaprime.logpdf(t := (h["noise"] / scale) ** power, a, b) + np.log(t)
