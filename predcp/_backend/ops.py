"""State what is known about PyTensor's ops. Whatever is not listed here is never assumed to be linear."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc import Continuous
from pymc.distributions.distribution import support_point
from pymc.distributions.multivariate import ZeroSumNormalRV
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import walk
from pytensor.sparse.math import StructuredDot
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.linalg import Cholesky, MatrixInverse
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor

from predcp._backend.graphs import (
    evaluate,
    freeze,
    is_fixed,
    is_random_variable,
    known_shape,
    parents,
    substitute,
)
from predcp._backend.private_api import printed_name

_SELECT = (
    *(ViewOp, DimShuffle, Reshape, SpecifyShape, Alloc, Repeat),
    *(Subtensor, AdvancedSubtensor, ScalarFromTensor, TensorFromScalar),
)
_EXPONENTS = {ps.Sqrt: 0.5, ps.Sqr: 2.0, ps.Reciprocal: -1.0, ps.Abs: 1.0, ps.Sign: 0.0}
_ANALYTIC = ps.Exp, ps.Log, ps.Log1p, ps.Pow, ps.Sqr, ps.Sqrt, ps.Reciprocal, ps.Sigmoid, ps.Softplus


class Refusal(Exception):
    """This says why a variable cannot be proved to scale a Gaussian block, in words that follow "because"."""


def is_elemwise(variable: Variable, *kinds: type) -> bool:
    """Return whether the variable comes from an elementwise op: of one of these kinds, if any are given."""
    op = variable.owner.op if variable.owner else None
    return isinstance(op, Elemwise) and isinstance(op.scalar_op, kinds or object)


def rearranged_inputs(node: Apply) -> range:
    """Return the positions of the inputs whose elements this node only selects, repeats or rearranges."""
    op, output = node.op, node.outputs[0]
    if isinstance(op, _SELECT) or is_elemwise(output, ps.Identity):
        return range(1)
    if is_elemwise(output, ps.Cast) and output.dtype in ("float32", "float64"):
        return range(1)
    if isinstance(op, Join | MakeVector):
        return range(len(node.inputs))
    if isinstance(op, IncSubtensor | AdvancedIncSubtensor) and op.set_instead_of_inc:
        return range(2)
    return range(1, 3) if is_elemwise(output, ps.Switch) else range(0)


def summed_inputs(node: Apply) -> range:
    """Return the positions of the inputs in which, taken together, this node is linear."""
    if is_elemwise(node.outputs[0], ps.Add, ps.Sub, ps.Neg):
        return range(len(node.inputs))
    if isinstance(node.op, Sum) or (isinstance(node.op, CumOp) and node.op.mode == "add"):
        return range(1)
    return rearranged_inputs(node)


def multiplied_inputs(node: Apply) -> range:
    """Return the positions of the inputs in each of which, taken alone, this node is linear."""
    if is_elemwise(node.outputs[0], ps.Mul) or is_matrix_product(node):
        return range(len(node.inputs))
    return range(1) if is_elemwise(node.outputs[0], ps.TrueDiv) else range(0)


def core_op(x: Variable) -> Any:
    """Return the op that made x, as it acts on one element of a batch, or None if no op did."""
    op = x.owner.op if x.owner else None
    return op.core_op if isinstance(op, Blockwise) else op


def is_matrix_product(node: Apply) -> bool:
    return isinstance(core_op(node.outputs[0]), Dot | StructuredDot)


def is_cholesky(x: Variable) -> bool:
    return isinstance(core_op(x), Cholesky)


def matrix_exponents(x: Variable) -> list[float] | None:
    """Return what `exponents` does, for a number that multiplies the whole of each input."""
    if isinstance(core_op(x), MatrixInverse):
        return [-1.0]
    return [1.0, 1.0] if is_matrix_product(x.owner) else exponents(x)


def exponents(x: Variable) -> list[float] | None:
    """Return the powers k such that |x| = Π |input|^k over its op's inputs, or None if there are none."""
    if is_elemwise(x, ps.Mul):
        return [1.0] * len(x.owner.inputs)
    if is_elemwise(x, ps.Pow) and is_fixed(x.owner.inputs[1]):
        powers = np.unique(evaluate(x.owner.inputs[1]))
        return [float(powers[0]), 0.0] if len(powers) == 1 else None
    if is_elemwise(x, ps.TrueDiv):
        return [1.0, -1.0]
    return next(([power] for kind, power in _EXPONENTS.items() if is_elemwise(x, kind)), None)


