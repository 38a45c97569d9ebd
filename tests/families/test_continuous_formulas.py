"""The continuous families, and those of second parameters, against SciPy's densities."""

import jax
import mpmath as mp
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import predcp
from predcp._families import named
from predcp._numerics.trigamma import trigamma_excess
from tests import oracle
from tests.helpers import REWRITTEN, function, value_and_gradient


def gamma(mean, sd):
    return stats.gamma(mean**2 / sd**2, scale=sd**2 / mean)


MAIN = {name: (row.parameters, row.scipy) for name, row in oracle.ROWS.items() if name != "bernoulli"} | {
    "gamma_fixed_sd": ({"sigma": 0.6}, lambda eta: gamma(np.exp(eta), 0.6)),
    "gamma_fixed_rate": ({"beta": 2.5}, lambda eta: stats.gamma(np.exp(eta), scale=0.4)),
    "beta_binomial": (
        {"trials": 11, "kappa": 4.0},
        lambda eta: stats.betabinom(11, 4 * special.expit(eta), 4 * special.expit(-eta)),
    ),
    "laplace": ({"b": 0.7}, lambda eta: stats.laplace(eta, 0.7)),
    "logistic_residuals": ({"s": 0.7}, lambda eta: stats.logistic(eta, 0.7)),
    "wald": ({"lam": 3.0}, lambda eta: stats.invgauss(np.exp(eta) / 3, scale=3)),
}
SECOND = {
    "normal_sigma": ({}, lambda eta: stats.norm(5, np.exp(eta))),
    "student_t_sigma": ({"nu": 3.0}, lambda eta: stats.t(3, 5, np.exp(eta))),
    "gamma_alpha": ({}, lambda eta: stats.gamma(np.exp(eta), scale=5 / np.exp(eta))),
    "gamma_sigma": ({"mu": 3.0}, lambda eta: gamma(3, np.exp(eta))),
    "negative_binomial_alpha": (
        {"mu": 4.0},
        lambda eta: stats.nbinom(np.exp(eta), 1 / (1 + 4 / np.exp(eta))),
    ),
    "beta_kappa": ({"mu": 0.3}, lambda eta: stats.beta(0.3 * np.exp(eta), 0.7 * np.exp(eta))),
}
CASES = MAIN | SECOND
NEW = [name for name in CASES if name not in oracle.FAMILIES]


def family_of(name, **changes):
    return named(name, CASES[name][0] | changes)


def log_density(name, y, eta):
    distribution = CASES[name][1](eta)
    return (getattr(distribution, "logpdf", None) or distribution.logpmf)(y)


def differences(name, y, eta):
    return (log_density(name, y, eta + 1e-6) - log_density(name, y, eta - 1e-6)) / 2e-6


def draws(name, eta, size):
    return CASES[name][1](eta).rvs(size, random_state=0)


@pytest.mark.parametrize("eta", [-0.4, 1.5])
@pytest.mark.parametrize("name", NEW)
def test_the_information_is_the_variance_of_the_score(name, eta):
    eta = eta + 1 if name == "beta_kappa" else eta  # At a smaller precision, draws round to 1.
    reference = predcp.GLM([1.0], name, offset=eta, **CASES[name][0])
    found = 2 * predcp.Prior(reference, on="variance", divergence="fisher").kappa(1.0)
    squares = differences(name, draws(name, eta, 200_000), eta) ** 2
    assert found == pytest.approx(squares.mean(), abs=4 * stats.sem(squares) + 1e-4 * found)
    assert stats.sem(squares) < 0.015 * found


@pytest.mark.parametrize("name", MAIN)
def test_the_score_and_the_mean(name):
    family, eta = family_of(name), np.linspace(-1, 1.2, 30)
    y = draws(name, eta, 30)
    np.testing.assert_allclose(family.score(y, eta), differences(name, y, eta), rtol=1e-6, atol=1e-7)

    def mean(at):
        return CASES[name][1](at).mean()

    assert mean(family.matching_offset(y, eta)).mean() == pytest.approx(y.mean())
    slope = (mean(eta + 1e-6) - mean(eta - 1e-6)) / 2e-6
    np.testing.assert_allclose(family.residual(y, eta), (y - mean(eta)) / slope, rtol=1e-6)


