"""The audit's figures, against closed forms; and its warnings, on both sides of each line."""

import re
from unittest import mock

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import predcp
from predcp._audit import assembly, predictive

pytestmark = pytest.mark.usefixtures("interpreted")

RNG, N = np.random.default_rng(0), 120
G, H = np.arange(N) % 6, np.arange(N) % 5
X = RNG.normal(0, 3, N)
Y = RNG.normal(RNG.normal(0, 0.5, 6)[G])
COUNTS, HITS = RNG.poisson(5, N), (np.arange(N) < 12).astype(int)
EXPOSURE = np.exp(RNG.normal(0, 2, N))
LEVELS = np.array([0.05, 0.5, 0.95])


def half_normal(width):
    return lambda name: pm.HalfNormal(name, width)


def from_precision(name):
    return pm.Gamma(name, 0.001, 0.001) ** -0.5


def model_of(family="normal", sd=pm.HalfNormal, sigma=pm.HalfNormal, intercept=pm.Normal, y=Y, count=1):
    """`count` sets of varying intercepts, called s0, s1 and so on, centred and non-centred in turn."""
    with pm.Model() as model:
        eta = intercept("a")
        for i in range(count):
            s = sd(f"s{i}")
            eta += (s * pm.Normal(f"z{i}", shape=6) if i % 2 else pm.Normal(f"e{i}", 0, s, shape=6))[G]
        if family == "normal":
            pm.Normal("y", eta, sigma("sigma"), observed=y)
        elif family == "log-normal":
            pm.LogNormal("y", eta, sigma("sigma"), observed=np.exp(y))
        elif family == "student":
            pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=eta, sigma=sigma("sigma"), observed=y)
        elif family == "bernoulli":
            pm.Bernoulli("y", logit_p=eta, observed=HITS)
        elif family == "binomial":
            pm.Binomial("y", 20, logit_p=eta, observed=COUNTS)
        elif family == "poisson":
            pm.Poisson("y", pt.exp(eta), observed=COUNTS)
        elif family == "exposure":
            pm.Poisson("y", EXPOSURE * pt.exp(eta), observed=np.round(EXPOSURE))
        elif family == "gamma":
            pm.Gamma("y", alpha=(k := sigma("shape")), beta=k / pt.exp(eta), observed=np.exp(y))
        else:
            pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=sigma("shape"), observed=COUNTS)
    return model


FAMILIES = ["normal", "log-normal", "student", "bernoulli", "binomial", "poisson", "exposure", "gamma", "nb"]


def audit(model):
    """Audit the scales alone, which is quicker. `test_every_prior.py` is about the rest."""
    nothing = pd.DataFrame(columns=predictive.COLUMNS), xr.DataTree()
    with mock.patch.object(assembly, "_simulated", return_value=nothing):
        return predcp.audit(model, seed=0)


def assert_quantiles(result, label, column, cdf):
    """Each is within four standard errors of 4,000 draws, as a probability."""
    found = result.summary.loc[label, [f"{column}_{x}" for x in ("5%", "median", "95%")]].to_numpy(float)
    assert (abs(cdf(found) - LEVELS) < 4 * np.sqrt(LEVELS * (1 - LEVELS) / 4000)).all(), cdf(found)


def test_half_normals_give_f_distributions():
    with pm.Model() as model:
        slopes = pm.HalfNormal("t", 1 / np.sqrt(np.mean(X**2))) * pm.Normal("z", shape=5)
        eta = pm.Normal("e", 0, pm.HalfNormal("s"), shape=6)[G] + slopes[H] * X
        pm.Normal("y", eta, pm.HalfNormal("sigma", 2), observed=Y)
    result = audit(model)
    assert list(result.summary.index) == ["t", "s", "total"]
    assert result.warnings == []
    for label in "st":
        assert_quantiles(result, label, "kappa", stats.f(1, 1, scale=1 / 8).cdf)
    assert_quantiles(result, "total", "kappa", stats.f(2, 1, scale=2 / 8).cdf)
    assert_quantiles(result, "total", "r2", lambda r2: stats.f(2, 1, scale=2 / 4).cdf(r2 / (1 - r2)))
    assert_quantiles(result, "total", "sd", stats.chi(2).cdf)
    assert_quantiles(result, "t", "sd", stats.halfnorm(scale=1 / np.sqrt(np.mean(X**2))).cdf)
    assert_quantiles(result, "t", "effect", stats.halfnorm(scale=1 / Y.std()).cdf)


