"""Every way of fitting finds the posterior that a grid over (intercept, log sd) gives."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import predcp
from tests.helpers import function

RNG = np.random.default_rng(0)
EXPOSURE = RNG.uniform(0.5, 2, 50)
Y = RNG.normal(0.5, 1.5, 50)


def build(minibatch=False):
    """The likelihood is a plain normal, to keep the grid simple. The prior reads `a` and the data."""
    with pm.Model() as model:
        exposure, y = pm.Data("exposure", EXPOSURE), pm.Data("y_data", Y)
        if minibatch:
            exposure, y = pm.Minibatch(exposure, y, batch_size=25)
        a = pm.Normal("a")
        ref = predcp.GLM(pm.math.sqrt(exposure), "poisson", offset=a + pm.math.log(exposure))
        sd = predcp.PredCP("sd", ref, on="sd", kappa_prior=predcp.R2(2, 2))
        pm.Normal("y", a, sd, observed=y, shape=y.shape, total_size=50 if minibatch else None)
    return model


@pytest.fixture(scope="module")
def grid():
    a, sd = np.meshgrid(np.linspace(-1, 2.2, 321), np.linspace(0.7, 2.6, 381))
    s, rate = sd[..., None] ** 2 * EXPOSURE, np.exp(a)[..., None] * EXPOSURE
    kappa = np.mean(rate * ((s - 1) * np.exp(s / 2) + 1), axis=-1)
    slope = np.mean(rate * (s + 1) * np.exp(s / 2) * s, axis=-1) / sd
    log_p = stats.betaprime.logpdf(kappa, 2, 2, scale=0.5) + np.log(slope) + stats.norm.logpdf(a)
    log_p += stats.norm.logpdf(Y, a[..., None], sd[..., None]).sum(axis=-1)
    weights = np.exp(log_p - log_p.max())
    return {"mean": np.average(sd, weights=weights), "mode": sd.flat[weights.argmax()]}


def sample(model, chains=2, **arguments):
    settings = {"tune": 300, "chains": chains, "cores": chains, "random_seed": 1, "progressbar": False}
    return pm.sample(1000 // chains, model=model, **settings, **arguments)


def assert_mean(idata, grid):
    assert idata.posterior["sd"].mean() == pytest.approx(grid["mean"], abs=4 * float(az.mcse(idata)["sd"]))


@pytest.mark.parametrize(
    "arguments",
    [
        {"nuts_sampler": "pymc", "mp_ctx": "spawn"},
        {"nuts_sampler": "nutpie"},
        {"nuts_sampler": "numpyro", "chains": 1},
    ],
    ids=lambda arguments: arguments["nuts_sampler"],
)
def test_nuts(arguments, grid):
    assert_mean(sample(build(), **arguments), grid)


@pytest.mark.slow
def test_nuts_in_float32(grid):
    with pytensor.config.change_flags(floatX="float32"):
        idata = sample(build(), nuts_sampler="pymc", chains=1)
    assert idata.posterior["sd"].dtype == "float32"
    assert_mean(idata, grid)


@pytest.mark.parametrize("minibatch", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.slow
def test_advi(minibatch, grid):
    with build(minibatch):
        fit = pm.fit(8000, obj_optimizer=pm.adam(learning_rate=0.002), random_seed=1, progressbar=False)
    mean, sd = function([], [fit.mean[1], fit.std[1]])()
    assert np.exp(mean + sd**2 / 2) == pytest.approx(grid["mean"], rel=0.04)


@pytest.mark.usefixtures("interpreted")
def test_find_map(grid):
    assert pm.find_MAP(model=build(), progressbar=False)["sd"] == pytest.approx(grid["mode"], abs=0.005)


@pytest.mark.usefixtures("interpreted")
def test_new_data_change_neither_the_prior_nor_the_fitted_scale():
    fitted = az.from_dict({"posterior": {"a": np.zeros((1, 400)), "sd": np.full((1, 400), 30.0)}})
    with build() as model:
        assert pm.sample_prior_predictive(10, random_seed=1).prior_predictive["y"].shape == (1, 10, 50)
        before = pm.stats.compute_log_prior(fitted, extend_inferencedata=False, progressbar=False)["sd"]
        pm.set_data({"exposure": np.full(7, 100.0), "y_data": np.zeros(7)})
        after = pm.stats.compute_log_prior(fitted, extend_inferencedata=False, progressbar=False)["sd"]
        y = pm.sample_posterior_predictive(fitted, random_seed=1, progressbar=False, model=model)
    np.testing.assert_array_equal(before, after)
    assert y.posterior_predictive["y"].shape == (1, 400, 7)
    assert y.posterior_predictive["y"].std() == pytest.approx(30, rel=0.05)


@pytest.mark.usefixtures("interpreted")
def test_a_horseshoe_predicts_new_rows_from_its_fitted_coefficients():
    X = RNG.normal(size=(50, 3))
    with pm.Model(coords={"row": range(50)}):
        data, shift = pm.Data("X", X, dims=("row", "feature")), pm.Data("shift", X[:, 0], dims="row")
        offset = pm.Deterministic("offset", pm.Normal("a") + shift, dims="row")
        beta = predcp.horseshoe("b", data, "poisson", offset=offset, dims="feature")
        pm.Normal("y", offset + data @ beta, 1e-9, observed=np.zeros(50), dims="row")
        fitted = pm.sample_prior_predictive(5, random_seed=1)
        fitted["posterior"] = fitted["prior"]
        pm.set_data({"X": 3 * X[:7], "shift": np.zeros(7)}, coords={"row": range(7)})
        y = pm.sample_posterior_predictive(fitted, predictions=True, random_seed=2, progressbar=False)
    expected = fitted.prior["a"].values[..., None] + fitted.prior["b"].values @ (3 * X[:7]).T
    np.testing.assert_allclose(y.predictions["y"], expected, atol=1e-6)
