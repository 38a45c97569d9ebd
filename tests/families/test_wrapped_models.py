"""Each spelling of a wrapped likelihood gets the prior that `GLM` gives it."""

import pickle

import bambi as bmb
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph.traversal import ancestors
from scipy import special

import predcp
from predcp._families import named
from tests.budget.tools import budget_density
from tests.families.wrapped import BASES, CASES
from tests.replace.test_shapes import logp

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

RNG = np.random.default_rng(0)
G, SLOPE = np.arange(12) % 4, RNG.normal(size=12)
TIME, EVENT, WEIGHT = RNG.gamma(3, size=12), np.arange(12) % 3 > 0, np.arange(12) / 4


def observed(kind, *args, **kwargs):
    return kind("y", *args, **kwargs, observed=np.full(12, 2))


def model_of(make):
    with pm.Model() as model:
        make(pm.Normal("a") + pm.HalfNormal("s") * pm.Normal("z", shape=4)[G] * SLOPE, observed)
    return model


def by_hand(family, **keywords):
    prior = predcp.Prior(predcp.GLM(SLOPE, family, offset=0.4, **keywords), on="sd")
    return pytest.approx(prior.logpdf(0.6), rel=1e-7)


def replaced(model, **values):
    return logp(predcp.replace_prior(model, "s"), "s", s=0.6, a=0.4, **values)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_pymc_s_spelling(case):
    assert replaced(model_of(case.make)) == by_hand(case.family, **case.keywords)


def test_a_survival_model_with_a_random_shape_and_bounds_in_a_container():
    def make(eta, new):
        upper = pm.Data("upper", np.where(EVENT, np.inf, TIME))
        new(pm.Censored, pm.Weibull.dist(pm.Gamma("k", 2, 1), pt.exp(eta)), None, upper)

    model = predcp.replace_prior(model_of(make), "s")
    pm.set_data({"upper": TIME}, model=model)
    expected = by_hand("censored_weibull", alpha=1.3, upper=np.where(EVENT, np.inf, TIME))
    assert logp(pickle.loads(cloudpickle.dumps(model)), "s", s=0.6, a=0.4, k=1.3) == expected


@pytest.mark.parametrize("logs", [False, True])
def test_an_effect_on_the_sd_of_a_censored_normal_has_bounds_about_the_mean(logs):
    def make(eta, new):
        inner = (pm.LogNormal if logs else pm.Normal).dist(pm.Normal("m") * SLOPE, pt.exp(eta))
        new(pm.Censored, inner, None, np.where(EVENT, np.inf, TIME))

    upper = np.where(EVENT, np.inf, np.log(TIME) if logs else TIME) - 0.3 * SLOPE
    assert replaced(model_of(make), m=0.3) == by_hand("censored_normal_sigma", upper=upper)


def test_a_random_bound():
    model = model_of(lambda eta, new: new(pm.TruncatedNormal, eta, 1.0, lower=pm.Normal("floor")))
    assert replaced(model, floor=0.2) == by_hand("truncated_normal", sigma=1, lower=0.2)


@pytest.mark.parametrize("name", ["late entry", "top-coded counts", "ZIB", "hurdle gamma"])
def test_a_prior_can_be_pickled(name):
    case = CASES[name]
    prior = predcp.Prior(predcp.GLM(SLOPE, case.family, offset=0.4, **case.keywords), on="sd")
    assert b"predcp._families" not in (stored := pickle.dumps(prior))
    assert pickle.loads(stored).logpdf(0.6) == by_hand(case.family, **case.keywords)


@pytest.mark.parametrize(
    "make",
    [
        lambda eta, new: new(pm.HurdleGamma, pt.sigmoid(eta), 2, 1),
        lambda eta, new: new(
            pm.Mixture,
            pt.stack([pt.sigmoid(-eta), 1 - pt.sigmoid(-eta)]).T,
            [pm.DiracDelta.dist(0), pm.Truncated.dist(pm.Poisson.dist(2.0), lower=1)],
        ),
    ],
)
def test_an_effect_on_a_hurdle_is_a_bernoulli_s(make):
    assert replaced(model_of(make)) == by_hand("bernoulli")


