"""The audit of each kind of model: its figures against closed forms, and which verdicts it gives."""

import re

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import predcp
from tests.audit.test_scales import COUNTS, HITS, G, H, N, X, Y, assert_quantiles, audit
from tests.simulated import models as simulated

pytestmark = pytest.mark.usefixtures("interpreted")

CLASSES = np.searchsorted([20, 70], np.arange(N), side="right")
SHARES = np.bincount(CLASSES) / N
RING = np.roll(np.eye(6, dtype=int), 1, 0) + np.roll(np.eye(6, dtype=int), -1, 0)


def effects(width=1.0, name="s"):
    return pm.Normal(f"{name}_effects", 0, pm.HalfNormal(name, width), shape=6)[G]


def assert_kappa(result, label, c):
    """κ = c·sd², for a standard half-normal sd."""
    assert_quantiles(result, label, "kappa", stats.chi2(1, scale=c).cdf)


def suggested_width(text):
    return float(re.search(r"HalfNormal\((.*?)\)", text)[1])


def ordinal(eta):
    cuts = pm.Normal("cuts", 0, 100, transform=pm.distributions.transforms.ordered, initval=[-1, 1], shape=2)
    pm.OrderedLogistic("y", eta, cuts, observed=CLASSES, compute_p=False)
    return (1 - np.sum(SHARES**3)) / 3


def categorical(eta):
    """Neighbouring rows are in different groups, so each class has an effect of its own."""
    logits = pm.Normal("a", 0, 100, shape=3) + eta[(np.arange(N)[:, None] + np.arange(3)) % N]
    pm.Categorical("y", pt.special.softmax(logits, axis=-1), observed=CLASSES)
    return 1 - np.sum(SHARES**2)


def probit(eta):
    pm.Bernoulli("y", pm.math.invprobit(pm.Flat("a") + eta), observed=HITS)
    return stats.norm.pdf(stats.norm.ppf(0.1)) ** 2 / (0.1 * 0.9)


def cloglog(eta):
    pm.Bernoulli("y", 1 - pt.exp(-pt.exp(pm.Flat("a") + eta)), observed=HITS)
    return (0.9 * np.log(0.9)) ** 2 / (0.1 * 0.9)


def beta(eta):
    pm.Beta("y", mu=pm.math.sigmoid(eta), nu=10, observed=special.expit(Y))
    return 10**2 / 16 * 2 * special.polygamma(1, 5)


def zero_inflated(eta):
    pm.ZeroInflatedPoisson("y", 0.7, 5 * pt.exp(eta), observed=COUNTS * (H > 0))
    k = np.arange(60)
    up, at, down = (0.7 * stats.poisson.pmf(k, 5 * np.exp(h)) + 0.3 * (k == 0) for h in (1e-5, 0, -1e-5))
    return np.sum(((up - down) / 2e-5) ** 2 / at)


def censored(eta):
    """Half the rows give half of a normal's information, and the others that of a probit at even odds."""
    pm.Censored("y", pm.Normal.dist(eta, 1), lower=0, observed=np.maximum(Y - np.median(Y), 0))
    return 1 / 2 + 1 / np.pi


def truncated(eta):
    pm.Truncated("y", pm.Normal.dist(eta, 1), lower=-2, observed=np.clip(Y, -1.9, None))
    return stats.truncnorm(-2, np.inf).var()


INFORMATION = [ordinal, categorical, probit, cloglog, beta, zero_inflated, censored, truncated]


@pytest.mark.parametrize("likelihood", INFORMATION)
def test_a_likelihood_gives_its_information(likelihood):
    with pm.Model() as model:
        information = likelihood(effects())
    result = audit(model)
    assert_kappa(result, "s", information / 2)
    assert list(result.summary["method"]) == ["information"] * 2
    assert "uses the information" in repr(result)
    assert result.warnings == []


@pytest.mark.parametrize(
    "likelihood",
    [pytest.param(x, marks=() if x in (probit, censored) else pytest.mark.slow) for x in INFORMATION],
)
@pytest.mark.parametrize(("width", "way"), [(100, "large"), (1e-3, "small")])
def test_an_absurd_prior_is_caught_and_the_remedy_works(likelihood, width, way):
    def warnings(width):
        with pm.Model() as model:
            likelihood(effects(width))
        return audit(model).warnings

    text = warnings(width)[0]
    assert f"'s' is far too {way}" in text
    assert warnings(suggested_width(text)) == []


