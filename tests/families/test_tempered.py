"""A budget's default prior where the link is a log and the family has only an information."""

import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import predcp
from predcp._priors.kappa.tempered import Tempered
from tests.budget.tools import budget_density
from tests.families.wrapped import information
from tests.helpers import INTERPRETED

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

LIKELIHOODS = {
    "zero_inflated_poisson": (
        {"psi": 0.75},
        lambda eta: pm.ZeroInflatedPoisson("y", 0.75, pt.exp(eta), observed=np.arange(8)),
    ),
    "beta": ({"kappa": 80}, lambda eta: pm.Beta("y", mu=pt.sigmoid(eta), nu=80, observed=np.full(8, 0.4))),
}


def model_of(name, **options):
    with pm.Model() as model:
        LIKELIHOODS[name][1](pm.Normal("a") + pm.Normal("z", 0, pm.HalfNormal("s"), shape=8))
    return predcp.auto_prior(model, divergence="kl", reparameterize=False, **options)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_usual_prior_is_on_the_curve_of_a_gamma_with_the_same_information(name):
    model = pickle.loads(cloudpickle.dumps(model_of(name)))
    w = information(name, 0.4, **LIKELIHOODS[name][0])
    for sd in 0.01, 0.6, 5.0:
        twice_kl, slope = 2 * w * np.expm1(sd**2 / 2), 2 * w * sd * np.exp(sd**2 / 2)
        expected = stats.betaprime.logpdf(twice_kl, 0.5, 0.25) + np.log(slope)
        assert budget_density(model, {"budget": [sd], "a": 0.4}) == pytest.approx(expected)


def test_a_prior_that_the_user_gives_is_on_the_fisher_limit():
    w = information("beta", 0.4, kappa=80)
    found = budget_density(model_of("beta", kappa_prior=predcp.R2(0.5, 0.5)), {"budget": [0.6], "a": 0.4})
    assert found == pytest.approx(stats.halfcauchy.logpdf(0.6, scale=w**-0.5))


def test_prior_predictive_counts_do_not_overflow():
    y = pm.draw(model_of("zero_inflated_poisson")["y"], 100, random_seed=0, mode=INTERPRETED)
    assert y.min() >= 0


@given(st.floats(-80, 30), st.floats(1e-12, 0.999))
def test_the_quantiles_invert_the_distribution_function(log_information, p):
    prior = Tempered(predcp.R2(0.5, 0.25), log_information)
    assert prior._log_cdf(prior._log_quantile(np.log([p]))) == pytest.approx(np.log([p]), rel=1e-6)
