"""Define the ops of a sum over rows and of its gradient.

Numba runs the kernel. For other backends, for batches and for second derivatives, each op turns back into
the graph of the shape's formula.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, disconnected_type, grad
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from predcp._backend import Array, private_api
from predcp._backend.graphs import interpreted
from predcp._curves.compiled import library
from predcp._curves.direct_sum import ceiling_over_rows, sum_over_rows
from predcp._likelihood.row_kl import Ceiling, RowKL
from predcp._storage import Stored

_PARTS = 5
"""The inputs are log τ, and the rows' weight, log size, location and v."""


def summed(shape: RowKL, log_tau: Array, *rows: Array) -> list[Variable]:
    """Return log κ, the log elasticity and the log ceiling, which means nothing if there is none."""
    log_tau, weight, *others = (pt.as_tensor(x).astype("float64") for x in (log_tau, *rows))
    if weight.ndim == 0 or weight.broadcastable[0]:
        weight = pt.atleast_1d(weight * pt.ones_like(sum(others)))
    return SumOverRows(shape)(log_tau, weight, *others)[:3]


class _OverRows(Stored, Op):
    shape: RowKL

    def formula(self, *inputs: Array) -> list[Array]:
        """Return the outputs, from the shape's formula."""
        raise NotImplementedError

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and str(other) == str(self)

    def __hash__(self) -> int:
        return hash(str(self))


class SumOverRows(_OverRows):
    """Its last output is what the kernel has left for the gradient. No other backend needs it."""

    def __init__(self, shape: RowKL) -> None:
        self.shape = shape

    def __str__(self) -> str:
        return f"SumOverRows{{{type(self.shape).__name__}}}"

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [pt.dscalar(), pt.dscalar(), pt.dscalar(), pt.dvector()])

    def formula(self, *inputs: Array) -> list[Array]:
        log_tau, *rows = inputs
        bounded = isinstance(self.shape.asymptote, Ceiling)
        log_ceiling = ceiling_over_rows(self.shape, rows) if bounded else 0.0
        return [*sum_over_rows(self.shape, rows, log_tau), log_ceiling, np.zeros(0)]

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        with np.errstate(all="ignore"):
            for output, value in zip(outputs, self.formula(*inputs), strict=True):
                output[0] = np.asarray(value, dtype=float)

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        """Refuse to be folded, since the state would be empty."""
        return False

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True, True, False]] * _PARTS

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        wanted = tuple(k for k, x in enumerate(inputs) if not isinstance(x, Constant))
        found = GradientOverRows(self.shape, wanted)(
            *inputs, outputs[3], *_or_zero(cotangents[:3], outputs), return_list=True
        )
        return [found[wanted.index(k)] if k in wanted else x.zeros_like() for k, x in enumerate(inputs)]


class GradientOverRows(_OverRows):
    """It maps the inputs of a sum, its state and three cotangents to the gradient in the `wanted` inputs."""

    def __init__(self, shape: RowKL, wanted: tuple[int, ...]) -> None:
        self.shape, self.wanted = shape, wanted

    def __str__(self) -> str:
        return f"GradientOverRows{{{type(self.shape).__name__}, {self.wanted}}}"

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [inputs[k].type() for k in self.wanted])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[k] for k in self.wanted]

    def formula(self, *inputs: Array) -> list[Array]:
        def outputs(*parts: Variable) -> list[Array]:
            return SumOverRows(self.shape).formula(*parts)[:3]

        return _pulled_back(outputs, inputs[:_PARTS], inputs[_PARTS + 1 :], self.wanted)

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        with np.errstate(all="ignore"):
            values = _interpreter(self, tuple(x.type for x in node.inputs))(*inputs)
        for output, value in zip(outputs, values, strict=True):
            output[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k != _PARTS] * len(self.wanted) for k in range(len(node.inputs))]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        found = _pulled_back(self.formula, inputs, _or_zero(cotangents, outputs), range(len(inputs)))
        return [disconnected_type() if k == _PARTS else x for k, x in enumerate(found)]


def _or_zero(cotangents: Sequence[Variable], outputs: Sequence[Variable]) -> list[Variable]:
    return [
        pt.zeros(x.shape if x.ndim else (), "float64") if isinstance(g.type, DisconnectedType) else g
        for g, x in zip(cotangents, outputs, strict=False)
    ]


def _pulled_back(
    function: Callable[..., list[Array]], inputs: Sequence[Any], cotangents: Sequence[Any], wanted: Any
) -> list[Variable]:
    """Return Σ cotangent · ∂output/∂input, with the inputs taken not to depend on each other."""
    free, given = [x.type() for x in inputs], [g.type() for g in cotangents]
    total = sum(pt.sum(g * y) for g, y in zip(given, function(*free), strict=True))
    slopes = grad(total, [free[k] for k in wanted], disconnected_inputs="ignore")
    return graph_replace(
        slopes, dict(zip([*free, *given], [*inputs, *cotangents], strict=True)), strict=False
    )


@cache
def _interpreter(op: GradientOverRows, types: tuple[Any, ...]) -> Any:
    inputs = [kind() for kind in types]
    return interpreted(inputs, op.formula(*inputs))


def _as_formula(op: _OverRows, node: Apply, inputs: Sequence[Variable]) -> list[Variable]:
    found = (pt.as_tensor(x).astype("float64") for x in op.formula(*inputs))
    return [old.type.filter_variable(x) for old, x in zip(node.outputs, found, strict=True)]


@node_rewriter([_OverRows])
def _to_formula(fgraph: Any, node: Apply) -> list[Variable]:
    return _as_formula(node.op, node, node.inputs)


@private_api.vectorize_node.register(_OverRows)
def _batched(op: _OverRows, node: Apply, *batches: Variable) -> list[Variable]:
    if all(new.ndim == old.ndim for new, old in zip(batches, node.inputs, strict=True)):
        return op.make_node(*batches).outputs
    free = [x.type() for x in node.inputs]
    return vectorize_graph(_as_formula(op, node, free), dict(zip(free, batches, strict=True)))


# Two entries, because the others exclude whatever is for C.
for _name, _tags in [("c", ("fast_run", "cxx_only")), ("others", ("jax", "pytorch", "mlx"))]:
    optdb.register(
        f"predcp_formula_{_name}", dfs_rewriter(_to_formula), *_tags, position=0.1, overwrite_existing=True
    )


@register_funcify_and_cache_key(SumOverRows)
def _forward(op: SumOverRows, **kwargs: Any) -> tuple[Any, str]:
    return library.forward(type(op.shape)), f"predcp_{type(op.shape).__name__}_{library.version()}"


@register_funcify_and_cache_key(GradientOverRows)
def _backward(op: GradientOverRows, **kwargs: Any) -> tuple[Any, str]:
    return library.backward(op.wanted), f"predcp_{''.join(map(str, op.wanted))}_{library.version()}"