def test_tiny_proportions_are_matched():
    offset = family_of("beta").matching_offset(np.array([1e-4, 3e-4]), 0.0)
    assert special.expit(offset) == pytest.approx(2e-4)


@pytest.mark.parametrize("name", SECOND)
def test_a_second_parameter_has_no_score(name):
    with pytest.raises(NotImplementedError):
        family_of(name).score(np.ones(1), np.ones(1))


@pytest.mark.parametrize("name", [*MAIN, "gamma_sigma", "negative_binomial_alpha", "beta_kappa"])
def test_the_distribution(name):
    y = draws(name, 0.8, 5)
    found = function([], pm.logp(family_of(name).distribution(np.float64(0.8)), y))()
    np.testing.assert_allclose(found, log_density(name, y, 0.8), rtol=1e-6)


@pytest.mark.parametrize("name", ["exponential", "weibull", "wald", "normal_sigma"])
def test_a_kl_curve_is_the_quadrature_of_its_definition(name):
    offset, (z, weights) = 0.4, special.roots_hermitenorm(24)
    prior = predcp.Prior(predcp.GLM([1.0], name, offset=offset, **CASES[name][0]), on="sd")
    log_y = np.linspace(-45, 25, 7001)[:, None]
    y, sides = (5 + np.exp(log_y), 2) if name == "normal_sigma" else (np.exp(log_y), 1)
    for sd in (0.01, 0.3, 0.9):
        log_p, log_q = log_density(name, y, offset + sd * z), log_density(name, y, offset)
        kl = sides * integrate.trapezoid(np.exp(log_p + log_y) * (log_p - log_q), log_y, axis=0)
        assert prior.kappa(sd) == pytest.approx(weights @ kl / weights.sum(), rel=1e-6)
        np.testing.assert_allclose(family_of(name).kl(offset + sd * z, np.array(offset)), kl, rtol=1e-6)


@given(st.floats(-60, 60))
def test_the_trigamma(log_a):
    with mp.workdps(60):
        a = mp.exp(log_a)
        assert trigamma_excess(log_a) == pytest.approx(float(a**2 * mp.psi(1, a) - a), abs=1e-10)


@given(st.floats(-2.3, 16), st.floats(-12, 3))
def test_the_information_about_a_negative_binomials_shape(log_alpha, log_mu):
    with mp.workdps(50):
        alpha, mu = mp.exp(log_alpha), mp.exp(log_mu)
        p, score, total, y = (alpha / (alpha + mu)) ** alpha, -mp.log1p(mu / alpha), 0, 0
        while y < 10 + 15 * mu * (1 + 1 / alpha) + 15 * mu.sqrt():
            total += p * (alpha * (score + (mu - y) / (alpha + mu))) ** 2
            p, score, y = p * (alpha + y) / (y + 1) * mu / (alpha + mu), score + 1 / (alpha + y), y + 1
    found = family_of("negative_binomial_alpha", mu=np.exp(log_mu)).log_information(log_alpha)
    assert found == pytest.approx(float(mp.log(total)), abs=3e-5)


@given(st.floats(-8, 8), st.floats(-5, 8), st.lists(st.integers(1, 300), min_size=1, max_size=3))
def test_the_beta_binomials_information_row_by_row(eta, log_kappa, trials):
    def expected(n):
        def log_p(at):
            a, b = np.exp(log_kappa) * special.expit([at, -at])
            return stats.betabinom.logpmf(np.arange(n + 1), n, a, b)

        return np.exp(log_p(eta)) @ ((log_p(eta + 1e-4) - log_p(eta - 1e-4)) / 2e-4) ** 2

    family = family_of("beta_binomial", trials=[*trials, 0], kappa=np.exp(log_kappa))
    np.testing.assert_allclose(np.exp(family.log_information(eta)), [*map(expected, trials), 0], rtol=1e-6)


