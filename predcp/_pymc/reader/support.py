"""Which elements of a tensor are zero whatever happens, and which of them a graph reads.

Both err on the safe side: through an op that is not known, every element counts.
"""

from collections.abc import Sequence

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from predcp._backend import ops
from predcp._backend.graphs import evaluate, is_fixed, reader_of
from predcp._backend.ops import is_elemwise, shape_of
from predcp._backend.sparse_maps import positions


def may_be_nonzero(x: TensorVariable) -> np.ndarray:
    if is_fixed(x):
        return np.asarray(evaluate(x) != 0)
    if is_elemwise(x, ps.Mul):
        return np.all(np.broadcast_arrays(*map(may_be_nonzero, x.owner.inputs)), axis=0)
    if moved := _moved_inputs(x):
        found = (np.append(False, may_be_nonzero(x.owner.inputs[i]))[landings(x, i)] for i in moved)
        return np.any(list(found), axis=0)
    return np.ones(shape_of(x), bool)


def elements_read(source: TensorVariable, graphs: Sequence[TensorVariable]) -> np.ndarray:
    reads = reader_of(source)
    needed = {x: np.ones(shape_of(x), bool) for x in graphs if reads(x)}
    for node in reversed(list(toposort(needed, blockers=[source]))):
        for i, x in enumerate(node.inputs):
            if reads(x) and isinstance(x, TensorVariable):
                needed[x] = needed.get(x, False) | _needed(node.outputs[0], i, needed.get(node.outputs[0]))
    return needed.get(source, np.zeros(shape_of(source), bool))


def landings(x: TensorVariable, source: int) -> np.ndarray:
    """For each element of a rearrangement, which element of one input it is, counting from 1, or else 0."""
    arguments = list(x.owner.inputs)
    for i in ops.rearranged_inputs(x.owner):
        numbers = (positions(shape_of(arguments[i])) + 1) * (i == source)
        if numbers.size >= 2**24 and "float32" in (x.dtype, arguments[i].dtype):
            raise ops.Refusal("a float32 tensor in its block is too large to trace")
        arguments[i] = arguments[i].type.make_constant(numbers.astype(arguments[i].dtype))
    return np.asarray(evaluate(ops.with_inputs(x, arguments))).astype(int)


def _moved_inputs(x: TensorVariable) -> range:
    """Empty unless x only rearranges numbers, in a way that is fixed."""
    moved = ops.rearranged_inputs(x.owner) if x.owner else range(0)
    known = moved and all(
        y.dtype.startswith("float") if i in moved else is_fixed(y) for i, y in enumerate(x.owner.inputs)
    )
    return moved if known else range(0)


def _needed(x: TensorVariable, i: int, of_x: np.ndarray | None) -> np.ndarray:
    """The elements of an input that these elements of x depend on."""
    shape = shape_of(x.owner.inputs[i])
    if of_x is not None and i in _moved_inputs(x):
        at = landings(x, i)[of_x] - 1
    elif of_x is not None and is_elemwise(x):
        for other in x.owner.inputs if is_elemwise(x, ps.Mul) else ():
            of_x = of_x & may_be_nonzero(other)
        at = np.broadcast_to(positions(shape), of_x.shape)[of_x]
    else:
        return np.ones(shape, bool)
    return np.isin(positions(shape), at)
