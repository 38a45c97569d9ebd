"""Take a vector of scales element by element: each is a component of its own."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import Array, ops, xp
from predcp._backend.graphs import evaluate, is_fixed, substitute
from predcp._backend.ops import Refusal, may_be_zero, shape_of
from predcp._backend.row_means import weighted_sum
from predcp._backend.sparse_maps import positions
from predcp._blocks.base import ONE
from predcp._pymc.reader.terms import Term, check_uncorrelated, log_remarks

_MIXED = "several of its elements scale the same coefficient"


def stand_in(scale: TensorVariable) -> TensorVariable:
    """Something random of the scale's shape, which the reader then keeps apart as a factor."""
    shape = shape_of(scale)
    return ONE if np.prod(shape) == 1 else pm.Exponential.dist(1, size=shape)


def mean_variances(terms: list[Term], pattern: TensorVariable, weights: np.ndarray) -> Array:
    """While random factors, such as an indicator, switch a component off, they count as 1."""
    check_uncorrelated(terms)
    count, ones = int(np.prod(shape_of(pattern))), pt.constant(np.ones(shape_of(pattern), pattern.dtype))
    means: Array = 0
    bare, can_vanish = np.zeros(count), False
    elements = [_element_by_column(term, pattern) for term in terms]
    if count > 1:
        _check_one_element_each(terms, elements)
    for term, element in zip(terms, elements, strict=True):
        columns = term.distinct_columns
        if term.has_local_factors:
            sizes = weights @ term.matrix.power(2)
        else:
            v = term.block.variances(term.on_block())
            sizes = (weighted_sum(v, weights) if xp.is_symbolic(v) else np.sum(weights * v))[None]
        factors = [substitute(factor, {pattern: ones}.get) for factor in term.factors]
        can_vanish |= any(not is_fixed(factor) and may_be_zero(factor) for factor in factors)
        squares = (
            (evaluate(x) if is_fixed(x) else x).ravel()[columns[:, i]].astype("float64") ** 2
            for i, x in enumerate(factors, 1)
        )
        bare = bare + _add_up(sizes, element, count)
        means = means + _add_up(math.prod(squares, start=sizes), element, count)
    if not xp.is_symbolic(known := bare if xp.is_symbolic(means) else means):
        if not np.isfinite(known).all():
            raise Refusal("its coefficients are multiplied by missing or infinite values")
        if not known.all():
            whose = "its coefficients" if count == 1 else f"the coefficients of its element {known.argmin()}"
            raise Refusal(f"{whose} are multiplied by zero in every row, so it has no effect")
    log_remarks(terms)
    return xp.where(means > 0, means, bare) if can_vanish else means


def _check_one_element_each(terms: list[Term], elements: list[np.ndarray]) -> None:
    """Loadings and discriminations are positive multipliers of one shared variable, and are no scales."""
    owners = {term.block: np.full(term.block.size, -1) for term in terms}
    for term, element in zip(terms, elements, strict=True):
        used = np.unique(term.matrix.indices[term.matrix.data != 0])
        owner, at, new = (
            owners[term.block],
            term.columns[used, 0],
            np.broadcast_to(element, len(term.columns))[used],
        )
        owner[at] = np.where(owner[at] < 0, new, owner[at])
        if (owner[at] != new).any():
            raise Refusal(f"{_MIXED}, as loadings do")


def _add_up(values: Array, element: np.ndarray, count: int) -> Array:
    if not xp.is_symbolic(values):
        return np.bincount(element, values, count)
    return values.sum(keepdims=True) if count == 1 else pt.zeros(count, dtype="float64")[element].inc(values)


def _element_by_column(term: Term, pattern: TensorVariable) -> np.ndarray:
    if pattern is ONE:
        return np.zeros(len(term.distinct_columns), dtype=int)
    found = [
        _elements(factor, pattern).ravel()[term.distinct_columns[:, i]]
        for i, factor in enumerate(term.factors, 1)
        if pattern in ancestors([factor])
    ]
    if not found or np.ptp(found, axis=0).any() or pattern in ancestors(term.block.parameters):
        raise Refusal(_MIXED)
    return found[0]


def _elements(x: TensorVariable, pattern: TensorVariable) -> np.ndarray:
    """For each element of x, the one element of the pattern that it is a multiple of a power of."""
    if x is pattern:
        return positions(shape_of(x))
    reading = [i for i, value in enumerate(x.owner.inputs) if pattern in ancestors([value])]
    found = {i: _elements(x.owner.inputs[i], pattern) for i in reading}
    if ops.exponents(x) is not None and not np.ptp(np.broadcast_arrays(*found.values()), axis=0).any():
        return np.broadcast_to(found[reading[0]], shape_of(x))
    others = [value for i, value in enumerate(x.owner.inputs) if i not in found]
    if reading == list(ops.rearranged_inputs(x.owner)) and all(map(is_fixed, others)):
        inputs = [found[i].astype(y.dtype) if i in found else y for i, y in enumerate(x.owner.inputs)]
        return evaluate(ops.with_inputs(x, [*map(pt.as_tensor, inputs)])).astype(int)
    raise Refusal(_MIXED)