def test_a_gamma_on_a_precision_and_a_vector_of_variances():
    with pm.Model(coords={"term": ["u", "v"]}) as model:
        pairs = pm.Normal("w", 0, pt.sqrt(pm.Exponential("v", [1, 10], dims="term")), shape=(5, 2))
        eta = pm.Normal("e", tau=pm.Gamma("p", 3, 2), shape=6)[G] + pairs[H, 0] + 2 * pairs[H, 1]
        pm.Normal("y", eta, 1, observed=Y)
    result = audit(model)
    assert list(result.summary["on"].items()) == [
        *[("v[u]", "variance"), ("v[v]", "variance"), ("p", "precision"), ("total", "")]
    ]
    assert_quantiles(result, "p", "kappa", stats.invgamma(3, scale=1).cdf)
    assert_quantiles(result, "p", "sd", lambda sd: stats.invgamma(3, scale=2).cdf(sd**2))
    assert_quantiles(result, "v[v]", "kappa", stats.expon(scale=0.2).cdf)


@pytest.mark.parametrize("intercept", [pm.Flat, lambda name: pm.Normal(name, 0, 100)])
def test_a_vague_intercept_gives_way_to_the_base_rate(intercept):
    result = audit(model_of("bernoulli", intercept=intercept))
    assert_quantiles(result, "s0", "kappa", stats.chi2(1, scale=0.1 * 0.9 / 2).cdf)
    assert "'a' had to be held at the mean of 'y'" in result.summary.loc["total", "note"]
    assert result.warnings == []


def test_an_intercept_among_vague_coefficients_is_found_and_exposures_count():
    with pm.Model() as model:
        eta = np.c_[1000 + X, np.ones(N)] @ pm.Normal("beta", 0, 10, shape=2)
        eta += pm.Normal("e", 0, pm.HalfNormal("s", 0.01), shape=6)[G]
        pm.Poisson("y", EXPOSURE * pt.exp(eta), observed=COUNTS)
    assert_quantiles(audit(model), "s", "kappa", stats.chi2(1, scale=1e-4 * COUNTS.mean() / 2).cdf)


def test_an_informative_intercept_is_drawn():
    result = audit(model_of("poisson", sd=lambda name: pm.LogNormal(name, -4, 0.1)))
    assert_quantiles(result, "s0", "kappa", stats.lognorm(np.hypot(1, 0.2), scale=np.exp(-8) / 2).cdf)


@pytest.mark.parametrize("sigma", [pm.HalfFlat, from_precision])
def test_a_vague_residual_sd_gives_way_to_the_spread_of_y(sigma):
    result = audit(model_of(sigma=sigma, y=3 * Y))
    assert_quantiles(result, "s0", "kappa", stats.chi2(1, scale=1 / (2 * np.var(3 * Y))).cdf)
    assert "held at the spread of 'y'" in result.summary.loc["total", "note"]


def measure(family):
    """Return the divergence that the manual says the audit uses: KL, unless that has a ceiling."""
    return "fisher" if family in ("bernoulli", "binomial") else "kl"


@pytest.mark.parametrize(
    "family",
    [pytest.param(x, marks=() if x in ("normal", "binomial") else pytest.mark.slow) for x in FAMILIES],
)
def test_ordinary_priors_draw_no_warning_and_a_budget_gives_back_its_own(family):
    model = model_of(family, count=2)
    assert audit(model).warnings == []
    result = audit(
        predcp.auto_prior(
            model, kappa_prior=predcp.R2(1, 3), divergence=measure(family), reparameterize=family == "normal"
        )
    )
    assert list(result.summary.index) == ["s0", "s1", "total"]
    assert_quantiles(result, "total", "r2", stats.beta(1, 3).cdf)
    assert result.warnings == []


