"""Recognise the graph that a known function builds, and recover its arguments."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import evaluate, is_fixed


def unwrapped(x: TensorVariable) -> TensorVariable:
    """Return x without the name that a Deterministic gives it, or PyMC's check of its parameters."""
    while x.owner and isinstance(x.owner.op, ViewOp | CheckParameterValue):
        x = x.owner.inputs[0]
    return x


def matched_arguments(
    function: Callable[..., TensorVariable], ndims: Sequence[int], x: TensorVariable
) -> list[TensorVariable] | None:
    """Return the arguments, with these numbers of dimensions, from which the function builds x, if any."""
    placeholders, found = (
        [pt.tensor(shape=(None,) * ndim) for ndim in ndims],
        dict[TensorVariable, TensorVariable](),
    )

    @cache
    def agree(pattern: TensorVariable, y: TensorVariable) -> bool:
        if pattern in placeholders:
            return pattern.ndim == y.ndim and _same(found.setdefault(pattern, y), y)
        if is_fixed(pattern):
            return _same(pattern, y)
        ours, theirs = pattern.owner, unwrapped(y).owner
        if theirs is None or theirs.op != ours.op or len(theirs.inputs) != len(ours.inputs):
            return False
        return all(map(agree, ours.inputs, theirs.inputs))

    return [found[hole] for hole in placeholders] if agree(function(*placeholders), x) else None


def _same(x: TensorVariable, y: TensorVariable) -> bool:
    """Return whether two graphs are equal, although one number may have become a float32 constant."""
    if not (is_fixed(x) and is_fixed(y)):
        return equal_computations([x], [y])
    a, b = evaluate(x), evaluate(y)
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-7, atol=0)