def may_be_zero(x: Variable) -> bool:
    """Return whether x may be zero, or infinite, with positive probability.

    It cannot be if it is an analytic function of continuous variables. A wrong True costs only time.
    """

    def sources(y: Variable) -> list[Variable]:
        if y.owner is None or is_random_variable(y) or isinstance(y.owner.op, Shape | Shape_i):
            return []
        otherwise = y.owner.inputs[-1]
        is_check = is_elemwise(y, ps.Switch) and is_fixed(otherwise) and np.isnan(evaluate(otherwise)).all()
        return y.owner.inputs[1:2] if is_check else y.owner.inputs

    def is_smooth(y: Variable) -> bool:
        if is_random_variable(y):
            return y.dtype.startswith("float") and isinstance(y.owner.op, Continuous | ZeroSumNormalRV)
        if not sources(y) or not parents([y]) or hasattr(y.tag, "part_of"):  # The last is a link's |x|.
            return True
        return bool(summed_inputs(y.owner) or multiplied_inputs(y.owner) or is_elemwise(y, *_ANALYTIC))

    return not all(map(is_smooth, walk([x], sources)))


def freeze_with_shapes(variable: Variable) -> Variable:
    """Freeze the data, and the shapes too: to read a variable's shape is not to depend on it."""

    def without_shape(x: Variable) -> Variable | None:
        if is_elemwise(x, ps.Second):  # As in zeros_like: the first input gives only a shape.
            return pt.broadcast_to(freeze_with_shapes(x.owner.inputs[1]), shape_of(x))
        if not (x.owner and isinstance(op := x.owner.op, Shape | Shape_i)):
            return None
        shape = np.array(shape_of(x.owner.inputs[0]), dtype="int64")
        return pt.constant(shape if isinstance(op, Shape) else shape[op.i])

    return substitute(freeze(variable), without_shape)


def dist_params(x: Variable) -> list[Variable]:
    return [freeze_with_shapes(param) for param in x.owner.op.dist_params(x.owner)]


def at_centre(output: Variable, held: Collection[Variable] = ()) -> Variable:
    """Put each random variable that is not held where PyMC would start it."""

    def centre(x: Variable) -> Variable | None:
        free = is_random_variable(x) and x not in held
        return at_centre(freeze_with_shapes(support_point(x)), held) if free else None

    return substitute(output, centre)


def is_zero(x: Variable | None) -> bool:
    return x is None or (is_fixed(x) and not np.any(evaluate(x)))


def known(x: Variable) -> Any:
    """Return the value of a frozen graph if it has only one, and otherwise the graph."""
    return evaluate(x) if is_fixed(x) else x


def folded(x: Variable) -> Variable:
    return pt.as_tensor(known(x))


def shape_of(variable: Any) -> tuple[int, ...]:
    """Return the shape of a graph or of an array."""
    shape = known_shape(variable) if isinstance(variable, Variable) else np.shape(variable)
    if None in shape:
        raise Refusal("the shape of something in the predictor depends on a random variable")
    return tuple(map(int, shape))  # type: ignore[arg-type]


def broadcast(x: Variable, shape: tuple[int, ...]) -> Variable:
    return x if shape_of(x) == shape else pt.broadcast_to(x, shape)


def with_inputs(variable: Variable, inputs: Sequence[Any]) -> Variable:
    return variable.owner.op.make_node(*inputs).outputs[variable.index]


def describe(variable: Variable) -> str:
    if is_random_variable(variable):
        kind = printed_name(variable.owner.op)
        return f"the {kind} variable {variable.name!r}" if variable.name else f"a {kind} variable"
    return f"`{str(getattr(variable.tag, 'part_of', variable.owner.op)).lower()}`"
