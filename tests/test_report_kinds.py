"""Reports on vectors of scales, maps, second predictors and simulated budgets."""

import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import predcp
from predcp._backend.graphs import interpreted
from predcp._pymc.redrawn import drawable
from tests.census import take
from tests.census.entry import YES
from tests.census.models import CENSUS
from tests.helpers import mostly_slow

pytestmark = pytest.mark.usefixtures("interpreted")
RNG = np.random.default_rng(0)
G, X = np.arange(60) % 10, RNG.normal(1, 2, 60)
Y = RNG.normal(size=60)
W = np.zeros((7, 7), int)
W[[0, 1, 1, 2, 4, 5], [1, 2, 3, 3, 5, 6]] = 1  # Two islands.
W += W.T


def report_on(model):
    return predcp.report(fit := take.points_as_fit(model), model, seed=0), fit.posterior


def assert_agrees(table):
    assert (abs(table["kappa_ratio"] - 1) < 4 * table["kappa_ratio_se"]).all()
    assert (table["kappa_ratio_se"] < 0.06).all()


def test_each_sd_of_an_lkj_has_the_figures_of_the_definition(tmp_path):
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        ab = pm.MvNormal("ab", np.zeros(2), chol=chol, shape=(10, 2))
        pm.Normal("y", ab[G, 0] + ab[G, 1] * X, pm.HalfNormal("sigma"), observed=Y)
    report, posterior = report_on(predcp.replace_prior(model, "chol"))
    assert len(report.summary) == 2
    for k, (v, (name, row)) in enumerate(zip([1, np.mean(X**2)], report.summary.iterrows(), strict=True)):
        sd, unit = posterior["chol_stds"][..., k], posterior["sigma"] / v**0.5
        np.testing.assert_allclose(report.kappa[name], (sd / unit) ** 2 / 2)
        assert row["prior_below"] == pytest.approx(stats.halfcauchy.cdf(sd, scale=unit).mean())
        assert row["prior_scale_median"] == pytest.approx(float(unit.median()), rel=0.1)
    assert_agrees(report.summary)
    report.to_html(tmp_path / "page.html")
    assert f"<th>{name}</th>" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("alpha", [None, 0.8, -0.5])
def test_the_stand_in_for_a_map_has_its_covariance(alpha):
    Q = np.diag(W.sum(axis=1)) - (alpha or 1) * W
    effects = pm.ICAR.dist(W=W, sigma=2.0) if alpha is None else pm.CAR.dist(np.zeros(7), W, alpha, tau=0.25)
    draw = interpreted([], [drawable(effects, ())])
    draws, expected = np.array([draw()[0] for _ in range(3000)]), 4 * np.linalg.pinv(Q, hermitian=True)
    error = np.sqrt((np.outer(*[np.diag(expected)] * 2) + expected**2) / len(draws))
    assert (abs(np.cov(draws.T) - expected) < 4 * error).all()


def test_a_wrong_variance_for_a_map_is_caught():
    v = np.diag(np.linalg.pinv(np.diag(W.sum(axis=1)) - W)).mean()
    with pm.Model() as model:
        sd = predcp.PredCP("sd", predcp.GLM.from_variance(1, "normal", sigma=1), on="sd")
        pm.Normal("y", sd * pm.ICAR("phi", W=W), 1, observed=Y[:7])
    report, _ = report_on(model)
    row = report.summary.loc["sd"]
    assert row["kappa_ratio"] == pytest.approx(v, abs=4 * row["kappa_ratio_se"])
    assert re.search(r"κ for sd is 0\.\d+ times", report.warnings[0])


def test_each_predictor_has_its_budget():
    with pm.Model() as model:
        mu = pm.Normal("u", 0, pm.HalfNormal("s"), shape=10)[G]
        log_sigma = pm.Normal("level") + pm.Normal("w", 0, pm.HalfNormal("t"), shape=10)[G]
        pm.Normal("y", mu, pt.exp(log_sigma), observed=Y)
    report, p = report_on(predcp.auto_prior(model, divergence="fisher", reparameterize=False))
    budgets = {component: budget for budget, component in report.shares.index}
    np.testing.assert_allclose(report.kappa[budgets["t"]], p["t"] ** 2)
    np.testing.assert_allclose(report.kappa[budgets["s"]], (p["s"] / np.exp(p["level"])) ** 2 / 2)
    assert_agrees(report.shares)


def test_a_prior_that_reads_another_predictor_s_effects_does_not_hide_them():
    with pm.Model() as model:
        psi = pt.sigmoid(pm.Normal("u", 0, pm.HalfNormal("s"), shape=10)[G])
        mu = pm.Normal("w", 0, pm.HalfNormal("t"), shape=10)[G]
        pm.HurdleLogNormal("y", psi, mu, 1, observed=np.maximum(Y, 0))
    report, _ = report_on(predcp.replace_prior(model, ["s", "t"], divergence="fisher"))
    assert list(report.summary["given"]) == ["", "u"]
    assert_agrees(report.summary)


def test_a_simulated_budget_says_what_it_lacks():
    report, posterior = report_on(predcp.auto_prior(CENSUS["custom_dist"].build()))
    np.testing.assert_allclose(report.kappa["budget"], posterior["budget_kappa"])
    blank = report.summary.columns[report.summary.isna().any()]
    assert set(blank) == {"kappa_ratio", "kappa_ratio_se", "divergences"}
    assert "not checked by simulation, because it is itself simulated" in " ".join(report.warnings)


REPLACED = [name for name, entry in CENSUS.items() if entry.expected["replace_prior"] == YES]


@pytest.mark.parametrize("name", mostly_slow(REPLACED, "eight_schools", "bambi_slopes"))
def test_the_report_has_no_blank_on_a_model_that_replace_prior_must_take(name):
    found = take.report_replaced(CENSUS[name])
    assert found.verdict == "yes"
    assert re.fullmatch("There is no LOO.*a Potential has no rows.*" * (name == "weighted"), found.reason)
