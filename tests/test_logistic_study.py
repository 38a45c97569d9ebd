"""The logistic case study and the calibration study, on generated data."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.traversal import ancestors
from scipy import special, stats

from case_studies import calibration, store
from case_studies.logistic import __main__ as study
from case_studies.logistic import fit, jumps, plan, swap
from case_studies.logistic.advi import advi
from case_studies.logistic.models import build
from case_studies.logistic.splits import Split, load, split
from case_studies.logistic.tables import tables
from tests.helpers import INTERPRETED, function


def test_a_quick_run_learns_and_resumes(tmp_path, capsys, monkeypatch):
    """With only the prior that is quickest to compile."""
    arguments = ["--quick", "--priors", "half-Cauchy", "--output", str(tmp_path)]
    study.main(arguments)
    printed = capsys.readouterr().out
    fits = store.finished(plan.jobs(["generated"], ["half-Cauchy"], plan.METHODS, None), tmp_path)
    assert len(fits) == 4
    assert (fits["log_likelihood"] > -0.5).all()  # A fair coin scores −0.69.
    assert printed.count("| generated | half-Cauchy |") == 3

    monkeypatch.setattr(study, "fit", lambda job, folder: pytest.fail("A saved fit was repeated."))
    study.main(arguments)
    assert capsys.readouterr().out == printed


@dataclass
class Uncompiled:
    """Stands in for nutpie's sampler, and interprets the model."""

    model: pm.Model
    initial_point_func: Any = None

    @property
    def shared_var_keys(self):
        return [x for x in ancestors([self.model["logp"]]) if isinstance(x, SharedVariable) and x.name]

    def with_data(self, **data):
        for x in self.shared_var_keys:
            x.set_value(data[x.name])
        return replace(self)


@pytest.mark.usefixtures("interpreted")
def test_a_sampler_that_splits_share_has_each_split_s_density(monkeypatch):
    monkeypatch.setattr(swap, "compiled", Uncompiled)
    monkeypatch.setattr(swap, "_samplers", {})
    samplers = []
    for seed in (0, 1):
        X, y, *_ = load("generated", seed, None)
        model = build("PredCP", X, y)
        samplers.append(swap.shared_sampler(model, X))
    flat, x = samplers[1].model, samplers[1].initial_point_func(0)
    assert flat is samplers[0].model
    expected = function(model.value_vars, model.logp())(x[:4], x[4], x[5:9], x[9])
    assert function(flat.value_vars, flat.logp())(x) == pytest.approx(expected, rel=1e-12)


def test_test_rows_do_not_reach_the_training_rows():
    X = np.column_stack([np.random.default_rng(0).normal(3, 2, 20), np.ones(20)])
    data = split(X, np.arange(20), 12, seed=1)
    assert sorted([*data.y, *data.y_test]) == list(range(20))
    np.testing.assert_allclose(data.X, np.column_stack([stats.zscore(X[data.y, 0]), np.zeros(12)]))
    np.testing.assert_allclose(data.X_test[:, 0], stats.zmap(X[data.y_test, 0], X[data.y, 0]))


def test_the_log_likelihood_averages_probabilities_over_draws():
    p = special.expit([[1.0, 2.0], [-3.0, -6.0]]).mean(axis=0)
    found = fit.log_likelihood(np.array([[1.0], [-3.0]]), np.array([[1.0], [2.0]]), np.array([True, False]))
    assert found == pytest.approx((np.log(p[0]) + np.log(1 - p[1])) / 2)


def test_the_rival_has_the_scale_of_piironen_and_vehtari():
    model = build("regularised", np.zeros((16, 25)), np.zeros(16))
    expected = stats.halfcauchy(scale=5 / 20 * 2 / 4).logpdf(0.3)
    assert function([], pm.logp(model["beta_sd"], 0.3))() == pytest.approx(expected)


def test_advi_finds_a_normal():
    mean, sd = np.array([3.0, -1.0]), np.array([0.2, 2.0])

    def target(x):
        return np.sum(-((x - mean) ** 2) / (2 * sd**2) - np.log(2 * np.pi * sd**2) / 2), (mean - x) / sd**2

    found_mean, found_sd, elbo = advi(target, np.zeros(2), 2000, np.random.default_rng(0))
    np.testing.assert_allclose((found_mean - mean) / sd, 0, atol=0.15)
    np.testing.assert_allclose(found_sd, sd, rtol=0.1)
    assert elbo[-200:].mean() == pytest.approx(0, abs=0.05)