@pytest.mark.parametrize("centred", [False, True])
def test_each_sd_of_a_covariance_is_a_scale(centred):
    def build(width):
        with pm.Model() as model:
            chol, _, _ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.HalfNormal.dist(width, shape=2))
            if centred:
                pairs = pm.MvNormal("pairs", 0, chol=chol, shape=(6, 2))
            else:
                pairs = pm.Normal("z", shape=(6, 2)) @ chol.T
            pm.Normal("y", pairs[G, 0] + pairs[G, 1] * X, 2, observed=Y)
        return model

    result = audit(model := build(1))
    assert list(result.summary.index) == ["c_stds[0]", "c_stds[1]", "total"]
    assert_kappa(result, "c_stds[0]", 1 / 8)
    assert_kappa(result, "c_stds[1]", np.mean(X**2) / 8)
    assert model["c"] in model.free_RVs
    text = audit(build(1e3)).warnings[0]
    assert "its covariance an sd_dist" in text
    assert audit(build(suggested_width(text))).warnings == []


@pytest.mark.parametrize(
    ("block", "v"),
    [
        (lambda s: s * pm.ICAR("u", W=RING), np.linalg.pinv(2 * np.eye(6) - RING)[0, 0]),
        (
            lambda s: pm.CAR("u", np.zeros(6), RING, 0.8, s**-2),
            np.linalg.inv(2 * np.eye(6) - 0.8 * RING)[0, 0],
        ),
        (lambda s: pm.StudentT("u", 5, sigma=s, shape=6), 5 / 3),
        (lambda s: pm.Laplace("u", 0, s, shape=6), 2),
        (lambda s: pm.AR("u", [0.5], s, init_dist=pm.Normal.dist(0, s / 0.75**0.5), shape=6), 4 / 3),
    ],
    ids=["icar", "car", "student", "laplace", "ar"],
)
def test_a_block_gives_its_variance(block, v):
    with pm.Model() as model:
        pm.Normal("y", block(pm.HalfNormal("s"))[G], 1, observed=Y)
    assert_kappa(audit(model), "s", v / 2)


def test_what_shapes_a_block_is_drawn_and_has_no_row():
    with pm.Model() as model:
        weight = pm.Beta("weight", 2, 2)
        mixed = pt.sqrt(weight) * pm.ICAR("u", W=RING) + pt.sqrt(1 - weight) * pm.Normal("z", 0, 3, shape=6)
        pm.Normal("y", pm.HalfNormal("s") * mixed[G], 1, observed=Y)
    result = audit(model)
    assert list(result.summary.index) == ["s", "total"]
    weights = stats.beta(2, 2).ppf(np.linspace(0, 1, 2001)[1::2, None])
    v = weights * np.linalg.pinv(2 * np.eye(6) - RING)[0, 0] + (1 - weights) * 9
    assert_quantiles(result, "s", "kappa", lambda x: stats.chi2(1, scale=v / 2).cdf(x).mean(axis=0))


def test_a_prior_that_an_icar_distorts_is_flagged_and_not_judged():
    with pm.Model() as model:
        areas = pm.ICAR("u", W=RING, sigma=pm.HalfNormal("s", 1e-3))
        pm.Normal("y", areas[G] + effects(100, "t"), 1, observed=Y)
    result = audit(model)
    assert_kappa(result, "s", 1e-6 * np.linalg.pinv(2 * np.eye(6) - RING)[0, 0] / 2)
    assert list(result.summary["verdict"]) == ["distorted", "too large", ""]
    assert "ICAR variable 'u' lacks its factor" in result.warnings[0]
    with pytest.warns(UserWarning, match="lacks its factor"):
        assert audit(predcp.auto_prior(model, reparameterize=False)).warnings == []


