"""Write a graph as a sum of sparse linear maps of random variables, in one pass for all of them."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Sum
from scipy import sparse

from predcp._backend import ops
from predcp._backend.graphs import evaluate, is_fixed, is_random_variable
from predcp._backend.ops import Refusal, is_elemwise, shape_of
from predcp._backend.sparse_maps import MOST_ENTRIES, check_size, positions, selection, summation
from predcp._blocks.base import Block
from predcp._description.linear_map import LinearMap, merged
from predcp._pymc.read.correlated import mixed
from predcp._pymc.read.elements import landings
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.recursion import memoised


class Origin(NamedTuple):
    """A variable is to be traced as mean + sd · block."""

    mean: TensorVariable
    sd: TensorVariable
    block: Block
    rank: tuple[Any, ...]
    """The side of a product that holds the highest rank is traced, and the others are factors."""


class Expansion(NamedTuple):
    """A graph is the sum of the maps, and of something linear in each node of the remainder."""

    maps: list[LinearMap]
    remainder: dict[TensorVariable, str]
    """Each node has the reason why it was not traced, or "" if it is just not linear in any origin."""


def tracer(
    model: FrozenModel,
    origin: Callable[[TensorVariable], Origin | None],
    most_entries: int = MOST_ENTRIES,
    most_factors: float = math.inf,
) -> Callable[[TensorVariable, tuple[int, ...]], Expansion]:
    """Return the function that expands a graph, broadcast to a shape. Graphs that share nodes share the work.

    A cumulative sum that has to be written out as a table may have at most `most_entries`, and a map at most
    `most_factors` random factors.
    """
    origin = cache(origin)

    @memoised
    def rank(x: TensorVariable) -> tuple[Any, ...]:
        if x.owner is None:
            return ()
        if is_random_variable(x) and (found := origin(x)):
            return max(found.rank, rank(found.mean))
        if (inner := model.definition(x)) is not None:
            return rank(inner)
        linear = ops.summed_inputs(x.owner) or ops.multiplied_inputs(x.owner)
        return max((rank(x.owner.inputs[i]) for i in linear), default=())

    @memoised
    def expand(x: TensorVariable) -> Expansion:
        if not model.sources(x):
            return Expansion([], {} if ops.is_zero(x) else {x: ""})
        try:
            if is_random_variable(x) and (found := origin(x)):
                maps, remainder = broadcast(found.mean, shape_of(x))
                return Expansion(
                    _scaled([LinearMap.of(x, found.block)], found.sd, shape_of(x)) + maps, remainder
                )
            if (inner := model.definition(x)) is not None:
                return expand(inner)
            if ops.multiplied_inputs(x.owner):
                return product(x)
            if linear := ops.summed_inputs(x.owner):
                inputs = {i: expand(x.owner.inputs[i]) for i in linear}
                maps = _through(x, {i: y.maps for i, y in inputs.items() if y.maps}, most_entries)
                conditions = (y for i, y in enumerate(x.owner.inputs) if i not in linear and model.sources(y))
                return Expansion(merged(maps), dict.fromkeys(conditions, "") | _remainders(inputs.values()))
        except Refusal as reason:
            return Expansion([], {x: str(reason)})
        return Expansion([], {x: ""})

    def product(x: TensorVariable) -> Expansion:
        inputs, shape = x.owner.inputs, shape_of(x)
        ranks = [(rank(inputs[i]), bool(model.sources(inputs[i]))) for i in ops.multiplied_inputs(x.owner)]
        if max(ranks)[0] and ranks.count(max(ranks)) > 1:
            raise Refusal(
                "effects multiply each other, and a product of two Gaussian variables is not Gaussian"
            )
        maps, remainder = expand(inputs[side := ranks.index(max(ranks))])
        others, before = inputs[:side] + inputs[side + 1 :], shape_of(inputs[side])
        if remainder:  # The other side multiplies that too.
            remainder = {y: "" for y in others if model.sources(y)} | remainder
        if any(len(y.factors) > most_factors for y in maps):
            raise Refusal(f"coefficients are multiplied by more than {most_factors} random factors in turn")
        if not ops.is_matrix_product(x.owner):
            maps = _broadcast(maps, before, shape)
            for other in others if maps else ():
                maps = _scaled(
                    maps, 1 / other.astype("float64") if is_elemwise(x, ps.TrueDiv) else other, shape
                )
        elif model.sources(others[0]):
            maps = [mixed(y, x, side) for y in maps]
        else:
            maps = [y.mapped(model.once(_product_matrix, others[0], side, before, shape)) for y in maps]
        return Expansion(maps, remainder)

    def broadcast(x: TensorVariable, shape: tuple[int, ...]) -> Expansion:
        maps, remainder = expand(x)
        return Expansion(_broadcast(maps, shape_of(x), shape) if maps else [], remainder)

    return broadcast


def _product_matrix(
    fixed: TensorVariable, side: int, before: tuple[int, ...], after: tuple[int, ...]
) -> sparse.csc_array:
    """Return the matrix from the elements on one side of a matrix product to those of the product."""
    if sparse.issparse(other := evaluate(fixed)):
        return sparse.csc_array(sparse.kron(other, sparse.eye_array(before[1])))
    check_size(math.prod(after) * before[-1 - side])
    left, right = (positions(before), other) if side == 0 else (other, positions(before))
    pair = np.broadcast_arrays(left[..., :, None, :], np.swapaxes(right, -1, -2)[..., None, :, :])
    index, weights = (pair[i].reshape(-1, left.shape[-1]) for i in (side, 1 - side))
    return selection(index, math.prod(before), weights).tocsc()


def _remainders(parts: Iterable[Expansion]) -> dict[TensorVariable, str]:
    return {node: reason for x in parts for node, reason in x.remainder.items()}


def _through(x: TensorVariable, inputs: dict[int, list[LinearMap]], most_entries: int) -> list[LinearMap]:
    """Apply an op that is linear in all these inputs together."""
    node, result = x.owner, []
    if inputs and (moved := ops.rearranged_inputs(node)):
        if not all(is_fixed(y) for i, y in enumerate(node.inputs) if i not in moved):
            raise Refusal("coefficients are selected by a random index or condition")
        for i, at in landings(x, inputs).items():
            size, at = math.prod(shape_of(node.inputs[i])), at.ravel()
            if np.array_equal(at, np.arange(size)):
                result += inputs[i]
            else:
                pick = selection(np.maximum(at, 0), size, (at >= 0)[:, None])
                result += [y.mapped(pick) for y in inputs[i]]
        return result
    for i, maps in inputs.items():
        before = shape_of(node.inputs[i])
        if isinstance(node.op, Sum):
            axes = tuple(range(len(before)) if node.op.axis is None else node.op.axis)
            result += [y.mapped(summation(before, axes)) for y in maps]
        elif isinstance(node.op, CumOp):
            result += [y.accumulated(before, node.op.axis, most_entries) for y in maps]
        else:
            negate = is_elemwise(x, ps.Neg) or (is_elemwise(x, ps.Sub) and i == 1)
            maps = _broadcast(maps, before, shape_of(x))
            result += _scaled(maps, pt.constant(-1), shape_of(x)) if negate else maps
    return result


def _scaled(maps: list[LinearMap], factor: TensorVariable, shape: tuple[int, ...]) -> list[LinearMap]:
    if not is_fixed(factor):
        return [x.times(factor, shape) for x in maps]
    if ((values := np.broadcast_to(evaluate(factor), shape).reshape(-1, 1)) == 1).all():
        return maps
    return [x.mapped(selection(np.arange(len(values)), len(values), values)) for x in maps]


def _broadcast(maps: list[LinearMap], before: tuple[int, ...], after: tuple[int, ...]) -> list[LinearMap]:
    if math.prod(before) == math.prod(after) or not maps:
        return maps
    repeat = selection(np.broadcast_to(positions(before), after).ravel(), math.prod(before))
    return [x.mapped(repeat) for x in maps]
