"""The sum over rows that Numba reads from a table, against the formulas and against the definition."""

import pickle
from functools import cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytensor.compile.mode import get_mode
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors

import predcp
from predcp._curves.compiled import interpolation
from predcp._curves.compiled.sum_op import SumOverRows
from predcp._families.bernoulli import LogisticKL
from predcp._families.cloglog import CloglogKL
from predcp._families.gamma import GammaKL
from predcp._families.negative_binomial import NegativeBinomialKL
from predcp._families.poisson import PoissonKL
from predcp._families.probit import ProbitKL
from predcp._likelihood.row_kl import Ceiling
from tests import oracle
from tests.helpers import AS_BUILT, function

# The quadratures of the last two are themselves no smoother than this.
TOLERANCES = {PoissonKL: 1e-8, GammaKL: 1e-8, LogisticKL: 1e-8, NegativeBinomialKL: 1e-7}
TOLERANCES |= {ProbitKL: 1e-7, CloglogKL: 1e-6}
COTANGENTS = 0.7, -1.1, 0.4


@cache
def routes(kind):
    """The three logs and a gradient: from the kernel, which also gives its state, and from the formula."""
    op, inputs = SumOverRows(kind()), [pt.dscalar(), *(pt.dvector() for _ in range(4))]
    count = 3 if isinstance(kind.asymptote, Ceiling) else 2

    def with_gradient(outputs):
        total = sum(a * b for a, b in zip(COTANGENTS, outputs[:count], strict=False))
        return [pt.stack(outputs[:count]), *pytensor.grad(total, inputs, disconnected_inputs="ignore")]

    compiled = pytensor.function(inputs, [*with_gradient(found := op(*inputs)), found[3]], mode="NUMBA")
    return compiled, function(inputs, with_gradient(op.formula(*inputs)), AS_BUILT)


def compare(kind, log_tau, weight, *parts):
    """Return how many terms the kernel's series had. A part of length 1 is shared."""
    compiled, formula = routes(kind)
    values, *slopes, state = compiled(log_tau, weight, *parts)
    expected, *wanted = formula(log_tau, weight, *(np.broadcast_to(x, weight.shape) for x in parts))
    np.testing.assert_allclose(values, expected, rtol=1e-12, atol=TOLERANCES[kind])
    for k, (found, true, x) in enumerate(zip(slopes, wanted, [log_tau, weight, *parts], strict=True)):
        true = true if np.size(x) == np.size(true) else true.sum(keepdims=True)
        unit = x if k in (1, 4) else 1.0  # The gradient in the logs of the weights and of v.
        scale = 1 + np.abs(wanted[0]) + np.abs(true * unit).sum()
        assert np.abs((found - true) * unit).sum() < 300 * TOLERANCES[kind] * scale, k
    head = state[: interpolation._HEAD_SIZE].view(interpolation._HEAD)[0]
    return head["outer"] * head["terms"]


def some_rows(kind, rng, count, differ, centre=-1.0, spread=1.0):
    weight, log_size = rng.exponential(size=count), rng.normal(size=count if "size" in differ else 1)
    location = rng.normal(centre, spread, count if "location" in differ else 1)
    low, high = (-np.inf, 0) if kind is LogisticKL else (max(kind.locations[0], -40), kind.locations[1])
    v = rng.normal(size=count if "v" in differ else 1) ** 2
    return weight, log_size, np.clip(location if high else -abs(location), low, high), v


@pytest.mark.parametrize("kind", TOLERANCES)
@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_it_gives_what_the_formula_does(kind, seed):
    rng = np.random.default_rng(seed)
    count, differ = rng.choice([1, 2, 17, 64, 333, 1500]), rng.choice(["size", "location", "v", ""], 3)
    weight, *parts = some_rows(kind, rng, count, differ, rng.uniform(-12, 6), rng.choice([0, 1e-9, 0.3, 3]))
    if count > 2:
        weight[0] = 0
        parts[2][1:2] = 0
    compare(kind, rng.uniform(-12, 6) if rng.random() < 0.7 else rng.uniform(-80, 80), weight, *parts)


@pytest.mark.parametrize("differ", [["location"], ["v"], ["size"], ["size", "v"], ["location", "v"]], ids=str)
@pytest.mark.parametrize("kind", [LogisticKL, NegativeBinomialKL])
def test_many_rows_are_condensed(kind, differ):
    given_rows = some_rows(kind, np.random.default_rng(0), 8000, differ, spread=0.3)
    assert 0 < compare(kind, -3.0, *given_rows) < (300 if len(differ) > 1 else 30)


@pytest.mark.parametrize("log_tau", [-30.0, 0.0, 5.0, 9.0, 14.0, 60.0])
@pytest.mark.parametrize(("centre", "spread"), [(0, 50), (-70, 2), (-500, 100), (-1e6, 0)])
def test_offsets_beyond_the_table(centre, spread, log_tau):
    for count in (5, 2000):
        given_rows = some_rows(LogisticKL, np.random.default_rng(1), count, ["location"], centre, spread)
        compare(LogisticKL, log_tau, *given_rows)


def test_more_rows_than_memory_was_first_set_aside_for():
    weight, log_size, location, v = some_rows(
        PoissonKL, np.random.default_rng(2), interpolation.FEW_ROWS + 3, ["v"]
    )
    assert compare(PoissonKL, -2.0, weight, log_size, location, v) > 0
    assert compare(PoissonKL, 12.0, weight, log_size, location, v) == 0


