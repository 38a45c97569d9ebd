"""Each example program, compiled as a user would, gives the right posterior.

test_library.py has the quick checks: the density of each, point by point, and the posterior of one.
"""

import shutil

import arviz as az
import numpy as np
import pymc as pm
import pytest

import predcp
from tests.stan import examples

pytestmark = pytest.mark.slow


def fit(name, folder, draws=1000):
    program = predcp.stan.compile(shutil.copy(examples.FOLDER / f"{name}.stan", folder))
    options = {"chains": 2, "iter_warmup": 400, "adapt_delta": 0.95, "seed": 1, "show_progress": False}
    data = examples.DATA[name]
    return examples.read(program.sample(data, iter_sampling=draws, **options), data)


def clean_fit(name, folder):
    """Fit at Stan's default settings, and check the density of the optimised program too."""
    program = predcp.stan.compile(shutil.copy(examples.FOLDER / f"{name}.stan", folder))
    found = program.sample(examples.DATA[name], chains=2, seed=1, sig_figs=18, show_progress=False)
    examples.check_the_density(name, found)
    assert not found.divergences.any()
    assert not found.max_treedepths.any()
    posterior = examples.read(found, examples.DATA[name])
    for parameter in program.src_info()["parameters"]:
        assert az.rhat(posterior[parameter]).max() < 1.02, parameter
    return posterior


def assert_same_posterior(name, folder, variables):
    stan = fit(name, folder)
    model, stan_names = examples.IN_PYMC[name](**examples.DATA[name])
    python = pm.sample(
        1000, tune=400, chains=2, target_accept=0.95, random_seed=1, model=model, progressbar=False
    )
    for ours in variables:
        pair = [python.posterior[ours], stan[stan_names[ours]]]
        if ours in ("beta_sd", "beta_kappa", "sd_group", "sigma"):  # Their logs have lighter tails.
            pair = [np.log(x) for x in pair]
        for method in ("mean", "sd"):
            a, b = (x.mean(("chain", "draw")) if method == "mean" else x.std(("chain", "draw")) for x in pair)
            error = np.hypot(*(az.mcse(x, method=method).to_numpy() for x in pair))
            assert (np.abs(a.to_numpy() - b.to_numpy()) < 4 * error).all(), (ours, method)


def test_horseshoe(tmp_path):
    assert_same_posterior("horseshoe_logistic", tmp_path, ["intercept", "beta", "beta_sd", "beta_kappa"])


def test_varying_intercepts(tmp_path, monkeypatch):
    assert_same_posterior("varying_intercepts", tmp_path, ["intercept", "sigma", "sd_group", "z"])
    monkeypatch.chdir(tmp_path)  # The manual's example finds that program already built.
    examples.check_the_manual()


def test_binomial_budget(tmp_path):
    assert_same_posterior("binomial_budget", tmp_path, ["intercept", "beta", "sds", "sds_r2", "sds_shares"])


def test_poisson_mixed(tmp_path):
    stan = fit("poisson_mixed", tmp_path, draws=300)
    for name, truth in [("beta", 0.4), ("sd_group", examples.DATA["poisson_mixed"]["true_effects"].std())]:
        assert stan[name].mean() == pytest.approx(truth, abs=3 * float(stan[name].std()))


def test_residual_network(tmp_path):
    x = examples.DATA["residual_network"]["X"][:, 0]
    mu = fit("residual_network", tmp_path, draws=100)["mu"].mean(("chain", "draw"))
    assert np.sqrt(np.mean((mu - np.abs(x) + 0.85) ** 2)) < 0.2  # The best straight line is off by 0.5.


def test_ordinal_multilevel(tmp_path):
    stan = clean_fit("ordinal_multilevel", tmp_path)
    for name, truth in [("beta", 0.7), ("sds", [1, 0.5]), ("cutpoints", [-1, 0.5, 2])]:
        error = stan[name].mean(("chain", "draw")) - truth
        assert (abs(error) < 3 * stan[name].std(("chain", "draw"))).all(), name


def test_bym2(tmp_path):
    data = examples.DATA["bym2"]
    stan, truth = clean_fit("bym2", tmp_path), data["true_effects"]
    pooled = np.mean(stan["eta"].to_numpy() - stan["eta0"].to_numpy(), axis=(0, 1))
    unpooled = np.log((data["y"] + 0.5) / data["exposure"]) - 0.3 * data["x"]
    assert np.linalg.norm(pooled - truth) < min(np.linalg.norm(unpooled - truth), np.linalg.norm(truth))

    # With next to no exposure the draws are the prior's, and v should be their variance.
    empty = data | {"exposure": np.full(data["N"], 1e-30), "y": np.zeros(data["N"], int)}
    program = predcp.stan.compile(tmp_path / "bym2.stan")
    prior = program.sample(empty, chains=1, iter_sampling=3000, seed=1, show_progress=False)
    spatial_v = 1 + (prior.v - 1).sum(axis=0) / prior.rho.sum()
    np.testing.assert_allclose(prior.spatial.var(axis=0), spatial_v, rtol=0.2)
    for island in examples.ISLANDS:
        assert np.log(spatial_v[island]).mean() == pytest.approx(0, abs=1e-4)
