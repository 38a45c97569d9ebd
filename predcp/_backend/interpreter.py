"""Run a graph through NumPy and SciPy, with nothing to compile.

PyTensor's own interpreter loops in Python over the elements of several common ops, and compiles inner graphs.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from copy import copy, deepcopy
from functools import partial, reduce
from operator import is_
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
from pymc.distributions.custom import CustomDistRV
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.basic import CategoricalRV, MultinomialRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type import TensorType
from scipy import special
from scipy.sparse import issparse

from predcp._backend.private_api import GLOBAL_RANDOM_STATE

type NodeFunction = Callable[..., Sequence[Any]]


def _along_rows(function: np.ufunc, *inputs: Any) -> np.ndarray:
    """Apply a ufunc in Fortran order, since NumPy is slow along a short last axis such as a mixture's."""
    return function(*inputs, order="F")


_BY_ARRAY: dict[type, Callable[..., Any]] = {
    ps.Add: lambda *x: reduce(partial(_along_rows, np.add), x),
    ps.Mul: lambda *x: reduce(partial(_along_rows, np.multiply), x),
    ps.Cast: lambda x: x,
    ps.Identity: lambda x: x,
    ps.Second: lambda x, y: np.full(np.broadcast_shapes(np.shape(x), np.shape(y)), y, order="F"),
    # PyMC writes a lower bound alone as clip(x, low, x), so here the lower bound must win.
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    ps.Reciprocal: np.reciprocal,
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


def _categorical(rng: np.random.Generator, p: np.ndarray, size: Any) -> np.ndarray:
    levels = rng.uniform(size=p.shape[:-1] if size is None else size)
    return np.sum(p.cumsum(axis=-1)[..., :-1] < levels[..., None], axis=-1)


_DRAWS: dict[type, Callable[..., Any]] = {
    CategoricalRV: _categorical,
    MultinomialRV: lambda rng, n, p, size: rng.multinomial(n, p, size),
}


class Program:
    """A program runs the nodes of some graphs in order. A node runs again only when an input is a new object.

    By default it computes in float64 throughout, and a failed check of a parameter gives NaN, so that −∞
    means a value outside the support. With `as_compiled` it keeps each node's dtype and gives −∞, as
    `pm.compile` does. `gradients` are further outputs, in which 0 · ∞ is 0.
    """

    def __init__(
        self, outputs: Sequence[Variable], gradients: Sequence[Variable] = (), *, as_compiled: bool = False
    ) -> None:
        self._outputs = [*outputs, *gradients]
        functions = {node: _function(node, as_compiled) for node in toposort(outputs)}
        for node in toposort(gradients):
            if node not in functions:
                functions[node] = _absorbing_zeros(node, _function(node, as_compiled))
        self._steps = list(functions.items())
        leaves = list(graph_inputs(self._outputs))
        self._known = {x: x.data for x in leaves if isinstance(x, Constant)}
        self.inputs = [x for x in leaves if x not in self._known]
        self._last: dict[Apply, list[Any]] = {}

    def __call__(self, values: Mapping[Variable, Any], seed: Sequence[int] = (0,)) -> list[Any]:
        """Return the outputs, given a value for each input. A generator without one is made from `seed`."""
        known = self._known
        for i, x in enumerate(self.inputs):
            fresh = isinstance(x.type, RandomType) and x not in values
            known[x] = np.random.default_rng([*seed, i]) if fresh else values[x]
        for node, function in self._steps:
            inputs = [known[x] for x in node.inputs]
            if node not in self._last or not all(map(is_, inputs, self._last[node])):
                known.update(zip(node.outputs, function(*inputs), strict=True))
                self._last[node] = inputs
        return [known[x] for x in self._outputs]


def _function(node: Apply, as_compiled: bool) -> NodeFunction:
    """Return the function from the values of a node's inputs to those of its outputs."""
    op, output = node.op, node.outputs[0]
    if isinstance(op, CheckParameterValue) and (op.can_be_replaced_by_ninf or not as_compiled):
        invalid = -np.inf if as_compiled else np.nan
        return lambda x, *checks: [x if all(checks) else np.full(np.shape(x), invalid)]
    if type(op) in _DRAWS:
        return partial(_drawn, node)
    if isinstance(op, CAReduce) and not node.inputs[0].ndim:  # PyMC's CAR sums a scalar along an axis.
        return lambda x: [np.asarray(x)]
    if isinstance(op, OpFromGraph):
        symbols = [x.type() for x in node.inputs]
        inner = Program(op.fgraph.bind(symbols), as_compiled=as_compiled)
        return lambda *inputs: inner(dict(zip(symbols, inputs, strict=True)))
    is_real = isinstance(op, Elemwise) and not any(x.dtype.startswith("complex") for x in node.inputs)
    if is_real and (function := _by_array(op.scalar_op, len(node.inputs))):
        dtype = np.dtype(np.float64 if output.dtype.startswith("float") and not as_compiled else output.dtype)
        if dtype.kind == "b" or isinstance(op.scalar_op, ps.Switch | ps.Cast):
            return lambda *inputs: [np.asarray(function(*inputs), dtype)]
        return lambda *inputs: [np.asarray(function(*(np.asarray(x, dtype) for x in inputs)), dtype)]
    return _with_global_state_seeded(_performed(node)) if isinstance(op, CustomDistRV) else _performed(node)


def _performed(node: Apply) -> NodeFunction:
    """Return the op's own Python implementation."""
    has_graph = isinstance(getattr(node.op, "core_op", node.op), HasInnerGraph)
    node = node.clone()  # An op leaves Python functions on its node, and one with an inner graph on itself.
    node.op = copy(node.op) if has_graph else node.op
    without_c: Any = partial(pytensor.config.change_flags, cxx="") if has_graph else nullcontext
    cells: dict[Variable, list[Any]] = {x: [None] for x in (*node.inputs, *node.outputs)}
    with without_c():
        thunk = node.op.make_thunk(node, cells, {x: [x not in node.outputs] for x in cells}, [], impl="py")
    writable = isinstance(node.op, RandomVariable) or None  # SciPy will not draw from a view of a constant.

    def run(*inputs: Any) -> list[Any]:
        for x, value in zip(node.inputs, inputs, strict=True):
            is_dense = isinstance(x.type, TensorType) and not issparse(value)
            cells[x][0] = np.array(value, x.dtype, copy=writable) if is_dense else value
        for x in node.outputs:
            cells[x][0] = None  # Or the op may write over its last result.
        with without_c():
            thunk()
        return [cells[x][0] for x in node.outputs]

    return run


def _absorbing_zeros(node: Apply, function: NodeFunction) -> NodeFunction:
    """Make 0 · ∞ zero, so that a branch that a switch drops adds nothing to a gradient even if infinite."""
    if not isinstance(getattr(node.op, "scalar_op", None), ps.Mul | ps.TrueDiv):
        return function

    def run(*inputs: Any) -> list[Any]:
        (result,), factors = function(*inputs), inputs if node.op.scalar_op == ps.mul else inputs[:1]
        if np.isnan(result).any():
            result = np.where(reduce(np.logical_or, [x == 0 for x in factors]), 0.0, result)
        return [result]

    return run


def _drawn(node: Apply, rng: np.random.Generator, size: Any, *parameters: Any) -> list[Any]:
    draws = _DRAWS[type(node.op)](rng := deepcopy(rng), *parameters, None if size is None else tuple(size))
    return [rng, np.asarray(draws, node.outputs[1].dtype)]


def _with_global_state_seeded(draw: NodeFunction) -> NodeFunction:
    """Seed NumPy's global state too, since a user's `random` may ignore the generator that it is given."""

    def run(rng: np.random.Generator, *inputs: Any) -> Sequence[Any]:
        state = GLOBAL_RANDOM_STATE.get_state()
        GLOBAL_RANDOM_STATE.seed(deepcopy(rng).integers(2**32, size=4))
        try:
            return draw(rng, *inputs)
        finally:
            GLOBAL_RANDOM_STATE.set_state(state)

    return run


def _by_array(op: Any, count: int) -> Callable[..., Any] | None:
    """Return a function that applies a scalar op to whole arrays, or None if there is none."""
    if type(op) in _BY_ARRAY:
        return _BY_ARRAY[type(op)]
    name, inputs, outputs = getattr(op, "nfunc_spec", None) or ("", 0, 0)
    if (inputs, outputs) != (count, 1):
        return None
    found = getattr(special if name.startswith("scipy.special.") else np, name.rpartition(".")[2], None)
    return partial(_along_rows, found) if isinstance(found, np.ufunc) else found
