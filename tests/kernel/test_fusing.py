"""A fused graph has the values and the derivatives of the graph that it replaces, on every backend."""

import cloudpickle
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import disconnected_grad
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from scipy import sparse

from predcp._backend.graphs import interpreted
from predcp._kernel import fused, times, updated
from predcp._kernel.kernel import Kernel
from tests.helpers import AS_BUILT, function

RNG = np.random.default_rng(0)
SHAPES = (), (12,), (3, 12)
SPARSE = sparse.random_array((20, 12), density=0.08, rng=0).toarray()
SPARSE[:, 4] = RNG.normal(size=20)
FORMULAS = {
    "arithmetic": lambda s, v, m: (s + v - m) * v * m / (2 + v**2) - 1 / (3 + s) + pt.sqr(-m),
    "powers": lambda s, v, m: pt.sqrt(abs(m)) + abs(v) ** s + 2.0**v + v**3,
    "exponentials": lambda s, v, m: pt.exp(v) + pt.expm1(m) + pt.log(abs(v)) * pt.log1p(s**2),
    "sigmoids": lambda s, v, m: pt.tanh(m) + pt.softplus(400 * v) + pt.sigmoid(9 * m) + pt.log1mexp(-abs(v)),
    "bounds": lambda s, v, m: pt.maximum(v, m) * pt.minimum(s, v) + pt.clip(m, -0.5, abs(v)),
    "a lower bound alone": lambda s, v, m: pt.clip(m, 0.1 * s, m),
    "choices": lambda s, v, m: pt.where((v > 0) & ~(m <= s) | pt.eq(v, v[0]), m, s) * pt.neq(v >= m, m < 0),
    "not a number": lambda s, v, m: pt.where(pt.isnan(pt.log(v)), s, v) + pt.ones_like(m),
    "rearranged": lambda s, v, m: pt.concatenate(
        [m.T[::-2].ravel(), [1.0], v[[3, 3, 0]], pt.stack([s, 2 * s])]
    ),
    "set": lambda s, v, m: pt.diagonal(pt.zeros((3, 3))[np.tril_indices(3)].set(v[:6]) + m[:, :3]),
    "sums": lambda s, v, m: m.sum(axis=0) * m.mean(axis=1)[:, None] + v.max() + m.max(axis=0) + m.sum(),
    "cumulative": lambda s, v, m: m.cumsum(axis=0) * m.cumsum(axis=1) + v.cumsum(),
    "products": lambda s, v, m: (m @ m.T).sum() * times(SPARSE, v) + SPARSE @ v + (m @ SPARSE.T)[1],
    "update": lambda s, v, m: (
        pt.mul(*updated(s, v, m[0] ** 2, m[1])) + pt.add(*updated(1e9 * v, 2, 1e-9, m[2]))
    ),
    "held": lambda s, v, m: disconnected_grad(v) * v,
    "integers": lambda s, v, m: (v > 0).sum() * m / v.shape[0] + (v > 0).astype("int64"),
    "in stages": lambda s, v, m: pt.gammaln(2 + pt.erf(v * s)) * v + m[:, pt.argmax(v), None],
}


def inputs():
    return [pt.tensor(shape=shape, dtype="float64") for shape in SHAPES]


def values(seed):
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.normal(size=shape[::-1]).T) for shape in SHAPES]  # The matrix is not contiguous.


def with_gradient(outputs, given):
    """The cotangents are constants, so that a compiler has little to do but call the kernels."""
    shapes = [y.shape for y in interpreted(given, outputs)(*values(0))]
    rng = np.random.default_rng(0)
    known = {y: pt.constant(rng.normal(size=shape)) for y, shape in zip(outputs, shapes, strict=True)}
    return [*outputs, *pytensor.grad(None, given, known_grads=known)]


def kernels(outputs):
    return sum(isinstance(node.op, Kernel) for node in toposort(outputs))


@pytest.mark.parametrize("name", FORMULAS)
def test_what_a_tape_can_hold_is_one_node(name):
    outputs = fused([FORMULAS[name](*(given := inputs()))], given)
    assert kernels(outputs) == (3 if name == "in stages" else 1)
    assert name == "in stages" or len(list(toposort(outputs))) == 1


@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
def test_values_and_gradients_are_pytensors_own(mode):
    given = inputs()
    outputs = [formula(*given) for formula in FORMULAS.values()]
    expected = function(given, with_gradient(outputs, given), AS_BUILT)
    found = function(given, with_gradient(fused(outputs, given), given), mode)
    for seed in range(20):
        for name, x, y in zip(
            [*FORMULAS, *"svm"], found(*values(seed)), expected(*values(seed)), strict=True
        ):
            np.testing.assert_allclose(x, y, rtol=1e-10, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("mode", ["NUMBA", "CVM"])
def test_second_derivatives(mode):
    (y,) = fused([pt.exp((s := pt.dscalar()) * s / 2)], [s])
    found = function([s], [y, slope := pytensor.grad(y, s), pytensor.grad(slope, s)], mode)(0.3)
    np.testing.assert_allclose(found, np.exp(0.045) * np.array([1, 0.3, 1.09]))


def test_a_batch():
    v, batch, x = pt.tensor(shape=(3,), dtype="float64"), pt.dmatrix(), RNG.normal(size=(5, 3))
    y = vectorize_graph(fused([v.sum() * v], [v])[0], {v: batch})
    np.testing.assert_allclose(function([batch], y)(x), x.sum(axis=1, keepdims=True) * x)


def test_an_unused_branch_does_not_spoil_the_gradient_and_a_new_shape_is_refused():
    v = pt.tensor(shape=(2,), dtype="float64")
    (y,) = fused([pt.where(v > 0, pt.sqrt(v), v).sum()], [v])
    compiled = pytensor.function([v], pytensor.grad(y, v), mode="NUMBA", trust_input=True)
    np.testing.assert_allclose(compiled(np.array([4.0, -1])), [0.25, 1])
    with pytest.raises(ValueError, match="changed its shape"):
        compiled(np.ones(3))


@pytest.mark.parametrize("length", [None, 5000])
def test_a_long_input_or_one_of_unknown_length_is_left_alone(length):
    v = pt.tensor(shape=(length,), dtype="float64")
    assert not kernels(outputs := fused([pt.exp(v).sum()], [v]))
    assert function([v], outputs[0])(np.zeros(5000)) == 5000


def test_a_deep_formula_can_be_pickled():
    y = s = pt.dscalar()
    for _ in range(1000):
        y = y + 1
    s, y = cloudpickle.loads(cloudpickle.dumps([s, *fused([y], [s])]))
    assert function([s], y, AS_BUILT)(0.5) == 1000.5
