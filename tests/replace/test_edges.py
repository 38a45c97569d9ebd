"""Models at the edge of what has a prior, and what is said on setting one."""

import re

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, optimize, special, stats

import predcp
from predcp._backend.graphs import substitute
from tests import oracle
from tests.helpers import INTERPRETED, function, mass, value_and_gradient
from tests.replace.test_shapes import G, N, X, Y, logp, x, z


def density(model, given):
    """The log density of s as a function of a vector, given one other variable."""
    at, value = pt.dvector(), model[given].type()
    graph = substitute(pm.logp(model["s"], at, warn_rvs=False), {model[given]: value}.get)
    return function([at, value], graph)


def test_an_inclusion_indicator_has_the_posterior_that_the_marginal_likelihoods_give():
    group, y = np.arange(60) % 6, np.random.default_rng(0).normal(size=60)
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("k", 0.5) * pm.HalfNormal("s") * z(6)[group], 1, observed=y)
    new = predcp.replace_prior(model, "s")
    s, logpdf, same = np.geomspace(1e-7, 1e7, 301), density(new, "k"), group[:, None] == group

    def evidence(k, prior):
        small = np.minimum(k * s, 100)
        likelihood = [stats.multivariate_normal.pdf(y, cov=np.eye(60) + sd**2 * same) for sd in small]
        return integrate.simpson(likelihood * prior * s, x=np.log(s))

    found = [evidence(k, np.exp(logpdf(s, k))) for k in (0, 1)]
    expected = [stats.norm.pdf(y).prod(), evidence(1, stats.halfcauchy.pdf(s))]
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert pm.draw(new["s"], 40, random_seed=0, mode=INTERPRETED).max() < 1e6


def test_the_report_does_not_blame_the_prior_for_draws_that_are_switched_off():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("k", 0.5) * pm.HalfNormal("s") * z(4)[G], 1, observed=x)
    rng = np.random.default_rng(0)
    draws = {
        "k": rng.binomial(1, 0.3, (2, 30)),
        "s": rng.gamma(5, 0.1, (2, 30)),
        "z": rng.normal(size=(2, 30, 4)),
    }
    row = predcp.report(
        az.from_dict({"posterior": draws}), predcp.replace_prior(model, "s"), seed=0
    ).summary.loc["s"]
    assert row["kappa_ratio"] == pytest.approx(1, abs=min(4 * row["kappa_ratio_se"], 0.3))


def replaced(observe):
    def build(k):
        observe(k, pm.HalfNormal("s") * z(4)[G])
        return predcp.replace_prior(pm.modelcontext(None), "s")

    return build


def by_hand(reference, **options):
    def build(k):
        predcp.PredCP("s", reference(k), on="sd", **options)
        return pm.modelcontext(None)

    return build


@pytest.mark.parametrize(
    ("variable", "build"),
    [
        (pm.Normal, replaced(lambda k, e: pm.Normal("y", pt.maximum(k, 0) * e, observed=x))),
        (pm.Normal, replaced(lambda k, e: pm.Bernoulli("y", logit_p=(k > 0) * e, observed=Y))),
        (pm.Normal, replaced(lambda k, e: pm.Normal("y", (abs(k) + k) * e, observed=x))),
        (pm.Poisson, replaced(lambda k, e: pm.Poisson("y", k * pt.exp(e), observed=0 * Y))),
        (pm.Poisson, replaced(lambda k, e: pm.Binomial("y", k, logit_p=e, observed=0 * Y))),
        (pm.Poisson, by_hand(lambda k: predcp.GLM(X, "bernoulli", scales=k * np.ones(3)))),
        (pm.Poisson, by_hand(lambda k: predcp.GLM(k * X, "normal", sigma=1), divergence="joint")),
        (pm.Poisson, by_hand(lambda k: predcp.GLM.from_variance(k, "gamma", alpha=2), divergence="fisher")),
        (pm.Poisson, by_hand(lambda k: predcp.GLM(X, "poisson", weights=k))),
    ],
)
def test_the_prior_stays_proper_where_anything_random_stops_predictions_moving(variable, build):
    with pm.Model():
        model = build(variable("k", 1))
    logpdf = density(model, "k")
    for k in (0, 2):
        assert mass(lambda s, k=k: logpdf(s, k), -40, 40) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_row_with_no_exposure_counts_as_one_that_does_not_move(family, intercept):
    exposure, row = np.arange(N) % 3, oracle.ROWS[family]
    with pm.Model() as model:
        mean = exposure * pt.exp((pm.Normal("a") if intercept else 0.4) + pm.HalfNormal("s") * z(4)[G] * x)
        (pm.NegativeBinomial if row.parameters else pm.Poisson)("y", mean, **row.parameters, observed=0 * Y)
    new = predcp.replace_prior(model, "s")
    offset = 0.4 + np.log(np.maximum(exposure, 1))
    expected = predcp.Prior(predcp.GLM(x * (exposure > 0), family, offset=offset, **row.parameters), on="sd")
    assert logp(new, "s", s=0.6, a=0.4) == pytest.approx(expected.logpdf(0.6))
    if intercept:
        values = [new.rvs_to_values[new[name]] for name in "as"]
        assert np.isfinite(value_and_gradient(values, new.logp([new["s"]]))(0.4, -0.5)).all()
    with np.errstate(divide="ignore"):
        stated = predcp.GLM(x, family, offset=0.4 + np.log(exposure), **row.parameters)
    assert predcp.Prior(stated, on="sd").logpdf(0.6) == pytest.approx(expected.logpdf(0.6))