def test_an_effect_on_the_inflation_is_conditional_on_the_mean():
    model = model_of(lambda eta, new: new(pm.ZeroInflatedPoisson, pt.sigmoid(eta), pt.exp(pm.Normal("m"))))
    psi, some = special.expit(0.4), -np.expm1(-np.exp(0.3))
    information = (psi * (1 - psi) * some) ** 2 / (psi * some * (1 - psi * some))
    assert replaced(model, m=0.3) == by_hand("normal", sigma=information**-0.5)


DATA = pd.DataFrame({"t": TIME, "n": G + 1, "x": SLOPE, "g": pd.Categorical(G), "w": WEIGHT})
DATA["status"] = np.where(EVENT, "none", "right")


@pytest.mark.parametrize(
    ("response", "options", "family", "values", "fixed"),
    [
        (
            "censored(t, status)",
            "exponential",
            "censored_exponential",
            {},
            {"upper": np.where(EVENT, np.inf, TIME)},
        ),
        ("truncated(t, 0)", "gaussian", "truncated_normal", {"sigma": 0.7}, {"lower": 0}),
        ("constrained(n, 1, 9)", "poisson", "truncated_poisson", {}, {"lower": 1, "upper": 9}),
        ("weighted(t, w)", "gaussian", "normal", {"sigma": 0.7}, {"weights": WEIGHT}),
        ("weighted(n, w)", "poisson", "poisson", {}, {"weights": WEIGHT}),
        ("weighted(n, w)", "hurdle_poisson", "hurdle_poisson", {"psi": 0.7}, {"weights": WEIGHT}),
        ("n", "zero_inflated_poisson", "zero_inflated_poisson", {"psi": 0.7}, {}),
    ],
)
def test_bambi_s_spelling(response, options, family, values, fixed):
    model = bmb.Model(f"{response} ~ 1 + (0 + x|g)", DATA, family=options)
    model.build()
    new = predcp.replace_prior(model.backend.model, "x|g_sigma")
    found = logp(new, "x|g_sigma", **{"x|g_sigma": 0.6, "Intercept": 0.4}, **values)
    assert found == by_hand(family, **values, **fixed)


def test_a_custom_density_is_not_taken_for_a_weighted_one():
    def make(eta, new):
        new(
            pm.CustomDist,
            eta,
            dist=lambda mu, size: pm.Normal.dist(mu, 1.0, size=size),
            logp=lambda y, mu: WEIGHT * pm.logp(pm.Normal.dist(mu, 2.0), y),
        )

    with pytest.raises(ValueError, match="family cannot be read"):
        replaced(model_of(make))


def budget_logp(model, **values):
    new = predcp.auto_prior(model, ["s"], reparameterize=False, kappa_prior=predcp.R2(0.5, 2))
    return budget_density(new, {"budget": [0.6]} | values), new["s"]


def typical(information):
    reference = predcp.GLM([1.0], "normal", sigma=information**-0.5)
    return predcp.Prior(reference, on="sd", kappa_prior=predcp.R2(0.5, 2)).logpdf(0.6)


def test_a_budget_is_per_trial_and_visits_few_rows():
    rows = np.arange(600)
    trials, x = 1 + rows % 7, np.linspace(0, 1, 600)
    with pm.Model() as model:
        eta = pm.Normal("a") + pm.Normal("z", 0, pm.HalfNormal("s"), shape=4)[rows % 4]
        pm.ZeroInflatedBinomial(
            "y", pt.sigmoid(pm.Normal("b") * x), trials, pt.sigmoid(eta), observed=rows % 2
        )
    found, budget = budget_logp(model, a=0.4, b=1.2)
    family = named(
        "zero_inflated_binomial", {"trials": trials, "psi": special.expit(1.2 * x @ trials / trials.sum())}
    )
    assert found == pytest.approx(typical(np.exp(family.log_information(0.4)).sum() / trials.sum()))
    assert all(600 not in getattr(x.type, "shape", ()) for x in ancestors([budget]))


