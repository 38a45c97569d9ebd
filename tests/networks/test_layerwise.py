"""The joint prior of a network's layers, against simulation of the network and against SciPy."""

import jax
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, sparse, special, stats

import predcp
from benchmarks.layers import simulated_kappas
from tests import oracle

X = oracle.X
KINDS = pytest.mark.parametrize("residual", [True, False], ids=["residual", "plain"])
PRIORS = {
    "r2": (predcp.R2(1, 2), stats.betaprime(1, 2, scale=0.5)),
    "tail": (predcp.Tail(2, 0.1), stats.weibull_min(0.5, scale=2 / np.log(0.1) ** 2)),
    "pymc": (pm.Gamma.dist(2, 0.5), stats.gamma(2, scale=2)),
}


def layers(X=X, family="normal", **changes):
    arguments = {"on": "sd", "width": 50, "depth": 3} | oracle.NUISANCE.get(family, {}) | changes
    return predcp.LayerwisePrior(X, family, **arguments)


@KINDS
def test_kappa_is_within_5_percent_of_simulating_the_network(residual):
    prior = layers(depth=5, residual=residual)
    for seed, sds in enumerate(prior.rvs(6, random_state=0)):
        simulated, _ = simulated_kappas(X, sds, 50, residual, networks=3000, seed=seed)
        np.testing.assert_allclose(prior.kappa(sds), simulated / 0.7**2, rtol=0.05)


def test_the_simulation_agrees_with_networks_built_weight_by_weight():
    """It draws activations in place of weights. This also checks the per-unit scales."""
    rng, sds, scales = (
        np.random.default_rng(0),
        np.array([0.3, 0.2]),
        np.array([[2.0, 0, 1, 1, 1, 3], [1] * 6]),
    )
    h = np.c_[X, np.ones(4)] @ rng.normal(0, 0.5, (40_000, 4, 6))
    before, expected = h, []
    for sd, units in zip(sds, scales, strict=True):
        h = before + np.maximum(before @ (sd * units[:, None] * rng.normal(size=(40_000, 6, 6))), 0)
        expected.append(np.mean(((h - before) @ rng.normal(0, 6**-0.5, (40_000, 6, 1))) ** 2) / 2)
        before = h
    effective = sds * np.sqrt((scales**2).mean(axis=1))
    np.testing.assert_allclose(simulated_kappas(X, effective, 6, True, 40_000, 0)[0], expected, rtol=0.05)
    kappa = layers(width=6, depth=2, sigma=1).kappa(sds, scales=scales)
    np.testing.assert_allclose(kappa, expected, rtol=0.05)


@pytest.mark.parametrize("family", [*oracle.FAMILIES, "categorical"])
def test_each_family_takes_the_fisher_information_at_zero(family):
    small = 1e-4
    if family == "categorical":
        p = special.softmax([small, 0, 0, 0])
        curvature, extra = 4 * stats.entropy(p, np.full(4, 0.25)) / small**2, {"classes": 4}
    else:
        curvature, extra = float(oracle.kl(family, oracle.mp.mpf(small), 0)) / small**2, {}
    ratio = layers(family=family, **extra).kappa([0.1, 0.2, 0.3]) / layers(sigma=1).kappa([0.1, 0.2, 0.3])
    np.testing.assert_allclose(ratio, 2 * curvature, rtol=1e-3)


@KINDS
@pytest.mark.parametrize("on", ["sd", "variance", "precision"])
@pytest.mark.parametrize("name", ["r2", "tail"])
def test_two_layers_integrate_to_one(name, on, residual):
    prior = layers(on=on, depth=2, residual=residual, kappa_prior=PRIORS[name][0])
    t = np.linspace(-45, 45, 451) / (2 if on == "sd" else 1)
    grid = np.stack(np.meshgrid(t, t), axis=-1)
    density = np.exp(prior.logpdf(np.exp(grid)) + grid.sum(axis=-1))
    assert integrate.trapezoid(integrate.trapezoid(density, t), t) == pytest.approx(1, abs=1e-5)


