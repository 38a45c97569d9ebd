"""The default budget is believable whatever the other priors, the base rate and the precision of the rows."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytensor.graph.traversal import ancestors
from scipy import special, stats

import predcp
from predcp._backend.graphs import interpreted
from predcp._likelihood.links import IDENTITY
from predcp._reference.spread import spread_of_y
from tests.budget.tools import USUAL_SHARE, budget_density

G = np.arange(120) % 12
Z = stats.zscore(np.random.default_rng(0).normal(size=12))
"""The groups differ by exactly the sd that they are given."""
BOUNDS = {"identity": (0.1, 2, 5), "log": (0.1, 1.5, 4), "logit": (0.2, 2, 6)}
"""These are the least and the greatest median of the total sd, and its greatest 95% point."""
MEDIAN, HIGH = stats.t.ppf([0.75, 0.975], 7)


def figures(likelihood, intercept=lambda: pm.Normal("b0"), **options):
    """Return the median and the 95% point of the one sd."""
    with pm.Model() as model:
        likelihood(intercept() + pm.Normal("u", 0, pm.HalfNormal("sd"), shape=12)[G])
    table = predcp.auto_prior(model, reparameterize=False, **options).predcp_summary
    return table.loc["sd", ["median", "95%"]].to_numpy(float)


def assert_believable(found, link, spread=1.0):
    (median, high), (least, most, highest) = found / spread, BOUNDS[link]
    assert least < median < most
    assert high < highest


def positive(scale):
    return pm.HalfNormal("noise", scale)


def ordered(eta):
    return np.clip(np.round(eta), -1, 2).astype(int) + 1


def cloglog(eta):
    return 1 - pt.exp(-pt.exp(eta))


# Each takes a generator, the true predictor and the model's, and the scale of any further prior.
ON_IDENTITY = {
    "normal": lambda y, eta, s: pm.Normal("y", eta, positive(s), observed=y),
    "known sd": lambda y, eta, s: pm.Normal("y", eta, s, observed=y),
    "t": lambda y, eta, s: pm.StudentT("y", pm.Gamma("nu", 2, 0.1), eta, sigma=positive(s), observed=y),
    "laplace": lambda y, eta, s: pm.Laplace("y", eta, positive(s), observed=y),
    "censored": lambda y, eta, s: pm.Censored(
        "y", pm.Normal.dist(eta, positive(s)), top := np.quantile(y, 0.2), None, observed=np.maximum(y, top)
    ),
}
ON_LOG = {
    "poisson": lambda rng, mu, eta, s: pm.Poisson("y", pt.exp(eta), observed=rng.poisson(mu)),
    "negative binomial": lambda rng, mu, eta, s: pm.NegativeBinomial(
        "y", mu=pt.exp(eta), alpha=positive(s), observed=rng.negative_binomial(2, 2 / (2 + mu))
    ),
    "zero-inflated": lambda rng, mu, eta, s: pm.ZeroInflatedPoisson(
        "y", pm.Beta("psi", 1, 1), pt.exp(eta), observed=rng.poisson(mu) * (rng.random(120) < 0.3)
    ),
    "gamma": lambda rng, mu, eta, s: pm.Gamma(
        "y", shape := positive(s), shape / pt.exp(eta), observed=rng.gamma(1e4, mu / 1e4)
    ),
    "hurdle gamma": lambda rng, mu, eta, s: pm.HurdleGamma(
        "y", 0.5, shape := positive(s), shape / pt.exp(eta), observed=rng.gamma(3, mu) * (np.arange(120) < 60)
    ),
    "nearly all censored": lambda rng, mu, eta, s: pm.Censored(
        "y",
        pm.Weibull.dist(positive(s), pt.exp(eta)),
        None,
        top := np.quantile(y := mu * rng.weibull(1, 120), 0.04),
        observed=np.minimum(y, top),
    ),
}
ON_LOGIT = {
    "bernoulli": lambda rng, p, n, eta, s: pm.Bernoulli("y", logit_p=eta, observed=rng.binomial(1, p)),
    "binomial": lambda rng, p, n, eta, s: pm.Binomial("y", n, logit_p=eta, observed=rng.binomial(n, p)),
    "probit": lambda rng, p, n, eta, s: pm.Bernoulli(
        "y", pm.math.invprobit(eta), observed=rng.binomial(1, p)
    ),
    "cloglog": lambda rng, p, n, eta, s: pm.Binomial("y", n, cloglog(eta), observed=rng.binomial(n, p)),
    "beta": lambda rng, p, n, eta, s: pm.Beta(
        "y", mu=pt.sigmoid(eta), nu=positive(s), observed=rng.beta(1e5 * p, 1e5 * (1 - p))
    ),
    "ordinal": lambda rng, p, n, eta, s: pm.OrderedLogistic(
        "y", eta, s * np.arange(3.0), observed=ordered(special.logit(p) + rng.logistic(size=120))
    ),
    "softmax": lambda rng, p, n, eta, s: pm.Categorical(
        "y", logit_p=pt.stack([0 * eta, eta], axis=-1), observed=rng.binomial(1, p)
    ),
}


def powers(low, high):
    return st.floats(low, high).map(lambda x: 10**x)


INTERCEPTS = st.one_of(
    st.just(lambda: pm.Flat("b0")),
    st.tuples(st.floats(-50, 50), powers(-3, 6)).map(lambda x: lambda: pm.Normal("b0", *x)),
)
SEEDS = st.integers(0, 2**31).map(np.random.default_rng)


@pytest.mark.parametrize("name", ON_IDENTITY)
@settings(max_examples=8)
@given(SEEDS, powers(-9, 9), st.floats(-1e4, 1e4), INTERCEPTS, powers(-6, 6))
def test_the_bounds_hold_on_the_identity_link(name, rng, unit, origin, intercept, scale):
    y = unit * (origin + Z[G] / 3 + rng.normal(0, 0.94, 120))
    found = figures(lambda eta: ON_IDENTITY[name](y, eta, unit * scale), intercept)
    assert_believable(found, "identity", y.std())


@pytest.mark.parametrize("name", ON_LOG)
@settings(max_examples=8)
@given(SEEDS, powers(-2, 6), st.floats(0, 4), INTERCEPTS, powers(-3, 6))
def test_the_bounds_hold_on_the_log_link(name, rng, mean, decades, intercept, scale):
    exposure = 10 ** rng.uniform(-decades, decades, 120)
    mu = exposure * mean * np.exp(Z[G] / 2)
    assert_believable(figures(lambda x: ON_LOG[name](rng, mu, x + np.log(exposure), scale), intercept), "log")


@pytest.mark.parametrize("name", ON_LOGIT)
@settings(max_examples=8)
@given(SEEDS, st.floats(-6.9, 6.9), powers(0, 6), INTERCEPTS, powers(-3, 3))
def test_the_bounds_hold_on_the_logit_link_and_its_kin(name, rng, log_odds, trials, intercept, scale):
    p, n = special.expit(log_odds + Z[G] / 2), rng.integers(1, 1 + trials, 120, endpoint=True)
    assert_believable(figures(lambda eta: ON_LOGIT[name](rng, p, n, eta, scale), intercept), "logit")


def test_the_density_is_a_half_t_on_the_total_and_reads_no_other_variable():
    rng = np.random.default_rng(0)
    x, y = rng.normal(2, 3, 120), rng.normal(250, 56, 120)
    with pm.Model() as model:
        u, w = (pm.Normal(k, 0, pm.HalfNormal(f"sd_{k}"), shape=12)[G] for k in "uw")
        pm.Normal("y", pm.Flat("b0") + u + w * x, sigma := pm.HalfFlat("sigma"), observed=y)
    new = predcp.auto_prior(model, reparameterize=False)
    assert {new["b0"], new[sigma.name]}.isdisjoint(ancestors([new["sd_u"]]))

    sds, sizes = np.array([30.0, 4.0]), np.array([1, np.mean(x**2)])
    total = np.sqrt(np.sum(parts := sds**2 * sizes))
    of_variance = np.log(2) + stats.t.logpdf(total, 7, scale=y.std()) - np.log(2 * total)
    of_shares = stats.dirichlet.logpdf(parts / total**2, [USUAL_SHARE] * 2) - 2 * np.log(total)
    expected = of_variance + of_shares + np.log(2 * sds * sizes).sum()
    assert budget_density(new, {"budget": sds}) == pytest.approx(expected)

    draw = interpreted([], [new["sd_u"], new["sd_w"]])
    totals = np.sqrt(np.square([draw() for _ in range(400)]) @ sizes)
    assert stats.kstest(totals, lambda s: 2 * stats.t.cdf(s, 7, scale=y.std()) - 1).pvalue > 0.01

    # The trace's R² is still the share of the variance that the other terms leave.
    r2 = interpreted([new["sd_u"], new["sd_w"], new["sigma"]], [new["budget_r2"]])(*sds, 20.0)[0]
    assert r2 == pytest.approx(total**2 / (total**2 + 20**2))


def meta_analysis(y, se):
    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("mu"), pm.HalfNormal("sd"), shape=len(y))
        pm.Normal("y", effects, np.array(se), observed=y)
    return predcp.auto_prior(model, reparameterize=False).predcp_summary.loc["sd", "median"]


def test_no_one_study_decides_a_meta_analysis():
    y, rest = [0, 0.55, -0.4, 0.7, -0.25, 0.45, -0.6, 0.3], [0.25] * 7
    for se in 1e-9, 0.002, 0.25, 1e3:
        assert meta_analysis(y, [se, *rest]) == pytest.approx(MEDIAN * np.std(y), rel=0.01)
    assert meta_analysis([800, *y[1:]], [1e3, *rest]) < 2 * MEDIAN * np.std(y)


def test_how_wild_a_value_is_does_not_change_the_spread():
    """Less their mean, the other values would all round to one number."""
    y = np.random.default_rng(0).normal(size=100)
    low, high = np.sort(y)[[5, -5]]
    expected = np.std([*y, 2 * high - low])
    for wild in 1e3, 1e20:
        assert spread_of_y(IDENTITY, np.append(y, wild)) == pytest.approx(expected)


def test_studies_that_agree_by_chance_leave_room_for_their_standard_error():
    assert meta_analysis([0.30, 0.45, 0.35], [0.2, 0.2, 5]) == pytest.approx(MEDIAN * 0.2, rel=0.01)


def test_a_y_that_does_not_vary_leaves_the_noise_to_measure_by():
    found = figures(lambda eta: pm.Normal("y", eta, 3.0, observed=np.full(120, 0.1)))
    assert found == pytest.approx(3 * 2**0.5 * np.array([MEDIAN, HIGH]), rel=0.01)


def test_times_that_are_often_censored_get_the_widest_spread():
    ends = np.random.default_rng(0).uniform(40, 60, 120)
    times = np.minimum(50 * np.random.default_rng(1).exponential(size=120), ends)
    found = figures(
        lambda eta: pm.Censored("y", pm.Exponential.dist(pt.exp(-eta)), None, ends, observed=times)
    )
    assert found == pytest.approx([MEDIAN, HIGH], rel=0.01)


COUNTS = np.random.default_rng(1).poisson(30 * np.exp(Z[G] / 2))
MEASURES = np.random.default_rng(1).normal(Z[G] / 3)


def custom(dist, y, *parameters):
    """This hides the family from the reader."""
    options = {"logp": lambda y, *x: pm.logp(dist(*x), y), "dist": lambda *x: dist(*x[:-1], size=x[-1])}
    return pm.CustomDist("y", *parameters, **options, observed=y)


SAME = {
    "an exposure, or an offset": (
        lambda eta: pm.Poisson("y", 3000 * pt.exp(eta), observed=COUNTS),
        lambda eta: pm.Poisson("y", pt.exp(eta), observed=COUNTS),
    ),
    "a log-normal, or logs": (
        lambda eta: pm.LogNormal("y", eta, positive(1), observed=np.exp(MEASURES)),
        lambda eta: pm.Normal("y", eta, positive(1), observed=MEASURES),
    ),
    "a known shift": (
        lambda eta: pm.Normal("y", eta + 9.0 * G, positive(1), observed=MEASURES + 9 * G),
        lambda eta: pm.Normal("y", eta, positive(1), observed=MEASURES),
    ),
    "trials, or rows": (
        lambda eta: pm.Binomial("y", 10, logit_p=eta[:12], observed=(MEASURES > 0).reshape(10, 12).sum(0)),
        lambda eta: pm.Bernoulli("y", logit_p=eta, observed=MEASURES > 0),
    ),
    "a custom normal with one precise row": (
        lambda eta: custom(pm.Normal.dist, MEASURES, eta, np.where(np.arange(120), 0.9, 1e-3)),
        lambda eta: pm.Normal("y", eta, positive(1), observed=MEASURES),
    ),
    "a custom Poisson": (
        lambda eta: custom(pm.Poisson.dist, COUNTS, pt.exp(eta)),
        lambda eta: pm.Poisson("y", pt.exp(eta), observed=COUNTS),
    ),
    "a custom Bernoulli": (
        lambda eta: custom(pm.Bernoulli.dist, MEASURES > 1, pt.sigmoid(eta)),
        lambda eta: pm.Bernoulli("y", logit_p=eta, observed=MEASURES > 1),
    ),
    "a custom log sd": (
        lambda eta: custom(pm.Normal.dist, 50 * MEASURES, 0.0, pt.exp(eta)),
        lambda eta: pm.Normal("y", 0, pt.exp(eta), observed=50 * MEASURES),
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_one_model_in_two_ways_has_one_prior(name):
    one, other = map(figures, SAME[name])
    assert one == pytest.approx(other, rel=0.06 if "custom" in name else 1e-6)


def test_log_normal_rates_have_the_prior_of_normal_log_rates():
    with pm.Model() as model:
        rates = pm.LogNormal("r", pm.Normal("mu", 0, 10), pm.HalfNormal("sd"), shape=12)
        pm.Poisson("y", rates[G], observed=COUNTS)
    row = predcp.auto_prior(model, reparameterize=False).predcp_summary.loc["sd"]
    assert row["method"] == "simulated"
    assert row["95%"] == pytest.approx(HIGH * COUNTS.std() / COUNTS.mean(), rel=0.04)


def test_logit_normal_rates_have_the_prior_of_normal_log_odds():
    with pm.Model() as model:
        rates = pm.LogitNormal("p", pm.Normal("mu"), pm.HalfNormal("sd"), shape=12)
        pm.Bernoulli("y", rates[G], observed=MEASURES > 1)
    table = predcp.auto_prior(model, reparameterize=False).predcp_summary
    assert table.loc["sd", "95%"] == pytest.approx(HIGH, rel=0.04)


def test_simulated_car_effects_have_their_own_covariance():
    """PyMC draws them with its square."""
    W = np.eye(12, k=1) + np.eye(12, k=-1)
    with pm.Model() as model:
        u = pm.CAR("u", np.zeros(12), W, 0.9, pm.Gamma("tau", 1, 1))
        custom(pm.Normal.dist, MEASURES, pm.Normal("b0") + u[G], positive(1))
    row = predcp.auto_prior(model, reparameterize=False).predcp_summary.loc["tau"]
    variance = np.linalg.inv(np.diag(W.sum(axis=1)) - 0.9 * W).diagonal().mean()
    assert row["median"] ** -0.5 == pytest.approx(MEDIAN * MEASURES.std() / variance**0.5, rel=0.06)


def test_a_scale_of_a_small_second_outcome_is_measured_against_that():
    small = 1000 * MEASURES[:12]
    with pm.Model() as model:
        shared, own = (pm.Normal(k, 0, pm.HalfNormal(f"sd_{k}"), shape=12) for k in ("shared", "own"))
        pm.Normal("y", shared[G], positive(1), observed=MEASURES)
        pm.Normal("second", shared + own, 500, observed=small)
    high = predcp.auto_prior(model, reparameterize=False).predcp_summary["95%"]
    assert 1 < high["sd_shared"] / MEASURES.std() < 5
    assert 1 < high["sd_own"] / small.std() < 5


@pytest.mark.parametrize(
    "options", [{"divergence": "fisher"}, {"offset": np.log(50), "divergence": "fisher"}]
)
def test_a_divergence_or_an_offset_puts_the_prior_on_kappa(options):
    """With a mean count of 50, κ = 25·sd², and 2κ is a beta prime."""
    found = figures(lambda eta: pm.Poisson("y", pt.exp(eta), observed=COUNTS), lambda: np.log(50), **options)
    assert found[0] == pytest.approx(np.sqrt(stats.betaprime.median(0.5, 0.25) / 50), rel=0.02)


def test_an_offset_alone_counts_only_where_kappa_reads_it():
    def counts(eta):
        pm.Poisson("y", pt.exp(eta), observed=COUNTS)

    def measures(eta):
        pm.Normal("y", eta, positive(1), observed=MEASURES)

    assert figures(counts, offset=8)[0] == figures(counts, offset=8, kappa_prior=predcp.R2(0.5, 0.25))[0]
    assert figures(measures, offset=8)[0] == figures(measures)[0]


@pytest.mark.parametrize(
    ("family", "keywords", "spread"),
    [
        ("normal", lambda: {"sigma": np.array([0.002, *[0.25] * 7])}, 0.25 * 2**0.5),
        ("normal", lambda: {"sigma": pt.sqrt(np.array([1e-8, 9, 9, 1e8]) + positive(1) ** 2)}, 5 * 2**0.5),
        ("poisson", lambda: {"offset": pm.Normal("b0", 14, 100)}, 1),
        ("bernoulli", lambda: {"offset": -7.0}, 1),
    ],
)
def test_a_budget_by_hand_has_no_y_and_takes_the_noise_of_the_median_row(family, keywords, spread):
    with pm.Model() as model:
        predcp.budget("budget", {"a": predcp.GLM.from_variance(4.0, family, **keywords())}, on="sd")
    expected = np.log(2) + stats.t.logpdf(0.7, 7, scale=spread / 2)
    assert budget_density(model, {"budget": [0.7], "noise": 4.0}) == pytest.approx(expected)
