"""What is known about PyTensor's ops. Whatever is not listed here is never assumed to be linear."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.timeseries import RandomWalkRV
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.sparse.math import StructuredDot
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor

from predcp._backend.graphs import evaluate, freeze, is_fixed, is_random_variable, known_shape, substitute
from predcp._backend.private_api import printed_name

_SELECT = (
    *(ViewOp, DimShuffle, Reshape, SpecifyShape, Alloc, Repeat),
    *(Subtensor, AdvancedSubtensor, ScalarFromTensor, TensorFromScalar),
)


class Refusal(Exception):
    """Why a variable cannot be proved to scale a Gaussian block. The message continues "…, because"."""


def is_elemwise(variable: Variable, *kinds: type) -> bool:
    """Whether the variable comes from an elementwise op: of one of these kinds, if any are given."""
    op = variable.owner.op if variable.owner else None
    return isinstance(op, Elemwise) and isinstance(op.scalar_op, kinds or object)


def rearranged_inputs(node: Apply) -> range:
    """The positions of the inputs whose elements this node only selects, repeats or rearranges."""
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
    """The positions of the inputs in which, taken together, this node is linear."""
    if is_elemwise(node.outputs[0], ps.Add, ps.Sub, ps.Neg):
        return range(len(node.inputs))
    if isinstance(node.op, Sum) or (isinstance(node.op, CumOp) and node.op.mode == "add"):
        return range(1)
    return rearranged_inputs(node)


def multiplied_inputs(node: Apply) -> range:
    """The positions of the inputs in each of which, taken alone, this node is linear."""
    if is_elemwise(node.outputs[0], ps.Mul) or is_matrix_product(node):
        return range(len(node.inputs))
    return range(1) if is_elemwise(node.outputs[0], ps.TrueDiv) else range(0)


def is_matrix_product(node: Apply) -> bool:
    return isinstance(node.op.core_op if isinstance(node.op, Blockwise) else node.op, Dot | StructuredDot)


def inner_graph(variable: Variable) -> Variable | None:
    """The graph inside an op that only wraps one, such as an einsum or a random walk."""
    op = variable.owner.op if variable.owner else None
    if isinstance(op, RandomWalkRV) or (isinstance(op, OpFromGraph) and not is_random_variable(variable)):
        return freeze_with_shapes(op.fgraph.bind(variable.owner.inputs)[variable.index])
    return None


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


def is_zero(x: Variable | None) -> bool:
    return x is None or (is_fixed(x) and not np.any(evaluate(x)))


def shape_of(variable: Variable) -> tuple[int, ...]:
    shape = known_shape(variable) if variable.type.ndim else ()
    if None in shape:
        raise Refusal("the shape of something in the predictor depends on a random variable")
    return tuple(map(int, shape))  # type: ignore[arg-type]


def with_inputs(variable: Variable, inputs: Sequence[Any]) -> Variable:
    return variable.owner.op.make_node(*inputs).outputs[variable.index]


def describe(variable: Variable) -> str:
    if is_random_variable(variable):
        kind = printed_name(variable.owner.op)
        return f"the {kind} variable {variable.name!r}" if variable.name else f"a {kind} variable"
    return f"`{str(variable.owner.op).lower()}`"