def test_a_row_of_tiny_size_counts_once_it_has_grown():
    v, log_size = np.r_[np.ones(99), 3.0], np.r_[np.zeros(98), -np.inf, -900]
    compare(PoissonKL, 7.0, np.ones(100), log_size, np.zeros(1), v)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -1.0, 1e308])
@pytest.mark.parametrize("kind", [LogisticKL, PoissonKL])
def test_an_invalid_part_is_no_number(kind, bad):
    """Nor may it lead the kernel outside its memory."""
    for count in (3, 500):
        for differ in (["location"], ["v"], ["size"], ["size", "location", "v"]):
            for k in range(5):
                parts = [np.zeros(1), *some_rows(kind, np.random.default_rng(3), count, differ)]
                parts[k][-1] = bad
                log_kappa = routes(kind)[0](parts[0][0], *parts[1:])[0][0]
                if np.isnan(bad) or (k == 4 and bad < 0):
                    assert np.isnan(log_kappa), (count, differ, k)


def test_parts_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="different numbers of rows"):
        routes(PoissonKL)[0](0.0, np.ones(3), np.zeros(2), np.zeros(1), np.ones(3))


def test_arrays_with_gaps_are_read_rightly():
    given_rows = some_rows(LogisticKL, np.random.default_rng(4), 400, ["size", "location", "v"])
    compare(LogisticKL, 0.0, *(x[::-2] for x in given_rows))


def log_density(family="bernoulli", repeats=30, **options):
    """Of the oracle's rows, repeated, in log sd and an intercept."""
    x, X = pt.dvector(shape=(2,)), np.tile(oracle.X, (repeats, 1))
    arguments = {"offset": x[1] + np.tile(oracle.OFFSET, repeats), "scales": oracle.SCALES}
    reference = predcp.GLM(X, family, **arguments, **oracle.NUISANCE[family])
    dist = predcp.PredCP.dist(reference, on="sd", kappa_prior=predcp.R2(1, 1), **options)
    return x, pm.logp(dist, pt.exp(x[0]))


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_a_compiled_density_matches_the_definition(family):
    x, logp = log_density(family)
    assert any(y.owner and isinstance(y.owner.op, SumOverRows) for y in ancestors([logp]))
    (kappa, slope), ceiling = oracle.curve(family, 0.3), oracle.ceiling(family)
    expected = np.log(2 / (1 + 2 * kappa) ** 2 * slope * 2 * 0.3**0.5 * (1 + 1 / (2 * ceiling)))
    assert function([x], logp, "NUMBA")([np.log(0.3) / 2, 0]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
def test_every_backend_has_the_gradient(mode):
    x, logp = log_density()
    at, value = np.array([-0.4, 0.3]), function([x], logp, AS_BUILT)
    expected = [(value(at + step) - value(at - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    found = pm.compile([x], pytensor.grad(logp, x), mode=mode)
    np.testing.assert_allclose(found(at), expected, rtol=1e-6)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(found))(at), found(at))


@pytest.mark.parametrize(("mode", "kept"), [("NUMBA", 2), ("JAX", 0), ("C", 0)])
def test_only_numba_keeps_the_ops(mode, kept):
    x, logp = log_density("negative_binomial")
    graph = FunctionGraph(outputs=[logp, pytensor.grad(logp, x)])
    get_mode(mode).excluding("inplace", "fusion").optimizer.rewrite(graph)
    assert sum("OverRows" in str(node.op) for node in graph.apply_nodes) == kept


@pytest.mark.parametrize(("family", "mode"), [("bernoulli", AS_BUILT), ("poisson", "NUMBA")], ids=["a", "b"])
def test_second_derivatives(family, mode):
    x, logp = log_density(family)
    at, slope = np.array([-0.4, 0.3]), pytensor.grad(logp, x)
    gradient = function([x], slope, AS_BUILT)
    expected = [(gradient(at + step) - gradient(at - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    hessian = function([x], [pytensor.grad(slope[i], x) for i in range(2)], mode)
    np.testing.assert_allclose(hessian(at), expected, rtol=1e-5)


def test_each_element_of_a_vector_of_scales_has_a_compiled_sum():
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(50, 2)), np.arange(50) % 5
    with pm.Model() as model:
        effects = pm.HalfNormal("sd", shape=2) * pm.Normal("z", shape=(5, 2))
        eta = pm.Normal("b") * x[:, 0] + (effects[group] * x).sum(axis=1)
        pm.Bernoulli("y", logit_p=eta, observed=x[:, 1] > 0)
    new = predcp.replace_prior(model, "sd")
    logp = new.logp(new["sd"], jacobian=False)
    assert len({y.owner for y in ancestors([logp]) if y.owner and isinstance(y.owner.op, SumOverRows)}) == 2
    each = [predcp.Prior(predcp.GLM(column, "bernoulli", offset=0.8 * x[:, 0]), on="sd") for column in x.T]
    found = function([new.rvs_to_values[new[name]] for name in ("b", "sd")], logp, "NUMBA")(
        0.8, np.log([0.3, 2])
    )
    assert found == pytest.approx(each[0].logpdf(0.3) + each[1].logpdf(2), abs=1e-7)


def test_a_batch_of_points():
    x, logp = log_density()
    outputs, points = [logp, pytensor.grad(logp, x)], np.array([[-0.4, 0.3], [1.0, -2.0], [0.0, 0.0]])
    batched = function([batch := pt.dmatrix()], vectorize_graph(outputs, {x: batch}), AS_BUILT)(points)
    for found, expected in zip(
        batched, zip(*map(function([x], outputs, AS_BUILT), points), strict=True), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-10)