@KINDS
@pytest.mark.parametrize("name", PRIORS)
def test_the_density_is_the_truncated_prior_times_the_jacobian(name, residual):
    ours, pi = PRIORS[name]
    prior, x = layers(residual=residual, kappa_prior=ours), np.array([0.2, 0.05, 0.3])
    slopes = (prior.kappa(x + 1e-6 * np.eye(3)) - prior.kappa(x - 1e-6 * np.eye(3))) / 2e-6
    floors = np.diag(prior.kappa(x * (1 - np.eye(3))))
    expected = np.sum(pi.logpdf(prior.kappa(x)) - pi.logsf(floors)) + np.log(np.linalg.det(slopes))
    assert (floors == 0).all() == residual
    assert prior.logpdf(x) == pytest.approx(expected, abs=1e-7)


@KINDS
@pytest.mark.parametrize("name", PRIORS)
@pytest.mark.parametrize("on", ["sd", "precision"])
def test_draws_have_the_truncated_prior_on_each_kappa(on, name, residual):
    ours, pi = PRIORS[name]
    prior = layers(on=on, residual=residual, kappa_prior=ours)
    x = prior.rvs(1000, random_state=1)
    for layer in range(3):
        at_zero = np.where(np.arange(3) == layer, 0 if on == "sd" else np.inf, x)
        uniform = pi.sf(prior.kappa(x)[:, layer]) / pi.sf(prior.kappa(at_zero)[:, layer])
        assert stats.kstest(uniform, "uniform").pvalue > 0.001


@pytest.mark.parametrize("kappa_prior", [predcp.Tail(0.5, 0.01), pm.Gamma.dist(2, 1)], ids=["tail", "pymc"])
def test_a_floor_far_out_in_the_tail_of_the_prior_leaves_a_proper_density(kappa_prior):
    prior = layers(depth=1, sigma=0.003, residual=False, kappa_prior=kappa_prior)
    t = np.linspace(-25, 0, 2501)
    cdf = integrate.cumulative_simpson(np.exp(prior.logpdf(np.exp(t)[:, None]) + t), x=t, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-6)
    assert stats.kstest(np.interp(np.log(prior.rvs(500, 0)[:, 0]), t, cdf), "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    ("dist", "truth"),
    [
        (pm.Gamma.dist(2, 0.5), stats.gamma(2, scale=2)),
        (pm.HalfCauchy.dist(1e-8), stats.halfcauchy(scale=1e-8)),
        (pm.LogNormal.dist(-3, 0.7), stats.lognorm(0.7, scale=np.exp(-3))),
    ],
    ids=["gamma", "half-Cauchy", "log-normal"],
)
def test_the_mass_above_the_floor_keeps_its_digits_where_the_cdf_rounds_to_one(dist, truth):
    for sigma in np.geomspace(0.03, 1, 12):
        prior = layers(depth=1, sigma=sigma, residual=False, kappa_prior=dist, on="variance")
        floor, kappa = prior.kappa([[0], [1e-3]])[:, 0]
        expected = truth.logpdf(kappa) - truth.logsf(floor) + np.log((kappa - floor) / 1e-3)
        assert prior.logpdf([1e-3]) == pytest.approx(expected, abs=1e-6)


@KINDS
def test_depth_50_is_finite(residual):
    prior = layers(depth=50, residual=residual)
    x = np.vstack([prior.rvs(200, random_state=0), np.outer([1e-8, 1, 1e8], np.ones(50))])
    assert np.isfinite(prior.logpdf(x)).all()


@given(
    st.lists(st.floats(-5, 3), min_size=3, max_size=3), st.booleans(), st.sampled_from(["sd", "precision"])
)
def test_from_kappa_inverts_kappa(log_x, residual, on):
    prior, x = layers(on=on, residual=residual), np.exp(log_x)
    np.testing.assert_allclose(prior.from_kappa(prior.kappa(x)), x, rtol=1e-8)


