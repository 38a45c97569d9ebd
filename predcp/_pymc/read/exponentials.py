"""Write the exponential of a sum as a product of powers, so that the log of a scale can be followed."""

import math
from collections.abc import Callable

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import ops
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import is_elemwise, shape_of
from predcp._pymc.read.recursion import memoised

type Multiple = tuple[TensorVariable, float]
"""This is a graph, and a number that multiplies it."""


def exponent_of(x: TensorVariable) -> Multiple | None:
    """Return (w, k) if x is exp(k·w), as 10**w is."""
    if is_elemwise(x, ps.Exp, ps.Exp2):
        return x.owner.inputs[0], 1.0 if is_elemwise(x, ps.Exp) else math.log(2)
    if is_elemwise(x, ps.Pow) and (base := _number(x.owner.inputs[0])) > 0:
        return x.owner.inputs[1], math.log(base)
    return None


def exp_of(
    exponent: Multiple,
    opens: Callable[[TensorVariable], bool],
    exp: Callable[[TensorVariable], TensorVariable] = pt.exp,
) -> TensorVariable:
    """Return exp(k·w), with each log undone. Where `opens` holds, `exp` is taken only of what is no sum."""

    @memoised
    def of(multiple: Multiple) -> TensorVariable:
        w, k = multiple
        if not opens(w):
            return pt.exp(np.float64(k) * w)
        inputs = w.owner.inputs
        if moved := ops.rearranged_inputs(w.owner):
            return ops.with_inputs(
                w, [_like(of((y, k)), y) if i in moved else y for i, y in enumerate(inputs)]
            )
        if terms := summands(w):
            first, *others = (of((y, k * factor)) for y, factor in terms)
            return ops.broadcast(math.prod(others, start=first), shape_of(w))
        base = inputs[0] if is_elemwise(w, ps.Log) else exp(w)
        if hasattr(base.tag, "part_of"):  # A link's log is that of |x|, for an x that must be positive.
            base = base.owner.inputs[0]
        return base if math.isclose(k, 1) else base ** np.float64(k)

    return of(exponent)


def summands(w: TensorVariable) -> list[Multiple]:
    """Return what w adds up, if it is a sum or a fixed multiple."""
    inputs = w.owner.inputs
    if is_elemwise(w, ps.Add, ps.Sub, ps.Neg):
        return [*((y, 1.0) for y in inputs[:-1]), (inputs[-1], 1.0 if is_elemwise(w, ps.Add) else -1.0)]
    if is_elemwise(w, ps.TrueDiv) and abs(divisor := _number(inputs[1])) > 0:
        return [(inputs[0], 1 / divisor)]
    if is_elemwise(w, ps.Mul):
        numbers = np.array([*map(_number, inputs)])
        if np.isnan(numbers).sum() == 1:
            return [(inputs[np.isnan(numbers).argmax()], float(np.nanprod(numbers)))]
    return []


def _number(x: TensorVariable) -> float:
    """Return the value that all the elements of x have, or NaN."""
    values = np.unique(evaluate(x)) if is_fixed(x) else np.zeros(0)
    return float(values[0]) if len(values) == 1 else np.nan


def _like(x: TensorVariable, old: TensorVariable) -> TensorVariable:
    return x.astype(old.dtype) if old.dtype.startswith("float") else x
