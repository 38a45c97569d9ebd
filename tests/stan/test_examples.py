"""The example programs fit, ArviZ reads them, and two of them agree with PyMC."""

import shutil
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest

import predcp
from tests.helpers import python_blocks

MODELS = Path(__file__).parents[2] / "stan_models"


def fit(name, data, folder, draws=1000):
    program = predcp.stan.compile(shutil.copy(MODELS / f"{name}.stan", folder))
    options = {"chains": 2, "iter_warmup": 400, "adapt_delta": 0.95, "seed": 1, "show_progress": False}
    idata = az.from_cmdstanpy(program.sample(data, iter_sampling=draws, **options), log_likelihood="log_lik")
    assert idata.log_likelihood["log_lik"].shape == (2, draws, data["N"])
    assert np.isfinite(idata.posterior["lprior"]).all()
    assert (idata.posterior["kappa"] > 0).all()
    assert np.isfinite(az.loo(idata).elpd)
    return idata.posterior


def assert_same_posterior(model, stan, names):
    python = pm.sample(
        1000, tune=400, chains=2, target_accept=0.95, random_seed=1, model=model, progressbar=False
    )
    for ours, theirs in names.items():
        pair = [python.posterior[ours], stan[theirs]]
        if ours in ("beta_sd", "beta_kappa", "sd_group", "sigma"):  # Their logs have lighter tails.
            pair = [np.log(x) for x in pair]
        for method in ("mean", "sd"):
            a, b = (x.mean(("chain", "draw")) if method == "mean" else x.std(("chain", "draw")) for x in pair)
            error = np.hypot(*(az.mcse(x, method=method).to_numpy() for x in pair))
            assert (np.abs(a.to_numpy() - b.to_numpy()) < 4 * error).all(), (ours, method)


def test_horseshoe(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5))
    y = (rng.logistic(size=40) < 1.5 * X[:, 0] - 1).astype(int)
    stan = fit(
        "horseshoe_logistic", {"N": 40, "D": 5, "X": X, "y": y, "slab_scale": 2, "slab_df": 4}, tmp_path
    )
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 2)
        beta = predcp.horseshoe("beta", X, "bernoulli", offset=intercept, slab_scale=2)
        pm.Bernoulli("y", logit_p=intercept + X @ beta, observed=y)
    names = {"intercept": "intercept", "beta": "beta", "beta_sd": "sd_global", "beta_kappa": "kappa"}
    assert_same_posterior(model, stan, names)


def test_varying_intercepts(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    group = np.arange(30) % 6
    y = rng.normal(1 + rng.normal(0, 0.7, 6)[group])
    stan = fit("varying_intercepts", {"N": 30, "J": 6, "group": group + 1, "y": y}, tmp_path)
    with pm.Model() as model:
        sigma = pm.Exponential("sigma", 1)
        sd = predcp.PredCP("sd_group", predcp.GLM.from_variance(1, "normal", sigma=sigma), on="sd")
        pm.Normal("y", pm.Normal("intercept", 0, 5) + sd * pm.Normal("z", shape=6)[group], sigma, observed=y)
    assert_same_posterior(model, stan, {name: name for name in ("intercept", "sigma", "sd_group", "z")})

    # The manual's example finds that program already built.
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec(python_blocks("docs/stan.md")[0], scope)
    prior = predcp.Prior(predcp.GLM.from_variance(1, "normal", sigma=1), on="sd")
    row = predcp.report(scope["fit"], priors={"sd_group": prior}, seed=0).summary.loc["sd_group"]
    assert row["scale_median"] == pytest.approx(
        float(scope["idata"].posterior["sd_group"].median()), rel=0.01
    )
    assert row["elpd_loo"] == pytest.approx(az.loo(scope["idata"]).elpd, abs=0.5)


def test_poisson_mixed(tmp_path):
    rng = np.random.default_rng(0)
    group, X, exposure = np.arange(150) % 25, rng.normal(size=(150, 1)), rng.uniform(1, 5, 150)
    effects = rng.normal(0, 0.5, 25)
    y = rng.poisson(exposure * np.exp(0.4 * X[:, 0] + effects[group]))
    data = {"N": 150, "D": 1, "J": 25, "X": X, "exposure": exposure, "group": group + 1, "y": y}
    stan = fit("poisson_mixed", data, tmp_path, draws=300)
    for name, truth in [("beta", 0.4), ("sd_group", effects.std())]:
        assert stan[name].mean() == pytest.approx(truth, abs=3 * float(stan[name].std()))


def test_residual_network(tmp_path):
    x = np.linspace(-1.7, 1.7, 30)
    y = np.abs(x) - 0.85 + np.random.default_rng(0).normal(0, 0.2, 30)
    data = {"N": 30, "D": 1, "width": 3, "depth": 2, "X": x[:, None], "y": y}
    mu = fit("residual_network", data, tmp_path, draws=100)["mu"].mean(("chain", "draw"))
    assert np.sqrt(np.mean((mu - np.abs(x) + 0.85) ** 2)) < 0.2  # The best straight line is off by 0.5.