def test_each_layer_can_have_its_own_prior():
    kappa = (prior := layers(depth=2, kappa_prior=[PRIORS["r2"][0], PRIORS["tail"][0]])).kappa(
        prior.rvs(1000, 0)
    )
    assert stats.kstest(kappa[:, 0], PRIORS["r2"][1].cdf).pvalue > 0.001
    assert stats.kstest(kappa[:, 1], PRIORS["tail"][1].cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "residual", "x64"), [("r2", True, False), ("tail", False, True), ("pymc", False, False)]
)
def test_jax_gives_the_same_value_and_its_gradient(name, residual, x64):
    X = oracle.X.copy()  # JAX remembers the precision in which it last saw an array.

    def logpdf(values):
        prior = layers(
            X * values[4], sigma=values[3], width=2, residual=residual, kappa_prior=PRIORS[name][0]
        )
        return prior.logpdf(values[:3], scales=values[5:].reshape(3, 2))

    values = np.linspace(0.3, 1.2, 11)
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(x64):  # It has moved.
        value, gradient = jax.jit(jax.vmap(jax.value_and_grad(logpdf)))(values[None])
        assert jax.config.x64_enabled == x64
    expected = [(logpdf(values + step) - logpdf(values - step)) / 2e-6 for step in 1e-6 * np.eye(11)]
    assert value[0] == pytest.approx(logpdf(values), rel=1e-10 if x64 else 1e-5)
    np.testing.assert_allclose(gradient[0], expected, atol=1e-6 if x64 else 1e-4)


def test_values_outside_the_support_and_shapes():
    prior = layers()
    values = prior.logpdf([[-1, 1, 1], [1, 0, 1], [np.inf, 1, 1], [1, np.nan, 1]])
    np.testing.assert_array_equal(values, [-np.inf, -np.inf, -np.inf, np.nan])
    assert [prior.rvs(size, 0).shape for size in (None, 4, (2, 5))] == [(3,), (4, 3), (2, 5, 3)]


def test_data_as_people_hold_it():
    values = np.array([[1, 0], [0, 1], [3, 1]])
    frame = pd.DataFrame({"a": pd.array(values[:, 0], "Int64"), "b": values[:, 1] == 1}, index=list("zyx"))
    found = [layers(held).logpdf([1, 1, 2]) for held in (values.tolist(), frame, sparse.coo_array(values))]
    np.testing.assert_allclose(found, layers(values.astype(float)).logpdf([1.0, 1.0, 2.0]), rtol=1e-14)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: layers(width=0), "width must be at least 1"),
        (lambda: layers(depth=2.0), "depth must be a whole number"),
        (lambda: layers(depth=10**9), "depth must be from 1 to 200"),
        (lambda: layers(residual="no"), "residual must be True or False"),
        (lambda: layers(family="categorical"), "needs classes"),
        (lambda: layers(family="categorical", classes=3, sigma=1), "has no sigma"),
        (lambda: layers(family="bernoulli", classes=2), "has no classes"),
        (lambda: layers(sigma=[1, 2]), "sigma has length 2"),
        (lambda: layers(sigma=pm.HalfNormal.dist()), "use predcp.resnet"),
        (lambda: layers(X * 1e200), "too large to square"),
        (lambda: layers(kappa_prior=[None]), "1 priors for 3 layers"),
        (lambda: layers(residual=False, kappa_prior=pm.Uniform.dist(0, 0.1)), "no mass above the floor"),
        (lambda: layers().logpdf([1, 1]), "there are 3 layers"),
        (lambda: layers().kappa([1, -1, 1]), "cannot be negative"),
        (lambda: layers().logpdf([1, 1, 1], scales=np.ones(50)), r"shape \(depth, width\)"),
        (lambda: layers(residual=False).from_kappa([5, 0.1, 9]), "below the floor of layer 2"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_plot_shows_both_kinds_of_network():
    figure = layers(depth=1).plot()
    assert [axes.get_title() for axes in figure.axes[:2]] == ["Plain", "Residual"]
    assert all(axes.collections for axes in figure.axes)
