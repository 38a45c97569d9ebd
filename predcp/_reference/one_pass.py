"""A rewrite that makes Numba read X once for both the likelihood's X·β and the prior's X²·λ².

These products are bound by memory, or by the cost of a call, so the second is then almost free. The same
goes for their gradients. Only the order of the sums changes, and other backends are left as they are.
"""

from itertools import permutations
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.mode import optdb
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot

_KERNEL_VERSION = 1
"""Part of the key under which PyTensor caches the compiled kernel. Raise it whenever the kernel changes."""


class BothProducts(Op):
    """A·a and A²·b, where A is squared elementwise. It enters a graph after its gradient has been taken."""

    __props__ = ()

    def make_node(self, A: Variable, a: Variable, b: Variable) -> Apply:
        return Apply(self, [A, a, b], [pt.dvector(shape=A.type.shape[:1]) for _ in range(2)])

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        return [shapes[0][:1]] * 2

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        A, a, b = inputs
        outputs[0][0], outputs[1][0] = A @ a, A**2 @ b


def _by_rows(A: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.empty(len(A)), np.empty(len(A))
    for i in range(len(A)):
        plain = squared = 0.0
        for j in range(len(a)):
            plain += A[i, j] * a[j]
            squared += A[i, j] ** 2 * b[j]
        first[i], second[i] = plain, squared
    return first, second


def _by_columns(At: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Four columns at a time, which spares writes."""
    first, second, whole = np.zeros(At.shape[1]), np.zeros(At.shape[1]), len(a) - len(a) % 4
    for start in range(0, whole, 4):
        for i in range(len(first)):
            plain = squared = 0.0
            for k in range(4):
                plain += At[start + k, i] * a[start + k]
                squared += At[start + k, i] ** 2 * b[start + k]
            first[i] += plain
            second[i] += squared
    for j in range(whole, len(a)):
        for i in range(len(first)):
            first[i] += At[j, i] * a[j]
            second[i] += At[j, i] ** 2 * b[j]
    return first, second


@register_funcify_default_op_cache_key(BothProducts)
def _kernel(op: BothProducts, **kwargs: Any) -> tuple[Any, int]:
    by_rows, by_columns = numba_njit(_by_rows), numba_njit(_by_columns)

    @numba_njit
    def both_products(A: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not A.shape[1] == len(a) == len(b):
            raise ValueError("A matrix and a vector have shapes that cannot be multiplied.")
        left, right = np.ascontiguousarray(a), np.ascontiguousarray(b)
        if A.flags.f_contiguous:
            return by_columns(np.ascontiguousarray(A.T), left, right)
        return by_rows(np.ascontiguousarray(A), left, right)

    return both_products, _KERNEL_VERSION


@graph_rewriter
def _join_products(graph: FunctionGraph) -> None:
    for plain, squared in permutations(filter(_is_matrix_times_vector, graph.toposort()), 2):
        if not {plain, squared} <= graph.apply_nodes:
            continue
        (A, a), (squares, b), old = plain.inputs, squared.inputs, plain.outputs + squared.outputs
        if _is_square(squares, A) and not set(old) & set(ancestors([a, b])):
            new = [x[:, None] for x in BothProducts()(A, a.squeeze(1), b.squeeze(1), return_list=True)]
            graph.replace_all(zip(old, new, strict=True), reason="predcp_one_pass")


def _is_matrix_times_vector(node: Apply) -> bool:
    if not isinstance(node.op, Dot):
        return False
    return node.inputs[1].type.shape[1] == 1 and all(x.type.dtype == "float64" for x in node.inputs)


def _is_square(squares: Variable, A: Variable) -> bool:
    if isinstance(squares, Constant) and isinstance(A, Constant):
        with np.errstate(over="ignore"):
            return squares.type.shape == A.type.shape and np.array_equal(squares.data, A.data**2)
    if squares.owner and A.owner and isinstance(A.owner.op, DimShuffle) and squares.owner.op == A.owner.op:
        return _is_square(squares.owner.inputs[0], A.owner.inputs[0])
    return squares.owner is not None and squares.owner.op == pt.sqr and squares.owner.inputs[0] is A


# Just before `specialize`, which then removes the reshaping that this leaves.
optdb.register("predcp_one_pass", _join_products, "numba", position=1.9, overwrite_existing=True)
