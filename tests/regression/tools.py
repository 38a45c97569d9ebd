"""Data with an awkward design, and the density of all a model's priors."""

import numpy as np
import pymc as pm

import predcp
from tests.budget.tools import log_densities

RNG, N = np.random.default_rng(0), 90
YEAR, DOSE, LEVEL = RNG.normal(2010, 5, N), RNG.gamma(3, 2, N), RNG.choice(4, N, p=[0.5, 0.3, 0.15, 0.05])
G = np.arange(N) % 9
Y = 50 + 2 * (YEAR - 2010) + 3 * DOSE + LEVEL + RNG.normal(0, 5, N)
COUNTS = RNG.poisson(np.exp(DOSE / 4))
DUMMIES = np.eye(4)[LEVEL]


def with_all(build, **options):
    with pm.Model() as model:
        build()
    return predcp.auto_prior(model, "all", **{"reparameterize": False} | options)


def normal(eta, y=Y):
    return pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=y)


def log_prior(model, names=None, **point):
    return sum(log_densities(model, point, names or [x.name for x in model.free_RVs]).values())
