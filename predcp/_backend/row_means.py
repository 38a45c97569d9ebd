"""Write the mean over rows of a graph in a form whose cost does not depend on the number of rows."""

from functools import cache
from itertools import filterfalse, repeat

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.gradient import grad
from pytensor.graph.traversal import toposort, walk
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.shape import SpecifyShape

from predcp._backend import Array, ops, xp
from predcp._backend.graphs import evaluate, interpreted, is_fixed, substitute
from predcp._backend.ops import shape_of


def fixed_and_random(x: TensorVariable) -> tuple[np.ndarray, TensorVariable]:
    """Split a frozen sum into its fixed terms and the others. A coefficient times data is one term."""

    @cache
    def followed(y: TensorVariable) -> list[int]:
        if (linear := _linear_inputs(y)) and ops.multiplied_inputs(y.owner):
            factors = (z for i, z in enumerate(y.owner.inputs) if i not in linear)
            return [] if any(np.prod(shape_of(z)) > 1 for z in factors) else linear
        return linear

    parts: dict[TensorVariable, tuple[TensorVariable, ...]] = {}
    reached = set(walk([x], lambda y: [y.owner.inputs[i] for i in followed(y)]))
    for y in filterfalse(followed, reached):
        nothing = pt.broadcast_to(np.zeros((), y.dtype), shape_of(y))
        parts[y] = (y, nothing) if is_fixed(y) else (nothing, y)
    for node in toposort([x], blockers=parts):
        for y in reached.intersection(node.outputs):
            sides = zip(
                *(parts[z] if i in followed(y) else (z, z) for i, z in enumerate(node.inputs)), strict=True
            )
            parts[y] = tuple(ops.with_inputs(y, side) for side in sides)
    return evaluate(parts[x][0]), parts[x][1]


def fixed_and_shared(x: Array) -> tuple[Array, Array] | None:
    """Write a vector as numbers plus a scalar, such as an exposure and an intercept, if it is such a sum."""
    if not xp.is_symbolic(x) or is_fixed(x):
        return (evaluate(x) if xp.is_symbolic(x) else x), 0.0
    if all(x.broadcastable):
        return 0.0, x.squeeze()
    if x.owner and isinstance(x.owner.op, Alloc | SpecifyShape | ViewOp):
        return fixed_and_shared(x.owner.inputs[0])
    for kind, signs in [(ps.Add, repeat(1)), (ps.Sub, [1, -1]), (ps.Neg, [-1])]:
        if ops.is_elemwise(x, kind):
            fixed = shared = 0.0
            for sign, term in zip(signs, x.owner.inputs, strict=False):
                if (parts := fixed_and_shared(term)) is None:
                    return None
                fixed, shared = fixed + sign * parts[0], shared + sign * parts[1]
            return fixed, shared
    return None


def weighted_sum(x: TensorVariable, weights: Array, columns: int = 1, wanted: int = 1) -> TensorVariable:
    """Return Σ weights · x, with the sum taken before sampling wherever x is linear in its variables.

    If the vector x is a table of several `columns`, return a sum for each of the first that are `wanted`.
    """
    if xp.is_symbolic(weights):
        sums = pt.sum((weights * x).reshape((-1, columns))[:, :wanted], axis=0)
        return sums if columns > 1 else sums[0]
    reached = walk([x], lambda y: [y.owner.inputs[i] for i in _linear_inputs(y)])
    ends = [y for y in reached if not is_fixed(y) and not _linear_inputs(y)]
    zeros = {y: pt.constant(np.zeros(shape_of(y))).copy() for y in ends}
    total = pt.sum((given := pt.dvector()) * substitute(x, zeros.get))
    at_zero = interpreted([given], [total, *grad(total, list(zeros.values()), disconnected_inputs="ignore")])
    column = np.arange(shape_of(x)[0]) % columns
    by_column = zip(*(map(np.array, at_zero(weights * (column == i))) for i in range(wanted)), strict=True)
    constant, *slopes = (np.stack(values) if columns > 1 else values[0] for values in by_column)
    products = (
        pt.sum(slope * y, axis=tuple(range(-y.ndim, 0))) for slope, y in zip(slopes, ends, strict=True)
    )
    return sum(products, start=pt.constant(constant, dtype="float64"))


def finite_logs(x: TensorVariable) -> TensorVariable:
    """Count a random factor, such as an indicator, as 1 where it is 0: one log of 0 would swamp a mean."""

    def guarded(y: TensorVariable) -> TensorVariable | None:
        if not ops.is_elemwise(y, ps.Log) or is_fixed(y):
            return None
        factor = finite_logs(y.owner.inputs[0])
        return pt.log(pt.where(pt.eq(factor, 0), 1, factor))

    return substitute(x, guarded)


def _linear_inputs(x: TensorVariable) -> list[int]:
    """Return the positions of the inputs in which x is linear, if all its other inputs are fixed."""
    if x.owner is None or not x.dtype.startswith("float"):
        return []
    random = [i for i, value in enumerate(x.owner.inputs) if not is_fixed(value)]
    if set(random) <= set(summed := ops.summed_inputs(x.owner)):
        return list(summed) if random else []
    return random if len(random) == 1 and random[0] in ops.multiplied_inputs(x.owner) else []
