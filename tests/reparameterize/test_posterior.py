"""Real fits, against exact answers and against long runs in the author's coordinates."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import predcp
from tests.reparameterize import calibration
from tests.reparameterize.shapes import CROSSED, TIME, G, N, Y, normal_model
from tests.reparameterize.test_map import counts_model

DESIGN = np.column_stack([np.ones(N), TIME, np.eye(6)[G], np.eye(8)[CROSSED]])


def model():
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("a", 0, 100), pm.HalfNormal("u_sd", 3), shape=6)
        w = pm.Deterministic("w", pm.HalfNormal("w_sd", 3) * pm.Normal("z", shape=8))
        eta = u[G] + w[CROSSED] + pm.Normal("b", 0, 10) * TIME
        pm.Normal("y", eta, pm.HalfNormal("sigma", 3), observed=pm.Data("data", Y))
    return model


@pytest.fixture(scope="module")
def exact():
    """The effects are integrated out in closed form, and the three scales on a grid."""
    axes = np.geomspace(0.5, 15, 24), np.geomspace(0.4, 12, 24), np.geomspace(0.6, 1.8, 24)
    u_sd, w_sd, sigma = scales = np.reshape(np.meshgrid(*axes), (3, -1))
    sds = np.column_stack([100 + 0 * sigma, 10 + 0 * sigma, *[u_sd] * 6, *[w_sd] * 8])
    precision = DESIGN.T @ DESIGN / sigma[:, None, None] ** 2 + np.eye(16) / sds[:, None] ** 2
    pulled, covariance = Y @ DESIGN / sigma[:, None] ** 2, np.linalg.inv(precision)
    mean = np.einsum("gij,gj->gi", covariance, pulled)
    log_p = (np.sum(mean * pulled, axis=1) - Y @ Y / sigma**2 - np.linalg.slogdet(precision)[1]) / 2
    log_p += np.sum(stats.halfnorm.logpdf(scales, scale=3) + np.log(scales), axis=0)
    weights = special.softmax(log_p - np.log(sds).sum(axis=1) - N * np.log(sigma))
    to_users = np.eye(16)
    to_users[2:8, 0] = 1
    mean, variance = mean @ to_users.T, np.einsum("ai,gij,aj->ga", to_users, covariance, to_users)
    mean, variance = np.column_stack([mean, scales.T]), np.pad(variance, [(0, 0), (0, 3)])
    return weights @ mean, np.sqrt(weights @ (mean**2 + variance) - (weights @ mean) ** 2)


def moments(idata, names):
    """Means, sds, and the standard error of each."""
    posterior = idata["posterior"].to_dataset()[names]
    found = posterior.mean(("chain", "draw")), posterior.std(("chain", "draw"))
    found += az.mcse(posterior, method="mean"), az.mcse(posterior, method="sd")
    return [np.concatenate([np.ravel(x[name]) for name in names]) for x in found]


def sample(model, draws=1000, **options):
    settings = {"tune": 400, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
    return pm.sample(draws, model=model, **settings | {"nuts_sampler": "nutpie"} | options)


def assert_exact(idata, exact):
    mean, sd, mean_error, sd_error = moments(idata, ["a", "b", "u", "w", "u_sd", "w_sd", "sigma"])
    assert np.abs((mean - exact[0]) / mean_error).max() < 4
    assert np.abs((sd - exact[1]) / sd_error).max() < 4
    assert (mean_error < 0.06 * sd).all()  # In the author's coordinates they are larger.


@pytest.mark.parametrize(
    "options",
    [
        {"nuts_sampler": "nutpie"},
        pytest.param({"nuts_sampler": "numpyro"}, marks=pytest.mark.slow),
        pytest.param({"nuts_sampler": "pymc", "mp_ctx": "spawn", "cores": 2}, marks=pytest.mark.slow),
        pytest.param({"nuts_sampler": "nutpie", "backend": "jax"}, marks=pytest.mark.slow),
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_every_sampler_finds_the_exact_posterior(options, exact):
    idata = sample(predcp.reparameterize(model()), **options)
    assert_exact(idata, exact)
    assert not idata.sample_stats["diverging"].any()
    assert set(idata.posterior) == {"a", "b", "u", "w", "z", "u_sd", "w_sd", "sigma"}


@pytest.mark.slow
def test_a_pilot_fitted_to_other_data_costs_only_speed(exact):
    with model() as stale:
        pm.set_data({"data": Y + np.random.default_rng(0).normal(1, 2, N)})
    with predcp.reparameterize(stale) as new:
        pm.set_data({"data": Y})
    assert_exact(sample(new, 4000), exact)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bernoulli", "negative_binomial", "student_t", "zero_sum", "random_walk"])
def test_long_runs_agree(name):
    old = normal_model(name) if "_sum" in name or "walk" in name else counts_model(name)
    if "w" in old.named_vars and name != "zero_sum":  # Centred, its funnel would bias the long run itself.
        old = pm.do(old, {"w_sd": 0.3})
    names = [x.name for x in old.free_RVs]
    ours = moments(sample(predcp.reparameterize(old), 4000), names)
    theirs = moments(sample(old, 15000, tune=1500, target_accept=0.97), names)
    for i in range(2):
        assert np.abs((ours[i] - theirs[i]) / np.hypot(ours[i + 2], theirs[i + 2])).max() < 4


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_the_ranks_of_the_truth_are_uniform(family):
    p_values, _ = calibration.calibrate(calibration.build(family), 200, calibration.NAMES)
    assert min(p_values.values()) > 1e-3


@pytest.mark.usefixtures("interpreted")
def test_second_derivatives():
    new = predcp.reparameterize(model())
    at, variables = new.initial_point(), [new["u_sd"], new["u"]]
    gradient, hessian = new.compile_dlogp(variables), new.compile_d2logp(variables, negate_output=False)(at)
    step = 1e-5
    up, down = (gradient(at | {"u_sd_log__": at["u_sd_log__"] + x}) for x in (step, -step))
    np.testing.assert_allclose(hessian[0], (up - down) / (2 * step), rtol=1e-4, atol=1e-6)