@pytest.mark.slow
def test_the_jumps_and_their_weights_reach_the_posteriors_that_prior_draws_give(monkeypatch):
    """Two columns nearly agree, so there are two modes. The expected values weight draws from each prior."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 3))
    X[:, 1] = rng.normal(-X[:, 0], 0.4)
    y, X_test, y_test = X[:, 0] > -0.2, 2 * np.eye(3), np.array([True, True, False])
    monkeypatch.setattr(fit, "load", lambda *_: Split(X, y, X_test, y_test))
    monkeypatch.setattr(fit.pm, "compile", partial(pm.compile, mode=INTERPRETED))
    job = {"data": "three columns", "split": 0, "chains": 2, "tune": 20, "draws": 1500, "thin": 2}

    local = np.abs(rng.standard_cauchy((3000, 3)))
    rival_sd = np.abs(rng.standard_cauchy((100, 3000))) * 2 / np.sqrt(12)
    # The joint divergence by its definition, inverted on a grid, at draws of κ from the default prior.
    grid, e = (
        np.geomspace(1e-9, 1e9, 400),
        np.linalg.eigvalsh(X.T @ X / 4 * local[:, None] * local[..., None]),
    )
    scaled = grid[:, None, None] * e / e.sum(axis=1, keepdims=True)
    curves, kappa = (scaled - np.log1p(scaled)).sum(axis=2) / 24, rng.standard_cauchy((3000, 100)) ** 2 / 2
    log_tau = [np.interp(np.log(k), np.log(c), np.log(grid)) for k, c in zip(kappa, curves.T, strict=True)]
    joint_sd = np.sqrt(np.exp(log_tau).T / e.sum(axis=1))

    for prior, sd in [("regularised", rival_sd), ("joint", joint_sd)]:
        scale, slab = (sd[..., None] * local).reshape(-1, 3), 8 / rng.gamma(2, size=(sd.size, 1))
        beta = rng.normal(0, scale / np.sqrt(1 + scale**2 / slab))
        weights = stats.bernoulli.pmf(y, special.expit(beta @ X.T)).prod(axis=1)
        p = np.average(stats.bernoulli.pmf(y_test, special.expit(beta @ X_test.T)), axis=0, weights=weights)
        found = fit.fit(job | {"prior": prior, "method": "jumps"}, None)
        assert found["log_likelihood"] == pytest.approx(np.log(p).mean(), abs=0.03)
        if prior == "regularised":
            draws = jumps.chain(X, y, 20, 6000, 1, rng)
            expected = np.average(np.column_stack([beta > 1, beta < -1, sd.ravel() > 1]), 0, weights)
            sampled = np.column_stack([draws.beta > 1, draws.beta < -1, draws.sd > 1]).mean(axis=0)
            np.testing.assert_allclose(sampled, expected, atol=0.03)


def test_the_joint_prior_weights_the_rival_s_draws_by_the_ratio_of_the_densities(monkeypatch):
    """On real draws the two priors score within Monte Carlo error of each other, so these are made up."""
    rng = np.random.default_rng(0)
    X, X_test, y_test = rng.normal(size=(12, 3)), 2 * np.eye(3), np.array([True, True, False])
    local, sd = rng.lognormal(size=(40, 3)), np.geomspace(0.01, 30, 40)
    beta = sd[:, None] * local * [1, 1, -1]
    draws = jumps.Draws(beta=beta.reshape(2, 20, 3), local=local.reshape(2, 20, 3), sd=sd.reshape(2, 20))
    monkeypatch.setattr(fit, "load", lambda *_: Split(X, X[:, 0] > 0, X_test, y_test))
    monkeypatch.setattr(fit, "_jump_draws", lambda *_: draws)
    monkeypatch.setattr(fit.pm, "compile", partial(pm.compile, mode=INTERPRETED))

    e = np.linalg.eigvalsh(X.T @ X / 4 * local[:, None] * local[..., None]) * sd[:, None] ** 2
    kappa, slope = (e - np.log1p(e)).sum(axis=1) / 24, (e**2 / (1 + e)).sum(axis=1) / (12 * sd)
    weights = stats.betaprime.pdf(kappa, 0.5, 0.5, scale=0.5) * slope
    weights /= stats.halfcauchy.pdf(sd, scale=2 / np.sqrt(12))
    p = np.average(stats.bernoulli.pmf(y_test, special.expit(beta @ X_test.T)), axis=0, weights=weights)

    job = dict.fromkeys(["data", "split", "chains", "tune", "draws", "thin"])
    found = fit.fit(job | {"prior": "joint", "method": "jumps"}, None)
    assert found["log_likelihood"] == pytest.approx(np.log(p).mean(), rel=1e-6)
    assert found["ess_weights"] == pytest.approx(weights.sum() ** 2 / (weights @ weights), rel=1e-6)


def test_tables_pair_by_split_and_say_what_each_cell_has():
    shared = {"data": "colon", "method": "MCMC", "chains": 2, "tune": 5, "draws": 5, "gradients": 100}
    shared |= {"divergences": 1, "at_depth_limit": 0, "ess_sd": 80, "ess_predictor": 40}
    columns = ["prior", "split", "log_likelihood", "seconds", "r_hat"]
    rows = [
        ("regularised", 0, -0.9, 1, 1.0),
        ("regularised", 1, -0.5, 2, 1.0),
        ("regularised", 2, -0.3, 8, 1.0),
        ("PredCP", 2, -0.2, 1, 1.3),
        ("PredCP", 1, -0.2, 1, 1.0),
    ]
    text = tables(pd.DataFrame(rows, columns=columns).assign(**shared))
    assert "| colon | PredCP | 2 (1 not converged) | −0.200 ± 0.000 | 0.200 ± 0.100 | −0.54 ± 0.04 |" in text
    assert "| colon | PredCP | regularised | 2 | 4 (2 to 8) |" in text
    assert "| colon | regularised | 3 in 30 |" in text


@pytest.mark.parametrize("name", calibration.MODELS)
def test_the_calibration_models_simulate_what_they_watch(name):
    model, watched = calibration.MODELS[name]()
    *values, y = pm.draw([model[x] for x in [*watched, "y"]], random_seed=0, mode=INTERPRETED)
    assert np.isfinite(values).all()
    assert y.shape == model["data"].get_value().shape


def test_calibration_tells_uniform_ranks_from_skewed_ones(tmp_path):
    ranks = [{"even": rank, "skewed": rank**2 // 100} for rank in range(100)]
    fits = pd.DataFrame({"model": "m", "ranks": ranks, "divergences": 0})
    even, skewed = calibration.summarise(fits, tmp_path / "ranks.png").iloc[0, -1].split(", ")
    assert even == "even 1"
    assert float(skewed.split()[1]) < 1e-6
    assert (tmp_path / "ranks.png").exists()
