"""A part that cannot be computed is blank, with its reason, and the rest of the report survives."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import special, stats

import predcp
from tests.helpers import INTERPRETED

UNIT = predcp.GLM.from_variance(1, "normal", sigma=1)
Y = np.array([0.3, -0.2, 0.5, 0.1])
LOO = {"elpd_loo", "elpd_loo_se", "p_loo", "pareto_k_max"}
SENSITIVITY = {"prior_sensitivity", "likelihood_sensitivity"}


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode=INTERPRETED):
        yield


def fit(draws=30):
    rng = np.random.default_rng(0)
    s, z = rng.uniform(0.4, 0.6, (2, draws)), rng.normal(0, 0.2, (2, draws, 4))
    return az.from_dict({"posterior": {"s": s, "z": z}, "sample_stats": {"diverging": s < 0}})


def effects(idata):
    return (idata.posterior["s"] * idata.posterior["z"]).to_numpy()


def elpd(pointwise):
    """By row, from plain importance sampling."""
    return np.log(pointwise[..., 0].size) - special.logsumexp(-pointwise, (0, 1))


def normal(block=lambda: pm.Normal("z", shape=4), **options):
    with pm.Model() as model:
        pm.Normal("y", predcp.PredCP("s", UNIT, on="sd", **options) * block(), 1, observed=Y)
    return model


def undrawable(sd=1.0):
    return pm.CustomDist("z", sd, logp=lambda x, sd: pm.logp(pm.Normal.dist(0, sd), x), shape=4)


def blank(report):
    return set(report.summary.columns[report.summary.isna().any()])


def test_an_initial_value_costs_nothing_and_is_kept():
    report = predcp.report(idata := fit(), model := normal(initval=0.5), seed=0)
    assert blank(report) == set()
    expected = elpd(stats.norm.logpdf(Y, effects(idata))).sum()
    assert report.summary.loc["s", "elpd_loo"] == pytest.approx(expected, abs=0.01)
    assert model.rvs_to_initial_values[model["s"]] == 0.5


def test_a_row_with_no_trials_is_no_observation_and_a_row_that_nothing_moves_is_one():
    trials, hits, x = np.array([5, 0, 7, 4]), np.array([2, 0, 4, 1]), np.array([1, 1, 1, 0])
    with pm.Model() as model:
        s = predcp.PredCP("s", predcp.GLM.from_variance(x, "binomial", trials=trials), on="sd")
        pm.Binomial("y", trials, logit_p=s * pm.Normal("z", shape=4) * x, observed=hits)
    report = predcp.report(idata := fit(), model, seed=0)
    assert blank(report) == set()
    rows = elpd(stats.binom.logpmf(hits, trials, special.expit(effects(idata) * x)))[trials > 0]
    row = report.summary.loc["s"]
    assert (row["elpd_loo"], row["elpd_loo_se"]) == pytest.approx(
        (rows.sum(), rows.std(ddof=1) * 3**0.5), abs=0.01
    )
    assert row["kappa_ratio"] == pytest.approx(1, abs=4 * row["kappa_ratio_se"])


def test_few_draws_and_a_block_that_cannot_be_drawn_and_a_prior_with_no_cdf(tmp_path):
    model = normal(undrawable, kappa_prior=pm.Rice.dist(nu=1, sigma=1))
    report = predcp.report(fit(10), model, seed=0)
    assert blank(report) == LOO | SENSITIVITY | {"kappa_ratio", "kappa_ratio_se", "prior_below"}
    for reason in (
        "no LOO, because it needs 25 draws, and the fit has 20",
        "could not be simulated, because Attempted to run random",
        "has no CDF",
    ):
        assert reason in " ".join(report.warnings)
    report.to_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count("<td>–</td>") == 9


@pytest.mark.parametrize("centred", [True, False])
def test_a_block_that_cannot_be_drawn_costs_another_scale_nothing(centred):
    with pm.Model() as model:
        s, t = (predcp.PredCP(name, UNIT, on="sd") for name in "st")
        spatial = undrawable(s) if centred else s * undrawable()
        pm.Normal("y", spatial + t * pm.Normal("e", shape=4), 1, observed=Y)
    idata = fit(5)
    idata["posterior"].update({"t": idata.posterior["s"], "e": idata.posterior["z"]})
    table = predcp.report(idata, model, seed=0).summary
    assert np.isnan(table.loc["s", "kappa_ratio"])
    assert table.loc["t", "kappa_ratio"] == pytest.approx(1, abs=4 * table.loc["t", "kappa_ratio_se"])


@pytest.mark.parametrize("draws", [1, 30])
def test_a_stuck_chain_and_an_impossible_row(draws):
    groups = {
        "posterior": {"s": np.ones((1, draws))},
        "log_likelihood": {"y": np.full((1, draws, 2), -np.inf)},
    }
    report = predcp.report(az.from_dict(groups), priors={"s": predcp.Prior(UNIT, on="sd")})
    assert blank(report) >= LOO
    assert report.summary.loc["s", "kappa_median"] == pytest.approx(0.5)
    assert ("not finite" if draws > 1 else "the fit has 1") in " ".join(report.warnings)
