"""The information and the score of each wrapper, against PyMC's log density and against SciPy."""

import jax
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from predcp._families import named
from predcp._likelihood.family import readings_of
from tests.families.wrapped import BASES, CASES, dist, information, log_information
from tests.helpers import function, mostly_slow, value_and_gradient

DRAWS = 5000


def simulated_scores(make, at):
    """Draws, and the slope of PyMC's log density at each."""
    eta = pt.dscalar()
    y = function([], make(pt.constant(np.float64(at)), lambda *a, **k: dist(*a, **k, shape=DRAWS)))()
    distinct, row = np.unique(y, return_inverse=True)
    logp = function([eta], pm.logp(make(eta, dist), distinct))
    return y, ((logp(at + 1e-5) - logp(at - 1e-5)) / 2e-5)[row]


def assert_variance(score, expected):
    assert np.mean(score**2) == pytest.approx(expected, abs=4 * np.std(score**2) / np.sqrt(DRAWS))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_information_is_the_variance_of_pymc_s_score(case):
    y, score = simulated_scores(case.make, 0.5)
    assert_variance(score, information(case.family, 0.5, **case.keywords))

    variable = case.make(pt.dscalar(), dist)
    family = readings_of(variable)[0][1]
    y, family = family.response(variable.owner.op, y), family.checked()
    np.testing.assert_allclose(family.score(y, np.full(DRAWS, 0.5)), score, atol=1e-6)
    assert family.matching_offset(y, 0.0) == pytest.approx(0.5, abs=4 / np.sqrt(np.sum(score**2)))


@pytest.mark.parametrize("kind", [pm.ZeroInflatedPoisson, pm.HurdlePoisson])
def test_so_is_that_about_the_log_odds_of_psi(kind):
    def make(eta, new):
        return new(kind, psi=pt.sigmoid(eta), mu=0.8)

    y, score = simulated_scores(make, 0.5)
    variable = make(eta := pt.dscalar(), dist)
    predictor, family = readings_of(variable)[-1]
    assert (predictor, family.predicts) == (eta, "psi")
    y, family = family.response(variable.owner.op, y), family.checked()
    assert_variance(score, np.exp(family.log_information(0.5)))
    np.testing.assert_allclose(family.score(y, np.full(DRAWS, 0.5)), score, atol=1e-6)


def scipy_base(name, eta, shape):
    return {
        "normal": ({"sigma": shape}, lambda: stats.norm(eta, shape)),
        "student_t": ({"nu": shape, "sigma": 1.0}, lambda: stats.t(shape, eta)),
        "gamma": ({"alpha": shape}, lambda: stats.gamma(shape, scale=np.exp(eta) / shape)),
        "weibull": ({"alpha": shape}, lambda: stats.weibull_min(shape, scale=np.exp(eta))),
        "poisson": ({}, lambda: stats.poisson(np.exp(eta))),
        "negative_binomial": (
            {"alpha": shape},
            lambda: stats.nbinom(shape, special.expit(np.log(shape) - eta)),
        ),
        "binomial": ({"trials": 60}, lambda: stats.binom(60, special.expit(eta))),
    }[name]


def by_definition(kind, base, eta, shape, lower, upper):
    """Σ or ∫ of (dp/dη)² / p, over the values inside and over the two piles at the bounds."""
    step = 1e-4
    at = [scipy_base(base, eta + x, shape)[1]() for x in (-step, 0, step)]
    count, censored = hasattr(at[0], "pmf"), kind == "censored"
    if count:
        y = np.arange(max(lower + censored, 0), min(upper - censored, 20_000) + 1)
        logs, weights = [x.logpmf(y) for x in at], 1.0
    else:
        to, back = (np.log, np.exp) if at[0].support()[0] == 0 else (np.arcsinh, np.sinh)
        start = max(lower, at[1].ppf(at[1].cdf(upper) * 1e-13), 1e-300 if to is np.log else -np.inf)
        t = np.linspace(to(start), to(min(upper, at[1].isf(at[1].sf(lower) * 1e-13))), 20_001)
        y, weights = back(t), np.exp(t) if to is np.log else np.cosh(t)
        logs = [x.logpdf(y) for x in at]
    some = np.isfinite(logs[1])
    p, score = np.exp(logs[1]) * weights, np.where(some, (logs[2] - logs[0]) / (2 * step), 0)
    total = np.sum if count else lambda x: integrate.simpson(x, x=t)
    if not censored:
        return total(p * (score - total(p * score) / total(p)) ** 2) / total(p)
    piles = [[x.logcdf(lower) for x in at], [x.logsf(upper - count) for x in at]]
    return total(p * score**2) + sum(np.exp(b) * ((c - a) / (2 * step)) ** 2 for a, b, c in piles if b > -700)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["censored", "truncated"])
