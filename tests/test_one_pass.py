"""The rewrite that joins the products with X and with X²."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import get_mode
from pytensor.graph.fg import FunctionGraph

import predcp
from predcp._reference.one_pass import BothProducts, Squares

RNG = np.random.default_rng(0)
X = RNG.normal(size=(7, 10))


def joined(outputs, mode="NUMBA"):
    graph = FunctionGraph(outputs=outputs)
    get_mode(mode).excluding("inplace", "fusion").optimizer.rewrite(graph)
    assert not any(isinstance(node.op, Squares) for node in graph.apply_nodes)
    ours = [node for node in graph.apply_nodes if isinstance(node.op, BothProducts)]
    return sum(node.inputs[1] is not node.inputs[2] for node in ours)


@pytest.mark.parametrize("by_columns", [False, True])
def test_every_shape_and_layout_gives_numpy_s_products(by_columns):
    A, a, b = pt.dmatrix(), pt.dvector(), pt.dvector()
    products = pytensor.function([A, a, b], BothProducts(by_columns)(A, a, b), mode="NUMBA")
    for rows, columns in [(0, 3), (3, 0), (1, 1), *RNG.integers(1, 40, size=(30, 2))]:
        values, (first, second) = RNG.normal(size=(rows, 2 * columns)), RNG.normal(size=(columns, 2)).T
        for matrix in (values[:, ::2], values[:, ::2].copy(), np.asfortranarray(values[:, ::2])):
            expected = [matrix @ first, matrix**2 @ second]
            np.testing.assert_allclose(products(matrix, first, second), expected, atol=1e-12)
    with pytest.raises(ValueError, match="shapes"):
        products(X, np.ones(10), np.ones(9))


def test_only_independent_products_with_a_matrix_and_our_square_of_it_are_joined():
    a, b, nearly, squares = pt.dvector(), pt.dvector(), X.copy(), Squares()(X)
    nearly[-1, -1] += 1e-12
    assert joined([pt.dot(X, a), pt.dot(squares, b)]) == 1
    assert joined([pt.dot(X.T, a), pt.dot(squares.T, b)]) == 1
    assert joined([pt.dot(X, a), pt.dot(X**2, b)]) == 0
    assert joined([pt.dot(X, a), pt.dot(squares, b)], "JAX") == 0
    assert joined([pt.dot(nearly, a), pt.dot(squares, b)]) == 0
    assert joined([pt.dot(pytensor.shared(X), a), pt.dot(squares, b)]) == 0
    assert joined([pt.dot(X, pt.dot(squares, b)[np.arange(10) % 7])]) == 0


def test_a_horseshoe_reads_x_once_for_the_density_and_once_for_the_gradient():
    with pm.Model() as model:
        intercept = pm.Normal("intercept")
        beta = predcp.horseshoe("beta", X, "poisson", offset=intercept)
        pm.Poisson("y", pm.math.exp(intercept + X @ beta), observed=np.ones(7))
    logp = rewrite_pregrad(model.logp())
    assert joined([logp, *pytensor.grad(logp, model.value_vars)]) == 2
