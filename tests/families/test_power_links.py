"""Under the inverse link and its kin, κ is the Fisher limit in the model's own predictor."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import predcp
from predcp._pymc.read import read
from tests.budget import tools
from tests.census import take
from tests.helpers import function, mostly_slow
from tests.reparameterize.test_map import moved

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

RNG = np.random.default_rng(0)
G = np.arange(60) % 6
Y = np.ceil(RNG.gamma(8, np.exp(RNG.normal(0, 0.2, 6))[G]))


def gamma(mean):
    return stats.gamma(3, scale=mean / 3)


def wald(mean):
    return stats.invgauss(mean / 2, scale=2)


# The distribution given η, by PyMC and by SciPy.
FORMS = {
    "gamma": (lambda eta: pm.Gamma.dist(3, 3 * eta), lambda eta: gamma(1 / eta)),
    "gamma, by its mean": (
        lambda eta: pm.Gamma.dist(mu=1 / eta, sigma=1 / eta / 3**0.5),
        lambda eta: gamma(1 / eta),
    ),
    "gamma, negative": (lambda eta: pm.Gamma.dist(3, 3 / (-1 / -eta)), lambda eta: gamma(1 / eta)),
    "gamma, identity": (lambda eta: pm.Gamma.dist(3, 3 / eta), gamma),
    "gamma, of a fixed sd": (
        lambda eta: pm.Gamma.dist(mu=1 / eta, sigma=0.5),
        lambda eta: stats.gamma(4 / eta**2, scale=eta / 4),
    ),
    "exponential": (pm.Exponential.dist, lambda eta: stats.expon(scale=1 / eta)),
    "weibull": (lambda eta: pm.Weibull.dist(2, 5 / eta), lambda eta: stats.weibull_min(2, scale=5 / eta)),
    "wald": (lambda eta: pm.Wald.dist(eta**-0.5, 2), lambda eta: wald(eta**-0.5)),
    "wald, inverse": (lambda eta: pm.Wald.dist(1 / eta, 2), lambda eta: wald(1 / eta)),
    "poisson": (pm.Poisson.dist, stats.poisson),
    "negative binomial": (
        lambda eta: pm.NegativeBinomial.dist(eta, 2),
        lambda eta: stats.nbinom(2, 2 / (2 + eta)),
    ),
}


def model_of(dist, y=Y):
    with pm.Model() as model:
        eta = pm.Normal("a", 1, 10) + pm.HalfNormal("s") * pm.Normal("z", shape=6)[G]
        model.register_rv(dist(eta), "y", observed=y)
    return model


def information(dist, eta):
    """The variance of the score, by differences of SciPy's log density."""
    low, high = (
        x.logpdf if hasattr(x.dist, "pdf") else x.logpmf for x in (dist(eta * 0.9999), dist(eta * 1.0001))
    )
    ends = dict(zip(["lb", "ub"], dist(eta).ppf([1e-13, 1 - 1e-13]), strict=True))
    return dist(eta).expect(lambda y: ((high(y) - low(y)) / (2e-4 * eta)) ** 2, **ends)


@pytest.mark.parametrize(
    "form", mostly_slow(FORMS, "gamma", "gamma, negative", "weibull", "wald", "negative binomial")
)
def test_the_density_is_that_of_the_information(form):
    model, point = model_of(FORMS[form][0]), {"a": 0.8, "s": 0.1}
    expected = tools.log_density(0.1, 1, tools.line(information(FORMS[form][1], 0.8)))
    for new in tools.with_budget(model), predcp.replace_prior(model, "s", kappa_prior=tools.PRIOR):
        assert tools.log_densities(new, point, ["s"])["s"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "link", "parameter", "dist"),
    [
        ("gamma", "inverse", {"alpha": 3}, lambda eta: gamma(1 / eta)),
        ("wald", "inverse_squared", {"lam": 2}, lambda eta: wald(eta**-0.5)),
        ("poisson", "identity", {}, stats.poisson),
    ],
)
def test_bambi_s_links(family, link, parameter, dist):
    model = bmb.Model("y ~ (1 | g)", pd.DataFrame({"y": Y, "g": G}), family=family, link=link)
    new, name = take.graph(tools.with_budget(model)), "1|g_sigma"
    found = tools.log_densities(new, {"Intercept": 0.8, name: 0.1} | parameter, [name])[name]
    assert found == pytest.approx(tools.log_density(0.1, 1, tools.line(information(dist, 0.8))), abs=1e-4)


