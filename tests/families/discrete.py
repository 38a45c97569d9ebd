"""The probabilities of the binary, ordinal and categorical families, and models to read them from."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import predcp
from tests.budget.tools import budget_density, line, log_density, with_budget
from tests.replace.test_shapes import logp

LATENT = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
N = 12
G, X = np.arange(N) % 4, np.random.default_rng(0).normal(size=N)
TRIALS = 1 + np.arange(N) % 5


def scores(probabilities, eta, step=1e-5):
    """The slope of each outcome's log probability."""
    return (np.log(probabilities(eta + step)) - np.log(probabilities(eta - step))) / (2 * step)


def information(probabilities, eta):
    return np.sum(probabilities(eta) * scores(probabilities, eta) ** 2, axis=-1)


def slope_of_kappa(reference, divergence="kl"):
    return predcp.Prior(reference, on="variance", divergence=divergence).kappa(1e-9) / 1e-9


def predictor():
    return pm.Normal("a") + pm.HalfNormal("s") * pm.Normal("z", shape=4)[G] * X


def check_replaced(model, reference, **values):
    """At s = 0.6 the prior that is read from the graph is the one that is stated."""
    found = logp(predcp.replace_prior(model, "s"), "s", s=0.6, **values)
    assert found == pytest.approx(predcp.Prior(reference, on="sd").logpdf(0.6), rel=1e-6)


def check_budget(model, sds, sizes, mean_information, **values):
    """The budget's density is that of its definition, where κ is the information times half the variance."""
    found = budget_density(with_budget(model, divergence="fisher"), values | {"budget": np.array(sds)})
    assert found == pytest.approx(log_density(sds, sizes, line(mean_information)), rel=1e-6)