@pytest.mark.parametrize("family", ["normal", "bernoulli", "exposure"])
def test_the_default_budget_draws_no_warning_under_a_flat_intercept(family):
    model = model_of(family, intercept=pm.Flat, sigma=pm.HalfFlat, count=3)
    result = audit(predcp.auto_prior(model, reparameterize=False))
    assert result.warnings == []
    assert np.isfinite(result.summary.filter(regex="^(move|kappa|r2|sd|effect)_")).all(axis=None)


@pytest.mark.parametrize(("family", "divergence"), [("bernoulli", "kl"), ("poisson", "fisher")])
def test_audits_before_and_after_auto_prior_use_one_measure(family, divergence):
    """With a known offset, κ is a function of the total sd alone. Near zero it is w·sd²/2."""
    model = model_of(family, sd=half_normal(0.1), intercept=lambda name: 0.0)
    new = predcp.auto_prior(model, kappa_prior=predcp.R2(1, 3), divergence=divergence, reparameterize=False)
    for row in (audit(x).summary.loc["total"] for x in (model, new)):
        assert row["divergence"] == measure(family)
        w = 0.25 if family == "bernoulli" else 1.0
        assert row["kappa_5%"] == pytest.approx(w * row["sd_5%"] ** 2 / 2, rel=0.02)


def test_a_heavy_tail_is_judged():
    """The median is within ten spreads, but the 95% point is over a hundred."""
    (text,) = audit(model_of(sd=lambda name: pm.LogNormal(name, 0, 3.2))).warnings
    assert re.match("The prior of 's0' is far too large .* a 5% chance of an sd over [12].0,", text)


def test_a_budget_by_hand_keeps_its_keys():
    with pm.Model() as model:
        refs = {"total": predcp.GLM.from_variance(1, "bernoulli"), "x": predcp.GLM(X, "bernoulli")}
        sds = predcp.budget(
            "b", refs, on="variance", kappa_prior=pm.Uniform.dist(0, 0.5), divergence="fisher"
        )
        eta = pm.Normal("e", 0, sds["total"] ** 0.5, shape=6)[G] + pm.Normal("f", 0, sds["x"] ** 0.5) * X
        pm.Bernoulli("y", logit_p=eta, observed=HITS)
    result = audit(model)
    assert list(result.summary.index) == ["total", "x", "total (y)"]
    assert_quantiles(result, "total (y)", "kappa", stats.uniform(0, 0.5).cdf)


@pytest.mark.parametrize("slab_scale", [None, 2.0])
def test_the_horseshoe_is_one_scale(slab_scale):
    columns = np.random.default_rng(0).normal(size=(N, 6))
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma")
        beta = predcp.horseshoe("b", columns, "normal", sigma=sigma, slab_scale=slab_scale)
        pm.Normal("y", columns @ beta, sigma, observed=Y)
    result = audit(model)
    assert list(result.summary.index) == ["b_sd"] + ["total"] * (slab_scale is None)
    assert_quantiles(result, "b_sd", "r2", stats.beta(0.5, 0.5).cdf)
    assert result.warnings == []


def test_a_predcp_prior_for_each_scale():
    result = audit(predcp.replace_prior(model_of(count=2), ["s0", "s1"], kappa_prior=predcp.R2(1, 3)))
    assert_quantiles(result, "s1", "r2", stats.beta(1, 3).cdf)


@pytest.mark.parametrize(("unit", "way"), [(1e3, "small"), (1e-3, "large")])
def test_priors_that_are_wrong_together_are_caught_and_the_remedies_work(unit, way):
    def full(model):
        return predcp.audit(model, seed=0)

    result = full(model_of(y=unit * Y, intercept=lambda name: pm.Normal(name, 0, unit)))
    assert list(result.summary["verdict"]) == ["", f"too {way}", f"too {way}", ""]
    scale, residual = result.warnings
    assert f"'s0' is far too {way}" in scale
    assert f"'sigma' is far too {way}" in residual
    sd, sigma = (half_normal(float(re.search(r"HalfNormal\((.*?)\)", x)[1])) for x in result.warnings)
    mended = model_of(y=unit * Y, sd=sd, sigma=sigma, intercept=lambda name: pm.Normal(name, 0, unit))
    assert full(mended).warnings == []