def test_effects_on_the_log_of_sigma_have_their_own_total():
    with pm.Model() as model:
        pm.Normal("y", 0, pt.exp(effects(0.5)), observed=Y)
    result = audit(model)
    assert_quantiles(result, "s", "kappa", lambda x: stats.chi2(1, scale=0.25).cdf(np.log1p(2 * x) / 2))
    with pm.Model() as model:
        pm.Normal("y", effects(), pt.exp(effects(100, "t")), observed=Y)
    result = audit(model)
    assert list(result.summary.index) == ["s", "total (y)", "t", "total (y_sigma)"]
    assert list(result.summary["verdict"]) == ["", "", "too large", ""]


def test_named_axes():
    with pm.Model(coords={"group": range(6), "row": range(N)}) as model:
        u = pmd.HalfNormal("s") * pmd.Normal("z", dims="group")
        mean = u.isel(group=pmd.as_xtensor(G, dims=("row",)))
        pmd.Normal("y", mean, 2, observed=pmd.as_xtensor(Y, dims=("row",)))
    assert_kappa(audit(model), "s", 1 / 8)


def two_likelihoods(width, unit=1.0):
    with pm.Model() as model:
        shared = effects(width)
        pm.Normal("y", shared[:40], unit, observed=unit * Y[:40])
        pm.Bernoulli("w", logit_p=2 * shared + effects(name="t"), observed=H % 2)
    return model


def test_a_scale_in_two_likelihoods_has_the_mean_of_their_rows():
    result = audit(two_likelihoods(1))
    assert_kappa(result, "s", (40 / 2 + N * 4 / 8) / (40 + N))
    assert_kappa(result, "t", N / 8 / (40 + N))
    assert_quantiles(result, "s", "effect", stats.halfnorm(scale=2).cdf)
    assert np.isnan(result.summary.loc["total", "sd_median"])
    assert result.warnings == []


def test_too_large_for_any_likelihood_and_too_small_for_all():
    text = audit(two_likelihoods(1, unit=1e-3)).warnings[0]
    assert "'s' is far too large for 'y'" in text
    assert audit(two_likelihoods(suggested_width(text), unit=1e-3)).warnings == []
    assert audit(two_likelihoods(1, unit=1e3)).warnings == []
    assert list(audit(two_likelihoods(1e-3)).summary["verdict"]) == ["too small", "", ""]


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda x: pm.Censored("y", pm.Normal.dist(x), lower=1, observed=np.maximum(Y, 1)),
        lambda x: pm.Truncated("y", pm.Normal.dist(x), lower=0, observed=np.exp(Y)),
    ],
    ids=["censored", "truncated"],
)
def test_a_scale_is_judged_by_simulation_where_the_spread_of_y_is_unknown(likelihood):
    with pm.Model() as model:
        likelihood(effects(1e3))
    assert not any(audit(model).summary["verdict"])
    assert predcp.audit(model, seed=0).summary.loc["s", "verdict"] == "too large"


def test_simulated_information_is_named_with_its_error():
    model, c = simulated.built(simulated.a_mixture)
    result = audit(model)
    row = result.summary.loc["s"]
    assert (row["method"], row["verdict"]) == ("simulated", "")
    assert abs(row["kappa_median"] / row["sd_median"] ** 2 / c - 1) < 3.5 * row["error"] < 0.1
    assert_quantiles(result, "s", "sd", stats.halfnorm.cdf)
    assert f"simulated ± {row['error']:.1%}" in repr(result)


@pytest.mark.slow
def test_the_seed_decides_the_simulation_too():
    model, _ = simulated.built(simulated.custom_with_dist)
    first, again, other = (predcp.audit(model, seed=seed).summary for seed in (0, 0, 1))
    assert first.equals(again)
    assert first.loc["s", "error"] != other.loc["s", "error"]


@pytest.mark.parametrize(
    ("bend", "reason"),
    [(lambda u: u**3, "κ is not linear in the variance near zero"), (abs, "opposite signs")],
    ids=["cube", "abs"],
)
def test_a_scale_whose_kappa_is_not_linear_is_in_no_total(bend, reason):
    with pm.Model() as model:
        pm.Normal("y", bend(effects()), 1, observed=Y)
    summary = predcp.audit(model, seed=0).summary
    assert list(summary.index) == ["s"]
    assert summary.loc["s", "move_median"] > 0
    assert re.match(f"No total counts it as a scale, because .*{reason}", summary.loc["s", "note"])