def test_a_beta_binomial_lies_between_a_binomial_and_a_bernoulli():
    eta = np.array([-700, -70, -3, 0, 45, 700])
    one = -np.logaddexp(0, eta) - np.logaddexp(0, -eta)
    np.testing.assert_allclose(family_of("beta_binomial", kappa=1e40).log_information(eta), one + np.log(11))
    np.testing.assert_allclose(family_of("beta_binomial", kappa=1e-40).log_information(eta), one)


EXTREMES = np.array([-1e4, -700, -45, -3, 0, 0.7, 45, 700, 1e4])
WITH_SUMS = ["beta", "beta_binomial", "beta_kappa", "gamma_fixed_sd", "gamma_fixed_rate"]
WITH_SUMS += ["gamma_alpha", "gamma_sigma", "negative_binomial_alpha"]


def assert_value_and_gradient(name, compute):
    """`compute` takes η and the log of a factor on the last parameter."""
    family = family_of(name)
    value, slope, by_parameter = compute(EXTREMES, 0.0)
    np.testing.assert_allclose(value, family.log_information(EXTREMES), rtol=1e-10, atol=1e-12)
    rise = family.log_information(EXTREMES + 1e-5) - family.log_information(EXTREMES - 1e-5)
    np.testing.assert_allclose(slope, rise / 2e-5, atol=1e-6)
    rise = scaled_information(name, EXTREMES, 1e-5) - scaled_information(name, EXTREMES, -1e-5)
    assert by_parameter == pytest.approx(rise.sum() / 2e-5, abs=1e-5)
    for log_factor in (-200.0, 0.0) if name == "beta_kappa" else (-200.0, 0.0, 200.0):
        assert all(np.isfinite(x).all() for x in compute(EXTREMES, log_factor))


def scaled_information(name, eta, log_factor, exp=np.exp):
    family = family_of(name)
    last = {key: x * exp(log_factor) for key, x in list(family.parameters.items())[-1:]}
    return family.with_parameters(last).log_information(eta)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[pytest.param(name, None, id=name) for name in WITH_SUMS],
        *[
            pytest.param(name, REWRITTEN, id=f"{name}-rewritten", marks=pytest.mark.slow)
            for name in WITH_SUMS
        ],
        *[
            pytest.param(name, "NUMBA", marks=[pytest.mark.slow] * (name != "gamma_alpha"))
            for name in WITH_SUMS
        ],
    ],
)
def test_graphs_and_their_gradients_at_extremes(name, mode):
    inputs = [pt.dvector(), pt.dscalar()]
    graph = scaled_information(name, *inputs, pt.exp)
    assert_value_and_gradient(name, value_and_gradient(inputs, graph, *[mode] * bool(mode)))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "beta")) for name in WITH_SUMS]
)
def test_jax(name):
    @jax.jit
    def compute(eta, log_factor):
        value, back = jax.vjp(lambda *x: scaled_information(name, *x, jax.numpy.exp), eta, log_factor)
        return value, *back(jax.numpy.ones_like(value))

    with jax.enable_x64():
        assert_value_and_gradient(name, lambda *x: [np.asarray(y) for y in compute(*x)])


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("weibull", {}, "needs alpha, the shape"),
        ("beta", {"kappa": 0}, "kappa must be positive"),
        ("beta_kappa", {"mu": 30}, "mu must be below 1"),
        ("beta_binomial", {"kappa": 1, "trials": 2.5}, "trials must be whole"),
        ("beta_binomial", {"kappa": 1, "trials": pm.Poisson.dist(3)}, "trials cannot be random"),
        ("negative_binomial_alpha", {"mu": -1}, "mu must be non-negative"),
    ],
)
def test_bad_parameters(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        predcp.GLM([1.0], name, **parameters)
