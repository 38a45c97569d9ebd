"""Record PyTensor's ops on a tape."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.gradient import DisconnectedGrad, ZeroGrad
from pytensor.graph.basic import Apply
from pytensor.tensor.basic import ExtractDiag
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot, Max, Sum
from scipy import sparse

from predcp._backend.ops import core_op, rearranged_inputs
from predcp._backend.sparse_maps import positions
from predcp._kernel.formula import NormalUpdate, Product
from predcp._kernel.machine import Operation
from predcp._kernel.tape import Operand, Slots, Tape

_MOST_PRODUCTS = 10_000
"""A larger product of two random matrices is left to BLAS."""

_DIRECT = {
    ps.Add: Operation.ADD,
    ps.Sub: Operation.SUBTRACT,
    ps.Mul: Operation.MULTIPLY,
    ps.TrueDiv: Operation.DIVIDE,
    ps.Pow: Operation.POWER,
    ps.Maximum: Operation.MAXIMUM,
    ps.LT: Operation.LESS,
    ps.EQ: Operation.EQUAL,
    ps.Sqrt: Operation.SQRT,
    ps.Exp: Operation.EXP,
    ps.Expm1: Operation.EXPM1,
    ps.Log: Operation.LOG,
    ps.Log1p: Operation.LOG1P,
    ps.Tanh: Operation.TANH,
    ps.Softplus: Operation.SOFTPLUS,
}


class Recorder:
    """This records nodes on one tape. A truth value is 0 or 1, and every number has double precision."""

    def __init__(self, tape: Tape) -> None:
        self.tape, self.apply = tape, tape.apply

    def rule(self, node: Apply, shapes: list[Any]) -> Callable[..., Any] | None:
        """Return what records the node, if anything does. The shape of a constant input is given as None."""
        op, random = node.op, {i for i, shape in enumerate(shapes) if shape is not None}
        if isinstance(op, Elemwise):
            return self._elementwise(node)
        if isinstance(op, DisconnectedGrad | ZeroGrad):
            return lambda x: self.apply(Operation.HOLD, x)
        if random <= set(moved := range(1) if isinstance(op, ExtractDiag) else rearranged_inputs(node)):
            return lambda *inputs: self._rearranged(node, moved, inputs)
        if isinstance(op, Sum | Max):
            axes = tuple(range(node.inputs[0].ndim) if op.axis is None else op.axis)
            return lambda x: self._sum(x, axes) if isinstance(op, Sum) else self._largest(x, axes)
        if isinstance(op, CumOp) and op.mode == "add":
            return lambda x: self.tape.cumulative_sums(x, op.axis)
        if isinstance(op, NormalUpdate):
            return self.tape.update
        if isinstance(op, Product):
            return lambda x: self.tape.product(op.matrix, x.numbers)
        if (
            isinstance(core_op(node.outputs[0]), Dot)
            and node.outputs[0].ndim == 2
            and (len(random) == 1 or np.prod([*shapes[0], shapes[1][1]]) <= _MOST_PRODUCTS)
        ):
            return self._dot
        return None

    def _elementwise(self, node: Apply) -> Callable[..., Any] | None:
        kind, apply = type(node.op.scalar_op), self.apply
        are_truths = all(x.dtype == "bool" for x in node.inputs)

        def negative(x: Operand) -> Slots:
            return apply(Operation.MULTIPLY, x, -1.0)

        def false(x: Operand) -> Slots:
            return apply(Operation.EQUAL, x, 0.0)

        def minimum(x: Operand, y: Operand) -> Slots:
            return negative(apply(Operation.MAXIMUM, negative(x), negative(y)))

        def at_most(x: Operand, y: Operand) -> Slots:
            return apply(Operation.ADD, apply(Operation.LESS, x, y), apply(Operation.EQUAL, x, y))

        def where(test: Operand, x: Operand, y: Operand) -> Slots:
            return apply(Operation.ADD, apply(Operation.IF, x, test), apply(Operation.IF, y, false(test)))

        def log1mexp(x: Operand) -> Slots:
            far = apply(Operation.LOG1P, negative(apply(Operation.EXP, x)))
            near = apply(Operation.LOG, negative(apply(Operation.EXPM1, x)))
            return where(apply(Operation.LESS, x, -np.log(2)), far, near)

        composed: dict[type, Callable[..., Any]] = {
            ps.Identity: lambda x: x,
            ps.Second: lambda like, x: apply(Operation.ADD, x, np.zeros(like.shape)),
            ps.Neg: negative,
            ps.Sqr: lambda x: apply(Operation.MULTIPLY, x, x),
            ps.Reciprocal: lambda x: apply(Operation.DIVIDE, 1.0, x),
            ps.Abs: lambda x: apply(Operation.MAXIMUM, x, negative(x)),
            ps.Sigmoid: lambda x: apply(Operation.EXP, negative(apply(Operation.SOFTPLUS, negative(x)))),
            ps.Log1mexp: log1mexp,
            ps.Minimum: minimum,
            ps.Clip: lambda x, low, high: where(apply(Operation.LESS, x, low), low, minimum(x, high)),
            ps.Switch: where,
            ps.GT: lambda x, y: apply(Operation.LESS, y, x),
            ps.LE: at_most,
            ps.GE: lambda x, y: at_most(y, x),
            ps.NEQ: lambda x, y: false(apply(Operation.EQUAL, x, y)),
            ps.IsNan: lambda x: false(apply(Operation.EQUAL, x, x)),
        }
        if are_truths:
            composed |= {
                ps.AND: minimum,
                ps.OR: lambda x, y: apply(Operation.MAXIMUM, x, y),
                ps.Invert: false,
            }
        if are_truths or node.outputs[0].dtype.startswith("float"):
            composed[ps.Cast] = composed[ps.Identity]
        if kind in (ps.Add, ps.Mul) and not are_truths:
            return lambda *terms: self._combined(_DIRECT[kind], terms)
        if kind in _DIRECT and not are_truths:
            return partial(apply, _DIRECT[kind])
        return composed.get(kind)

    def _combined(self, operation: Operation, terms: tuple[Any, ...]) -> Slots:
        """Add or multiply the terms, with no work for a 0 or a 1 that changes nothing."""
        idle = float(operation is Operation.MULTIPLY)
        needed = (x for x in terms if isinstance(x, Slots) or (x != idle).any())
        result = reduce(partial(self.apply, operation), needed)
        return Slots(np.broadcast_to(result.numbers, np.broadcast_shapes(*(x.shape for x in terms))))

    def _rearranged(self, node: Apply, moved: range, inputs: tuple[Any, ...]) -> Slots:
        """Run the op on the slots' numbers, which costs the tape nothing."""
        numbers = [self.tape.slots(x).numbers if i in moved else x for i, x in enumerate(inputs)]
        return Slots(np.array(performed(_in_double_precision(node), numbers)[0], int))

    def _sum(self, x: Slots, axes: tuple[int, ...]) -> Slots:
        kept = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        if np.prod(kept) == x.numbers.size:
            return Slots(x.numbers.squeeze(axes))
        if np.prod(kept) == 1:
            return Slots(self.tape.total(x).numbers.reshape(kept).squeeze(axes))
        rows = np.broadcast_to(positions(kept), x.shape)
        return Slots(self.tape.sums(kept, rows, x.numbers).numbers.squeeze(axes))

    def _largest(self, x: Slots, axes: tuple[int, ...]) -> Slots:
        """Compare the two halves until one element is left."""
        left = np.moveaxis(x.numbers, axes, range(len(axes)))
        left = left.reshape(-1, *left.shape[len(axes) :])
        while len(left) > 1:
            half = (len(left) + 1) // 2
            left = self.apply(Operation.MAXIMUM, Slots(left[:half]), Slots(left[-half:])).numbers
        return Slots(left[0, ...])

    def _dot(self, left: Any, right: Any) -> Slots:
        if isinstance(left, Slots) and isinstance(right, Slots):
            return self._sum(self.apply(Operation.MULTIPLY, Slots(left.numbers[..., None]), right), (1,))
        if isinstance(left, Slots):
            return Slots(self._dot(right.T, Slots(left.numbers.T)).numbers.T)
        columns = [self.tape.product(sparse.csr_array(left), x).numbers for x in right.numbers.T]
        return Slots(np.transpose(columns))


def performed(node: Apply, inputs: list[Any]) -> list[np.ndarray]:
    """Return the outputs of a node, for these values of its inputs."""
    outputs: list[list[Any]] = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        node.op.perform(node, inputs, outputs)
    return [x for (x,) in outputs]


def _in_double_precision(node: Apply) -> Apply:
    """Some ops cast to their output's type, which must then hold any slot's number."""
    if node.outputs[0].dtype == "float64":
        return node
    return Apply(node.op, node.inputs, [node.outputs[0].type.clone(dtype="float64")()])
