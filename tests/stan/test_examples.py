"""Each example program, compiled as a user would, gives the right posterior.

test_library.py has the quick checks of the same programs: their densities, point by point.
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
