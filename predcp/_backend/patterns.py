"""Recognise the graph that a known function builds, and recover its arguments."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import equal_computations
from pytensor.graph.op import Op
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle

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
    placeholders = [pt.tensor(shape=(None,) * ndim) for ndim in ndims]
    return matched(function(*placeholders), placeholders, x)


def matched(
    whole: TensorVariable,
    placeholders: Sequence[TensorVariable],
    x: TensorVariable,
    broadcasting: bool = False,
) -> list[TensorVariable] | None:
    """Return what the placeholders stand for, if x is this graph, but perhaps for `broadcasting`."""
    found = dict[TensorVariable, TensorVariable]()

    def bare(y: TensorVariable) -> TensorVariable:
        op = y.owner.op if broadcasting and y.owner else None
        is_broadcast = isinstance(op, Alloc) or (isinstance(op, DimShuffle) and op.is_left_expand_dims)
        return bare(unwrapped(y.owner.inputs[0])) if is_broadcast else y

    @cache
    def agree(pattern: TensorVariable, y: TensorVariable) -> bool:
        if (pattern := bare(unwrapped(pattern))) in placeholders:
            y = bare(y)
            return (broadcasting or pattern.ndim == y.ndim) and _same(found.setdefault(pattern, y), y)
        if is_fixed(pattern):
            return _same(pattern, bare(y))
        ours, theirs = pattern.owner, bare(unwrapped(y)).owner
        if theirs is None or not _same_op(theirs.op, ours.op) or len(theirs.inputs) != len(ours.inputs):
            return False
        return all(map(agree, ours.inputs, theirs.inputs))

    return [found[hole] for hole in placeholders] if agree(whole, x) else None


def _same_op(a: Op, b: Op) -> bool:
    """An op with an inner graph, such as a `logsumexp`, may differ from its twin in the lengths it knows."""
    names = getattr(a, "__props__", ()) if type(a) is type(b) and isinstance(a, OpFromGraph) else ()
    return all(getattr(a, name) == getattr(b, name) for name in names) if names else a == b


def _same(x: TensorVariable, y: TensorVariable) -> bool:
    """Return whether two graphs are equal, although one number may have become a float32 constant."""
    if x is y:
        return True
    if not (is_fixed(x) and is_fixed(y)):
        return equal_computations([x], [y])
    a, b = evaluate(x), evaluate(y)
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-7, atol=0)