@pytest.mark.parametrize(
    ("base", "shapes"),
    [
        *(
            ("normal", [0.3, 50]),
            ("student_t", [1, 4, 200]),
            ("gamma", [0.1, 1, 10]),
            ("weibull", [0.4, 1.2]),
        ),
        *(("poisson", [1]), ("negative_binomial", [0.05, 3]), ("binomial", [1])),
    ],
)
def test_the_information_agrees_with_its_definition_far_into_the_tails(kind, base, shapes):
    for shape in shapes:
        for eta, lower, upper in [(-2, 2, np.inf), (4, -np.inf, 3), (0, 1, 3), (2, 12, np.inf), (2.5, 2, 40)]:
            keywords = scipy_base(base, eta, shape)[0] | {"lower": lower, "upper": upper}
            expected = by_definition(kind, base, eta, shape, lower, upper)
            assert information(f"{kind}_{base}", eta, **keywords) == pytest.approx(expected, rel=1e-4, abs=0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(BASES)), st.floats(-6, 6), st.integers(0, 3), st.integers(1, 9), st.floats(0.01, 1)
)
def test_losing_detail_loses_information(base, eta, lower, width, psi):
    def found(prefix, **more):
        return log_information(prefix + base, eta, **BASES[base][0], **more)

    narrow, wide = (found("censored_", lower=lower, upper=lower + x) for x in (width, width + 3))
    assert narrow - 1e-6 <= wide <= found("") + 1e-6
    assert found("zero_inflated_", psi=psi) <= np.log(psi) + found("") + 1e-9
    for unchanged in found("censored_"), found("truncated_"), found("zero_inflated_", psi=1):
        assert unchanged == pytest.approx(found(""), abs=1e-6)


ETA = np.array([-1e4, -300, -40, -3, 0, 0, 0, 1, 3, 40, 300, 1e4])
LOWER, UPPER = np.resize([1, -np.inf, 0], 12), np.resize([np.inf, 3, np.inf, 4], 12)
FAMILIES = [f"{kind}_{base}" for kind in ("censored", "truncated") for base in BASES]
FAMILIES += [f"{kind}_{base}" for kind in ("zero_inflated", "hurdle") for base in list(BASES)[-3:]]


def with_factor(name):
    """The log information, from η and a factor on each continuous parameter."""
    fixed = {"psi": 0.625} if name.startswith(("zero", "hurdle")) else {"lower": LOWER, "upper": UPPER}
    family = named(name, next(x[0] for base, x in BASES.items() if name.endswith(f"_{base}")) | fixed)
    free = {key: x for key, x in family.parameters.items() if key not in ("lower", "upper", "trials")}
    return lambda eta, c: family.with_parameters({key: c * x for key, x in free.items()}).log_information(eta)


def assert_right(name, value, by_eta, by_factor):
    f, step = with_factor(name), 1e-5
    assert np.isfinite([value, by_eta, by_factor]).all()
    near, ones = abs(ETA) < 5, np.ones(12)
    np.testing.assert_allclose(value[near], f(ETA, ones)[near], atol=1e-9)
    slopes = f(ETA + step, ones) - f(ETA - step, ones), f(ETA, ones + step) - f(ETA, ones - step)
    np.testing.assert_allclose(
        np.array([by_eta, by_factor])[:, near], np.array(slopes)[:, near] / 2e-5, atol=1e-4
    )


@pytest.mark.parametrize(
    "name", mostly_slow(FAMILIES, "censored_weibull", "truncated_student_t", "hurdle_negative_binomial")
)
def test_gradients_of_a_graph_are_right_and_stay_finite(name):
    given = pt.dvectors(2)
    assert_right(name, *value_and_gradient(given, with_factor(name)(*given))(ETA, np.ones(12)))


COMPILED = [(name, mode) for name in FAMILIES for mode in ("NUMBA", "JAX")]


@pytest.mark.parametrize(
    ("name", "mode"), mostly_slow(COMPILED, ("zero_inflated_poisson", "NUMBA"), ("truncated_normal", "JAX"))
)
def test_so_are_those_that_are_compiled(name, mode):
    given = [pt.tensor(shape=(12,), dtype="float64") for _ in range(2)]
    compiled = value_and_gradient(given, with_factor(name)(*given), pytensor.compile.get_mode(mode))
    assert_right(name, *map(np.asarray, compiled(ETA, np.ones(12))))


@pytest.mark.parametrize("name", mostly_slow(FAMILIES, "censored_gamma", "zero_inflated_poisson"))
def test_so_are_those_of_jax_arrays(name):
    def value_and_slopes(*given):
        value, back = jax.vjp(with_factor(name), *given)
        return value, *back(np.ones(12))

    with jax.enable_x64():
        assert_right(name, *map(np.asarray, jax.jit(value_and_slopes)(ETA, np.ones(12))))