@settings(max_examples=2)
@given(st.floats(-8, 8), st.floats(-1e3, 1e3))
def test_no_figure_and_no_verdict_depends_on_the_units(log_unit, shift):
    def summary(unit, shift):
        return audit(
            model_of(sd=half_normal(30 * unit), sigma=half_normal(unit), y=unit * (Y + shift))
        ).summary

    before, after = (
        x.filter(regex="kappa|r2|effect|verdict") for x in (summary(1, 0), summary(10**log_unit, shift))
    )
    pd.testing.assert_frame_equal(before, after, rtol=1e-5)


def test_small_priors_are_right_when_a_slope_explains_the_rest_or_outliers_inflate_it():
    with pm.Model() as model:
        eta = pm.Normal("b", 0, 1000) * X + pm.Normal("e", 0, pm.HalfNormal("s"), shape=6)[G]
        pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=500 * X + Y)
    assert audit(model).warnings == []
    assert audit(model_of("student", y=Y + 1e4 * (np.arange(N) == 0))).warnings == []


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
@pytest.mark.parametrize(
    ("sd", "way"), [(half_normal(100), "large"), (from_precision, "large"), (half_normal(1e-3), "small")]
)
def test_absurd_on_a_link_whatever_the_intercept(family, sd, way):
    def build(sd):
        return model_of(family, sd, intercept=lambda name: pm.Normal(name, 0, 100))

    result = audit(build(sd))
    assert f"'s0' is far too {way}" in result.warnings[0]
    assert not result.summary.filter(regex="^(move|kappa|r2|sd|effect)_").isna().any(axis=None)
    assert ("floating point" in result.summary.loc["s0", "note"]) == (sd is from_precision)
    assert (
        audit(build(half_normal(float(re.search(r"Normal\((.*?)\)", result.warnings[0])[1])))).warnings == []
    )


@pytest.mark.parametrize(
    ("prior", "way"), [(predcp.Tail(1e5, 0.5), "smaller"), (predcp.Tail(1e-6, 0.1), "larger")]
)
def test_a_budget_is_judged_once(prior, way):
    result = audit(predcp.auto_prior(model_of(count=2), kappa_prior=prior, reparameterize=False))
    assert re.match(f"The prior of 'budget' .* kappa_prior on {way} values", result.warnings[0])
    assert sum("far too" in text for text in result.warnings) == 1


@pytest.mark.parametrize(("rate", "way"), [(2e-4, "large"), (1e6, "small")])
def test_a_budget_that_is_absurd_for_the_base_rate_is_given_a_prior_that_is_not(rate, way):
    with pm.Model() as model:
        eta = pm.Flat("a") + pm.Normal("e", 0, pm.HalfNormal("s"), shape=6)[G]
        if rate < 1:
            pm.Binomial("y", int(5 / rate), logit_p=eta, observed=COUNTS)
        else:
            pm.Poisson("y", pt.exp(eta), observed=rate * COUNTS)

    def warnings(kappa):
        divergence = "fisher" if rate < 1 else "kl"
        options = {"kappa_prior": predcp.Tail(kappa, 0.1), "divergence": divergence, "reparameterize": False}
        return audit(predcp.auto_prior(model, **options)).warnings

    text = warnings(0.5)[0]
    assert f"far too {way}" in text
    assert warnings(float(re.search(r"Tail\((.*?),", text)[1])) == []


def test_a_shape_for_each_row_is_averaged_over_a_sample_of_rows():
    with pm.Model() as model:
        eta = pm.Normal("e", 0, pm.HalfNormal("s", 0.01), shape=6)[G]
        shape = pm.LogNormal("shape", np.log([1, 1.2]), 1e-3)[G % 2]
        pm.Gamma("y", alpha=shape, beta=shape / pt.exp(eta), observed=np.exp(Y))
    result = audit(model)
    assert_quantiles(result, "s", "kappa", stats.chi2(1, scale=1.1e-4 / 2).cdf)
    assert "a sample of 100 rows" in result.summary.loc["total", "note"]


