"""The one evaluator of graphs gives what PyTensor's compiled function gives, and compiles nothing."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import sparse, special, stats

from predcp._backend import graphs
from predcp._backend.graphs import evaluate, interpreted, known_shape, reader_of, substitute

X = np.random.default_rng(0).normal(size=(3, 3))


@pytest.fixture(autouse=True)
def nothing_compiled(monkeypatch):
    monkeypatch.setattr(pytensor, "function", None)


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (lambda x: pt.softplus(x) * pt.sigmoid(x) + 1, np.logaddexp(0, X) * special.expit(X) + 1),
        (lambda x: pt.linalg.cholesky(x @ x.T), np.linalg.cholesky(X @ X.T)),
        (lambda x: pt.logsumexp(1e3 * x, axis=0), special.logsumexp(1e3 * X, axis=0)),
        (lambda x: pt.log(pt.exp(1e4 * x).sum(axis=0)), special.logsumexp(1e4 * X, axis=0)),
        (lambda x: pm.logp(pm.Gamma.dist(2, 1), x), stats.gamma.logpdf(X, 2)),
        (lambda x: pm.logp(pm.Normal.dist(0, x), 0.0), np.full((3, 3), -np.inf)),
        (lambda x: pytensor.sparse.structured_dot(sparse.csr_matrix(X), x), X @ X),
        (lambda x: pytensor.scan(pt.add, x, pt.zeros(3), return_updates=False), X.cumsum(axis=0)),
        (lambda x: pmd.as_xtensor(x, dims=("a", "b")).sum("a").values, X.sum(axis=0)),
    ],
)
def test_a_graph_gives_its_formula(graph, expected):
    x = pt.dmatrix()
    np.testing.assert_allclose(interpreted([x], [graph(x)])(X)[0], expected, rtol=1e-12)


def test_a_result_follows_data_and_arguments_that_were_changed_in_place():
    x, data, value = pt.dvector(), pytensor.shared(np.ones(2)), np.ones(2)
    function = interpreted([x], [x + data, 2 * data])
    function(value)[1][:] = 0
    value += 1
    np.testing.assert_array_equal(function(value), [[3, 3], [2, 2]])
    data.set_value(np.full(2, 5.0))
    np.testing.assert_array_equal(function(value), [[7, 7], [10, 10]])


def test_draws_are_fresh_shared_between_outputs_and_repeatable():
    mu = pm.Normal.dist()
    x = pm.Normal.dist(mu, 1, size=1000)
    before = x.owner.inputs[0].get_value().bit_generator.state
    function = interpreted([mu], [x, -x])
    (first, negated), (second, _) = function(50.0), function(50.0)
    assert stats.kstest(first - 50, "norm").pvalue > 0.001
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15
    np.testing.assert_array_equal(negated, -first)
    function.seed(0)
    np.testing.assert_array_equal(function(50.0)[0], first)
    assert x.owner.inputs[0].get_value().bit_generator.state == before


def test_a_long_sum_needs_no_recursion_and_no_inference_of_shapes(monkeypatch):
    monkeypatch.setattr(graphs, "resolve_shapes", None)
    with pm.Model(coords={"group": range(4)}):
        u, index = pm.Normal("u", dims="group"), pm.Data("index", [0, 3, 3, 1, 2])
        total = sum([u[index]] * 1500, start=pt.constant(0.0))
    assert known_shape(total) == (5,)
    assert known_shape(pt.expand_dims(u, 1) + total) == (4, 5)
    assert reader_of(u)(total)
    assert not reader_of(total)(u)
    copy = substitute(total, {u: pt.constant(np.arange(4.0))}.get)
    np.testing.assert_array_equal(evaluate(copy), 1500 * np.array([0, 3, 3, 1, 2]))


@pytest.mark.parametrize(("lower", "upper"), [(0.5, None), (None, -0.5), (-0.5, 0.5)])
def test_censored_draws_keep_within_their_bounds(lower, upper):
    draws = evaluate(pm.Censored.dist(pm.Normal.dist(), lower, upper, size=200))
    assert lower is None or draws.min() == lower
    assert upper is None or draws.max() == upper