@pytest.mark.parametrize(
    ("predictor", "reason"),
    [
        (lambda e: e * np.where(G, x, np.nan), "multiplied by missing or infinite"),
        (lambda e: e + np.where(G, x, np.nan), "the rest of the predictor is missing or infinite"),
    ],
)
def test_bad_data_is_named_as_the_user_knows_it(predictor, reason):
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(predictor(pm.HalfNormal("s") * z(4)[G])), observed=Y)
    with pytest.raises(ValueError, match=reason):
        predcp.replace_prior(model, "s")


def said(caplog, model, **options):
    with caplog.at_level("INFO", "pymc"):
        predcp.replace_prior(model, "s", **options)
    figures = re.search(
        r"the sd has median (\S+), 90% from (\S+) to ([^,]+)(.*)", caplog.messages[-1]
    ).groups()
    return list(map(float, figures[:3])), figures[3]


def test_setting_a_prior_on_pooled_rows_says_how_small_the_sd_is(caplog):
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 5) + pm.HalfNormal("s") * z(4)[G]
        pm.Binomial("y", 18, logit_p=eta, observed=2 * Y)
    figures, place = said(caplog, model, kappa_prior=predcp.Tail(0.25, 0.05))

    nodes, weights = special.roots_hermitenorm(80)

    def kappa(sd):
        p = special.expit(special.logit(1 / 9) + sd * nodes)
        return 18 * weights @ (special.rel_entr(p, 1 / 9) + special.rel_entr(1 - p, 8 / 9)) / weights.sum()

    kappas = 0.25 * (np.log([0.5, 0.95, 0.05]) / np.log(0.05)) ** 2
    assert figures == pytest.approx(
        [optimize.brentq(lambda sd, k=k: kappa(sd) - k, 0, 3) for k in kappas], 5e-3
    )
    assert place == ", at the mean response"


def test_the_sd_of_a_precision_on_many_uneven_rows(caplog):
    slope = np.where(np.arange(5000) % 1000, 0.01, 30.0)
    with pm.Model() as model:
        effect = pm.Normal("e", tau=pm.Gamma("s", 1, 1), shape=4)[np.arange(5000) % 4]
        pm.Normal("y", effect * slope, pm.Exponential("sigma", 0.5), observed=slope)
    figures, place = said(caplog, model)
    expected = stats.halfcauchy.ppf([0.5, 0.05, 0.95]) * 2 / np.sqrt(np.mean(slope**2))
    assert (figures, place) == (pytest.approx(expected, rel=5e-3), ", at sigma = 2")


def test_initial_values_survive_in_both_models_even_if_the_copy_fails():
    with pm.Model() as model, pm.Model("inner") as inner:
        pm.Normal("y", pm.HalfNormal("s", initval=3.0) * z(4)[G], observed=x)
    with pytest.raises(ValueError, match="Nested sub-models"):
        predcp.replace_prior(inner, "s")
    for result in (predcp.replace_prior(model, "inner::s"), inner, model):
        assert result.initial_point()["inner::s_log__"] == pytest.approx(np.log(3))
