"""Follow single elements through a graph. Through an op that is not known, every element counts."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from predcp._backend import ops
from predcp._backend.graphs import evaluate, is_fixed, reader_of
from predcp._backend.ops import is_elemwise, shape_of
from predcp._backend.sparse_maps import positions


def landings(x: TensorVariable, sources: Iterable[int]) -> dict[int, np.ndarray]:
    """For some inputs of a rearrangement, say which of their elements each element of x is, or −1 if none."""
    arguments, ranges, count = list(x.owner.inputs), dict.fromkeys(sources, (0, 0)), 0
    for i in ops.rearranged_inputs(x.owner):
        numbers = (positions(shape_of(arguments[i])) + count + 1) * (i in ranges)
        if i in ranges:
            ranges[i] = count, (count := count + numbers.size)
        if count >= 2**24 and "float32" in (x.dtype, arguments[i].dtype):
            raise ops.Refusal("a float32 tensor in its block is too large to trace")
        arguments[i] = arguments[i].type.make_constant(numbers.astype(arguments[i].dtype))
    at = np.asarray(evaluate(ops.with_inputs(x, arguments))).astype(int) - 1
    return {i: np.where((start <= at) & (at < stop), at - start, -1) for i, (start, stop) in ranges.items()}


def may_be_nonzero(x: TensorVariable) -> np.ndarray:
    if is_fixed(x):
        return np.asarray(evaluate(x) != 0)
    if is_elemwise(x, ps.Mul):
        return np.all(np.broadcast_arrays(*map(may_be_nonzero, x.owner.inputs)), axis=0)
    if moved := _moved_inputs(x):
        found = (
            np.append(may_be_nonzero(x.owner.inputs[i]), False)[at] for i, at in landings(x, moved).items()
        )
        return np.any(list(found), axis=0)
    return np.ones(shape_of(x), bool)


def elements_read(source: TensorVariable, graphs: Sequence[TensorVariable]) -> np.ndarray:
    """Return which elements of the source the graphs may depend on."""
    reads = reader_of(source)
    needed = {x: np.ones(shape_of(x), bool) for x in graphs if reads(x)}
    for node in reversed(list(toposort(needed, blockers=[source]))):
        for i, x in enumerate(node.inputs):
            if reads(x) and isinstance(x, TensorVariable):
                needed[x] = needed.get(x, False) | _needed(node.outputs[0], i, needed.get(node.outputs[0]))
    return needed.get(source, np.zeros(shape_of(source), bool))


def multiples(
    x: TensorVariable, vector: TensorVariable, reads: Callable[[TensorVariable], bool]
) -> np.ndarray:
    """For each element of x, say which one element of the vector it is a multiple of a power of, or −1."""
    if x is vector:
        return positions(shape_of(x))
    found = {i: multiples(y, vector, reads) for i, y in enumerate(x.owner.inputs) if reads(y)}
    first, *others = np.broadcast_arrays(*found.values()) if is_elemwise(x) else found.values()
    if ops.exponents(x) is not None and all(np.array_equal(first, y) for y in others):
        return np.broadcast_to(first, shape_of(x))
    if found.keys() <= set(_moved_inputs(x)):
        return np.max([np.append(found[i], -1)[at] for i, at in landings(x, found).items()], axis=0)
    return np.full(shape_of(x), -1)


def _moved_inputs(x: TensorVariable) -> range:
    """Return the positions of the inputs, if x only rearranges their numbers in a way that is fixed."""
    moved = ops.rearranged_inputs(x.owner) if x.owner else range(0)
    known = moved and all(
        y.dtype.startswith("float") if i in moved else is_fixed(y) for i, y in enumerate(x.owner.inputs)
    )
    return moved if known else range(0)


def _needed(x: TensorVariable, i: int, of_x: np.ndarray | None) -> np.ndarray:
    """Return the elements of an input that these elements of x depend on."""
    shape = shape_of(x.owner.inputs[i])
    if of_x is not None and i in _moved_inputs(x):
        at = landings(x, [i])[i][of_x]
    elif of_x is not None and is_elemwise(x):
        for other in x.owner.inputs if is_elemwise(x, ps.Mul) else ():
            of_x = of_x & may_be_nonzero(other)
        at = np.broadcast_to(positions(shape), of_x.shape)[of_x]
    else:
        return np.ones(shape, bool)
    return np.isin(positions(shape), at)