@pytest.mark.parametrize(
    ("family", "make", "keywords"),
    [
        (
            "negative_binomial",
            lambda eta, k: (pm.NegativeBinomial, pt.exp(eta), TIME * pt.exp(k)),
            lambda k: {"alpha": TIME * np.exp(k)},
        ),
        (
            "censored_normal",
            lambda eta, k: (pm.Censored, pm.Normal.dist(eta, pt.exp(k)), 0, None),
            lambda k: {"sigma": np.exp(k), "lower": 0},
        ),
        (
            "censored_normal_sigma",
            lambda eta, k: (pm.Censored, pm.Normal.dist(k, pt.exp(eta)), np.where(EVENT, -np.inf, 1), 3),
            lambda k: {"lower": np.where(EVENT, -np.inf, 1) - k, "upper": 3 - k},
        ),
        (
            "zero_inflated_negative_binomial_alpha",
            lambda eta, k: (pm.ZeroInflatedNegativeBinomial, 0.75, TIME * pt.exp(k), pt.exp(eta)),
            lambda k: {"psi": 0.75, "mu": TIME * np.exp(k)},
        ),
    ],
)
def test_a_budget_takes_the_other_predictor_at_its_mean(family, make, keywords):
    model = model_of(lambda eta, new: new(*make(eta, pm.Normal("b") * SLOPE)))
    reference = predcp.GLM.from_variance(np.mean(SLOPE**2), family, offset=0.4, **keywords(SLOPE.mean()))
    expected = predcp.Prior(reference, on="sd", kappa_prior=predcp.R2(0.5, 2)).logpdf(0.6)
    assert budget_logp(model, a=0.4, b=1.0)[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "entry", "exposure", "error"),
    [
        ("censored_weibull", 0, 0, 1e-4),
        ("censored_weibull", 0, 1, 1e-3),
        ("censored_truncated_weibull", 1, 0, 3e-2),
    ],
)
def test_condensed_rows_have_the_mean_information_of_all(name, entry, exposure, error):
    rng, weights = np.random.default_rng(1), np.full(3000, 1 / 3000)
    time, offset = rng.weibull(1.5, 3000), exposure * rng.normal(0, 0.5, 3000)
    keywords = {"upper": np.where(rng.random(3000) < 0.2, np.inf, time)}
    keywords |= {"truncated_lower": time * rng.random(3000)} if entry else {}
    whole = named(name, {"alpha": 1.0} | keywords)
    few, few_weights, few_offsets = whole.condensed(weights, offset)
    assert len(few_weights) < 150
    for alpha, shift in [(0.5, -2), (1.5, 0), (3, 0), (1.5, 2)]:
        exact = weights @ np.exp(whole.with_parameters({"alpha": alpha}).log_information(offset + shift))
        found = few_weights @ np.exp(
            few.with_parameters({"alpha": alpha}).log_information(few_offsets + shift)
        )
        assert found == pytest.approx(exact, rel=error)


@pytest.mark.parametrize(
    ("family", "keywords", "message"),
    [
        ("hurdle_poisson", {}, "needs psi"),
        ("hurdle_poisson", {"psi": 1.2}, "psi is a probability"),
        ("hurdle_poisson", {"psi": 0}, "psi must be positive"),
        ("hurdle_bernoulli", {"psi": 0.5}, "no hurdle_bernoulli family"),
        ("poisson", {"psi": 0.5}, "has no psi"),
        ("censored_poison", {}, "must be one of .*'censored_'"),
        ("censored_normal", {"upper": 1}, "needs sigma"),
        ("censored_normal", {"sigma": 1, "upper": np.nan}, "upper has missing .* use ±np.inf"),
        ("censored_normal", {"sigma": 1, "upper": [1, np.inf]}, "upper has length 2"),
        ("censored_normal", {"sigma": 1, "lower": 2, "upper": 1}, "lower is above upper"),
        ("truncated_gamma", {"alpha": 1, "upper": 0}, "no range"),
        ("truncated_poisson", {"lower": 0.5}, "not whole numbers"),
        ("truncated_poisson", {"upper": 5000}, "above 1000"),
    ],
)
def test_bad_keywords(family, keywords, message):
    with pytest.raises(ValueError, match=message):
        predcp.GLM(SLOPE, family, **keywords)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda eta, new: new(pm.Censored, pm.Moyal.dist(eta), None, 3), "made from a Moyal variable"),
        (
            lambda eta, new: new(pm.Truncated, BASES["poisson"][1](eta), pm.Poisson("floor", 1)),
            "is truncated, and the bounds of a count are random",
        ),
        (lambda eta, new: new(pm.ZeroInflatedPoisson, pt.sigmoid(eta), pt.exp(eta)), "psi depends on it"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_reason(make, reason):
    with pytest.raises(ValueError, match=reason):
        replaced(model_of(make))