@pytest.mark.parametrize("family", [pytest.param("normal", marks=pytest.mark.slow), "bernoulli"])
def test_many_sensible_priors_leave_no_room_for_noise(family):
    assert audit(model_of(family, count=6)).warnings == []
    result = audit(model := model_of(family, count=18))
    (text,) = result.warnings
    assert "no room for noise" in text
    assert list(result.summary["verdict"]) == [""] * 18 + ["no room for noise"]
    assert audit(predcp.auto_prior(model, reparameterize=False)).warnings == []


@pytest.mark.parametrize(
    ("sd", "reason"),
    [
        (pm.HalfFlat, "'s0' is improper"),
        (lambda name: pm.HalfNormal(name, pm.HalfFlat("top")), "'top' is improper"),
        (lambda name: 1 + pm.HalfNormal(name), "not proportional"),
        (
            lambda name: pm.HalfNormal(name, default_transform=pm.distributions.transforms.Interval(0, 1)),
            "transform",
        ),
    ],
)
def test_a_scale_that_cannot_be_read_is_left_out_of_the_total(sd, reason):
    model = model_of("poisson", lambda name: sd(name) if name == "s0" else pm.HalfNormal(name), count=2)
    result = predcp.audit(model, seed=0)
    assert np.isnan(result.summary.loc["s0", "sd_median"])
    assert re.search(f"No total counts it as a scale, because .*{reason}", result.summary.loc["s0", "note"])
    assert "leaves out" in result.summary.loc["total", "note"]
    assert_quantiles(result, "total", "sd", stats.halfnorm.cdf)


def test_each_outcome_has_its_total():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("e", 0, pm.HalfNormal("s"), shape=6)[G], 1, observed=Y)
        pm.Bernoulli("w", logit_p=pm.Normal("f", 0, pm.HalfNormal("t"), shape=6)[G], observed=HITS)
    result = audit(model)
    assert list(result.summary.index) == ["s", "total (y)", "t", "total (w)"]
    assert_quantiles(result, "total (w)", "kappa", stats.chi2(1, scale=1 / 8).cdf)


def test_a_named_coefficient_has_a_scale():
    slope = model_of(count=0, intercept=lambda name: pm.Normal(name) * (G - G.mean()))
    assert list(audit(predcp.auto_prior(slope, "a")).summary.index) == ["a_sd", "total"]


@pytest.mark.parametrize(("family", "y"), [("gaussian", 1000 * Y), ("bernoulli", HITS), ("poisson", COUNTS)])
def test_bambi_is_left_unbuilt_and_its_defaults_pass(family, y):
    data = pd.DataFrame({"y": y, "x": X, "g": G.astype(str)})
    result = audit(model := bmb.Model("y ~ x + (x | g)", data, family=family))
    assert not model.built
    assert model.backend is None
    assert result.warnings == []
    width = model.parameters[model.family.likelihood.parent].terms["x|g"].prior.args["sigma"].args["sigma"]
    assert_quantiles(result, "x|g_sigma", "sd", stats.halfnorm(scale=width).cdf)

    new = predcp.auto_prior(model, kappa_prior=predcp.R2(1, 3), divergence=measure(family))
    new.built = family == "poisson"
    result = audit(new)
    assert list(result.summary.index) == ["1|g_sigma", "x|g_sigma", "total"]
    assert_quantiles(result, "total", "r2", stats.beta(1, 3).cdf)


def test_a_prior_that_a_potential_changes_is_not_drawn_as_if_it_did_not():
    y = np.random.default_rng(0).normal(size=24)
    with pm.Model() as model:
        sigma, rate = pm.HalfNormal("sigma", 0.001), pm.Exponential("rate", 1)
        pm.Potential("penalty", 1e8 * pm.math.log(sigma) - rate)
        a, b = (
            pm.Normal("a", 0, pm.HalfNormal("s"), shape=6),
            pm.Normal("b", 0, pm.Exponential("t", rate), shape=4),
        )
        pm.Normal("y", a[np.arange(24) % 6] + b[np.arange(24) // 6], sigma, observed=y)
    table = predcp.audit(model, seed=0).summary
    assert "the Potential 'penalty' reads it" in table.loc["sigma", "note"]
    assert table.loc["s", "kappa_median"] == pytest.approx(0.6745**2 / 2 / y.var(), rel=0.15)
    assert "the Potential 'penalty' changes the prior of 'rate'" in table.loc["t", "note"]
