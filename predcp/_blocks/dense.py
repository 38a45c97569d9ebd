"""Read effects with a covariance matrix: `MvNormal`, and a Cholesky factor times independent effects."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from predcp._backend import Array, ops
from predcp._backend.graphs import evaluate, is_fixed, parents
from predcp._backend.ops import Refusal, dist_params, folded, is_elemwise, is_zero, known, shape_of
from predcp._blocks.base import ONE, ZERO, Basis, Effects, effects_of
from predcp._blocks.heavy_tailed import sd_over_scale
from predcp._blocks.pairwise import Pairwise


@dataclass(frozen=True, eq=False)
class Dense(Pairwise):
    """Only the entries that the rows read are taken from the matrix's graph."""

    covariance: TensorVariable
    spreads: ClassVar = {"covariance": 0.5}

    def covariances(self, series: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> Array:
        batch = np.unravel_index(series, (1, *self.shape[:-1]))
        entries = picked(self.covariance, (*batch, earlier, later))
        refuse_roots([entries])
        return known(entries * np.ones(len(series)))

    def basis(self, scale: TensorVariable) -> Basis | None:
        """Only normal effects have one, and only if several groups share a random covariance."""
        k = self.shape[-1]
        is_shared = k < self.size and np.prod(shape_of(self.covariance)) == k * k
        if scale is ONE and is_shared and not is_fixed(self.covariance):
            return Basis(ONE, self.shape, covariance=self.covariance)
        return None


class Root(MeasurableOp, Op):
    """This lower Cholesky factor stands in a proof, and is never computed, since it has lost its jitter."""

    def __init__(self, remark: str) -> None:
        self.remark = remark

    def make_node(self, matrix: TensorVariable) -> Apply:
        return Apply(self, [matrix], [pt.tensor(shape=shape_of(matrix), dtype="float64")])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        raise NotImplementedError


def refuse_roots(graphs: list[TensorVariable]) -> None:
    if any(isinstance(x.owner.op, Root) for x in parents(graphs)):
        raise Refusal("it enters a Cholesky factor that does more than multiply independent effects")


def gram(x: TensorVariable, transposed: bool = False) -> TensorVariable | None:
    """Return x @ x.T, or x.T @ x, if x is a multiple of a Cholesky factor."""
    op = ops.core_op(x := _unwrapped(x))
    if isinstance(op, Root) or ops.is_cholesky(x):
        return x.owner.inputs[0] if getattr(op, "lower", True) != transposed else None
    if isinstance(op, DimShuffle) and op.input_ndim >= 2:
        last = op.input_ndim - 1
        if (order := tuple(op.new_order[-2:])) in ((last - 1, last), (last, last - 1)):
            found = gram(x.owner.inputs[0], transposed != (order[0] == last))
            return None if found is None else op(found)
    if is_elemwise(x, ps.Mul):
        factor, *others = sorted(x.owner.inputs, key=lambda y: -np.prod(shape_of(y)))
        if all(np.prod(shape_of(y)) == 1 for y in others) and (found := gram(factor, transposed)) is not None:
            return pt.mul(found, *map(pt.sqr, others))
    return None


def _unwrapped(x: TensorVariable) -> TensorVariable:
    while isinstance(ops.core_op(x), ViewOp | SpecifyShape | Alloc) or is_elemwise(x, ps.Identity):
        if shape_of(x.owner.inputs[0]) != shape_of(x):
            break
        x = x.owner.inputs[0]
    return x


def picked(x: TensorVariable, index: tuple[np.ndarray, ...]) -> TensorVariable:
    """Return x[index], with broadcasting, as a graph that computes little else.

    What cancels is left out: k(x, x) seldom depends on the length scale.
    """
    x, shape = _unwrapped(x), shape_of(x)
    if np.prod(shape) == 1:
        return folded(x.reshape(()))
    index = tuple(i * (n > 1) for i, n in zip(index[len(index) - x.ndim :], shape, strict=True))
    if is_fixed(x):
        return pt.constant(evaluate(x)[index])
    op, inputs = x.owner.op, x.owner.inputs
    if _is_squared_distance(x) and np.array_equal(index[0], index[1]):
        return ZERO
    if is_elemwise(x):
        inputs = [picked(y, index) for y in inputs]
        vanishes = any(is_zero(inputs[i]) for i in ops.multiplied_inputs(x.owner))
        return ZERO if vanishes else folded(op(*inputs))
    if isinstance(op, Alloc):
        return picked(inputs[0], index)
    if isinstance(op, DimShuffle):
        at = dict(zip(op.new_order, index, strict=True))
        return picked(inputs[0], tuple(at.get(axis, 0 * index[0]) for axis in range(op.input_ndim)))
    if isinstance(op, AdvancedSubtensor) and x.ndim == inputs[0].ndim == 1 and is_fixed(inputs[1]):
        return picked(inputs[0], (np.arange(shape_of(inputs[0])[0])[evaluate(inputs[1])][index],))
    if (
        ops.is_matrix_product(x.owner)
        and x.ndim == 2
        and shape[1] == 1
        and isinstance(inputs[0], TensorConstant)
    ):
        return (pt.constant(inputs[0].data[index[0]]) * inputs[1].T).sum(axis=1)
    if isinstance(op, Sum) and op.axis == (x.ndim,) and (count := shape_of(inputs[0])[-1]) <= 8:
        return folded(pt.add(ZERO, *(picked(inputs[0], (*index, 0 * index[0] + k)) for k in range(count))))
    if (left := times_its_transpose(x)) is not None and (found := gram(left)) is not None:
        return picked(found, index)
    return x[index]


def times_its_transpose(x: TensorVariable) -> TensorVariable | None:
    """Return M, if x is M @ M.T."""
    if x.owner is None or not ops.is_matrix_product(x.owner):
        return None
    left, right = map(_unwrapped, x.owner.inputs)
    swap = (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)
    for one, other in (left, right), (right, left):
        is_swap = isinstance(op := ops.core_op(one), DimShuffle) and tuple(op.new_order) == swap
        if is_swap and _unwrapped(one.owner.inputs[0]) is other:
            return left
    return None


def _is_squared_distance(x: TensorVariable) -> bool:
    """Recognise `pm.gp`'s −2 X @ X.T + (s[:, None] + s), where s holds the sums of squares of the rows."""

    def inputs(y: TensorVariable, kind: type, count: int) -> list[TensorVariable]:
        found = y.owner.inputs if is_elemwise(y, kind) or isinstance(ops.core_op(y), kind) else []
        return found if len(found) == count else [ZERO] * count

    product, squares = inputs(x, ps.Add, 2)
    (factor, dot), (column, row) = inputs(product, ps.Mul, 2), inputs(squares, ps.Add, 2)
    if x.ndim != 2 or (X := times_its_transpose(dot)) is None:
        return False
    sums = [inputs(y, Reshape, 2)[0] for y in (column, row)]
    return all(
        inputs(inputs(y, Sum, 1)[0], ps.Sqr, 1)[0] is X and y.owner.op.axis == (1,) for y in sums
    ) and is_zero(factor + 2)


@effects_of.register(pm.MvNormal.rv_type)
def _normal(op: Any, x: TensorVariable) -> Effects:
    mean, covariance = dist_params(x)
    return Effects(mean, ONE, Dense(shape_of(x), covariance))


@effects_of.register(pm.MvStudentT.rv_type)
def _student_t(op: Any, x: TensorVariable) -> Effects:
    nu, mean, covariance = dist_params(x)
    factor, remark = sd_over_scale(nu, x)
    return Effects(mean, factor[..., None], Dense(shape_of(x), covariance, remark=remark))
