"""Make Numba read X once for both the likelihood's X·β and the prior's X²·λ², by a rewrite.

These products are bound by memory, or by the cost of a call, so the second is then almost free. The same
goes for their gradients. Only the order of the sums changes, and only in a graph that holds our `Squares`.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.mode import optdb
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot

from predcp._storage import Stored

_MISMATCH = "A matrix and a vector have shapes that cannot be multiplied."
_KERNEL_VERSION = 2
"""Part of the key under which PyTensor caches the compiled kernel. Raise it whenever the kernel changes."""


class Squares(Stored, Op):
    """This op squares a fixed X elementwise. It marks where the rewrite may act, which then removes it."""

    __props__ = ()

    def make_node(self, X: Any) -> Apply:
        return Apply(self, [X := pt.as_tensor(X)], [X.type()])

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        return False

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = inputs[0] ** 2


class BothProducts(Stored, Op):
    """This op gives A·a and A²·b, with A squared elementwise. It enters a graph after the gradient does."""

    __props__ = ("by_columns",)
    by_columns = False

    def __init__(self, by_columns: bool) -> None:
        """It is fastest by columns if those are contiguous."""
        self.by_columns = by_columns

    def make_node(self, A: Variable, a: Variable, b: Variable) -> Apply:
        return Apply(self, [A, a, b], [pt.dvector(shape=A.type.shape[:1]) for _ in range(2)])

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        return [shapes[0][:1]] * 2

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        A, a, b = inputs
        outputs[0][0], outputs[1][0] = A @ a, A**2 @ b


def _by_rows(A: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not A.shape[1] == len(a) == len(b):
        raise ValueError(_MISMATCH)
    first, second = np.empty(len(A)), np.empty(len(A))
    for i in range(len(A)):
        plain = squared = 0.0
        for j in range(len(a)):
            plain += A[i, j] * a[j]
            squared += A[i, j] ** 2 * b[j]
        first[i], second[i] = plain, squared
    return first, second


def _by_columns(A: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return A·a and A²·b, taking four columns at a time to spare writes."""
    if not A.shape[1] == len(a) == len(b):
        raise ValueError(_MISMATCH)
    first, second, whole = np.zeros(len(A)), np.zeros(len(A)), len(a) - len(a) % 4
    for start in range(0, whole, 4):
        for i in range(len(A)):
            plain = squared = 0.0
            for k in range(4):
                plain += A[i, start + k] * a[start + k]
                squared += A[i, start + k] ** 2 * b[start + k]
            first[i] += plain
            second[i] += squared
    for j in range(whole, len(a)):
        for i in range(len(A)):
            first[i] += A[i, j] * a[j]
            second[i] += A[i, j] ** 2 * b[j]
    return first, second


@register_funcify_default_op_cache_key(BothProducts)
def _kernel(op: BothProducts, **kwargs: Any) -> tuple[Any, int]:
    return numba_njit(_by_columns if op.by_columns else _by_rows), _KERNEL_VERSION


@node_rewriter([Squares])
def _join_products(graph: FunctionGraph, node: Apply) -> dict[Variable, Variable]:
    X, squares, new = node.inputs[0].data, node.outputs[0], dict[Variable, Variable]()
    products = list(filter(_is_matrix_times_vector, graph.toposort()))
    tall = X.shape[0] > X.shape[1]
    X = np.asarray(X, order="F" if tall else "C")  # The inner loops then run along the longer side.
    for ours in products:
        matrix, b = ours.inputs
        transposed = isinstance(matrix.owner and matrix.owner.op, DimShuffle) and matrix.owner.op.is_transpose
        if (matrix.owner.inputs[0] if transposed else matrix) is not squares:
            continue
        A, taken = X.T if transposed else X, {*new, *ancestors([b])}
        partners = (
            x
            for x in products
            if isinstance(x.inputs[0], Constant)
            and np.array_equal(x.inputs[0].data, A)
            and x.outputs[0] not in taken
            and ours.outputs[0] not in ancestors(x.inputs[1:])
        )
        # Alone it still spares a copy of X, and the time to compile a second kind of product.
        theirs = next(partners, ours)
        both = BothProducts(tall != transposed)(pt.constant(A), theirs.inputs[1].squeeze(1), b.squeeze(1))
        new |= {x.outputs[0]: product[:, None] for x, product in zip((theirs, ours), both, strict=True)}
    return new


@node_rewriter([Squares])
def _square_now(graph: FunctionGraph, node: Apply) -> list[Variable]:
    return [pt.constant(node.inputs[0].data ** 2)]


def _is_matrix_times_vector(node: Apply) -> bool:
    if not isinstance(node.op, Dot):
        return False
    return node.inputs[1].type.shape[1] == 1 and all(x.type.dtype == "float64" for x in node.inputs)


# Just before `specialize`, which then removes the reshaping that the first leaves.
optdb.register(
    "predcp_one_pass", dfs_rewriter(_join_products), "numba", position=1.9, overwrite_existing=True
)
optdb.register(
    "predcp_squares",
    dfs_rewriter(_square_now),
    "fast_run",
    "fast_compile",
    position=1.91,
    overwrite_existing=True,
)