def test_a_bambi_term_s_own_prior_is_at_the_mean_response():
    model, name = bmb.Model("y ~ (1 | g)", pd.DataFrame({"y": Y, "g": G}), family="gamma"), "1|g_sigma"
    predcp.set_bambi_priors(model, kappa_prior=tools.PRIOR)
    found = tools.log_densities(take.graph(model), {name: 0.02, "alpha": 3}, [name])[name]
    curve = tools.line(information(FORMS["gamma"][1], 1 / Y.mean()))
    assert found == pytest.approx(tools.log_density(0.02, 1, curve), abs=1e-4)


def test_a_censored_variable_keeps_its_link():
    model = model_of(lambda eta: pm.Censored.dist(pm.Gamma.dist(3, 3 * eta), None, 9), np.minimum(Y, 9))
    family = read(model).likelihoods["y"].family
    assert (family.name, family.link.name) == ("censored_gamma", "inverse")


def test_the_predictor_is_positive_where_the_model_is_defined():
    description = read(model_of(lambda eta: pm.Gamma.dist(3, -3 * (eta - 2))))
    np.testing.assert_allclose(description.terms["a"].design("y").toarray(), -1)


def test_a_mean_that_is_positive_for_any_predictor_has_no_power_link():
    assert not read(model_of(lambda eta: pm.Poisson.dist(abs(eta)))).likelihoods["y"].family.link.power


@settings(max_examples=4)
@given(st.floats(-4, 4), st.sampled_from(["gamma", "wald"]))
def test_the_new_coordinates_start_at_the_data_in_any_units(log_unit, family):
    unit, power = 10**log_unit, {"gamma": -1, "wald": -2}[family]
    with pm.Model() as model:
        size = (9 * unit) ** power
        eta = pm.Normal("a", 0, 10 * size) + pm.HalfNormal("s", size / 3) * pm.Normal("z", shape=6)[G]
        mean = pm.Deterministic("mean", eta ** (1 / power))
        dist = pm.Gamma.dist(8, 8 / mean) if family == "gamma" else pm.Wald.dist(mean, 70 * unit)
        model.register_rv(dist, "y", observed=Y * unit)
    new = predcp.reparameterize(model)
    assert moved(new) == {"a", "z"}
    at_zero = function(new.value_vars, new.replace_rvs_by_values([new["mean"]])[0])
    means = at_zero(
        *(np.log(size / 3) if x.name == "s_log__" else np.zeros(x.type.shape) for x in new.value_vars)
    )
    np.testing.assert_allclose(means[:6] / unit, np.bincount(G, Y) / 10, rtol=0.15)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize(("form", "power"), [("gamma", -1), ("wald", -2), ("gamma, identity", 1)])
def test_the_default_is_a_half_t_at_the_spread_of_the_predictor(form, power, unit):
    """To first order, η = μ^power varies by |power| · η times the coefficient of variation of y."""
    y = np.linspace(4, 6, 60) * unit
    with pm.Model() as model:
        eta = pm.Normal("a") + pm.HalfNormal("s") * pm.Normal("z", shape=6)[G]
        mean, shape = eta ** (1 / power), pm.HalfNormal("shape")
        dist = pm.Wald.dist(mean, shape) if form == "wald" else pm.Gamma.dist(shape, shape / mean)
        model.register_rv(dist, "y", observed=y)
    spread, new = (
        abs(power) * y.mean() ** power * y.std() / y.mean(),
        predcp.auto_prior(model, reparameterize=False),
    )
    found = tools.log_densities(new, {"s": 0.4 * spread}, ["s"])["s"]
    assert found == pytest.approx(np.log(2) + stats.t.logpdf(0.4 * spread, 7, scale=spread))
