"""Prove that a tensor is linear in zero-mean Gaussian variables, and find the map."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, toposort, walk
from pytensor.tensor import TensorVariable
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Sum
from scipy import sparse

from predcp._backend import ops
from predcp._backend.graphs import evaluate, is_fixed, is_random_variable, parents
from predcp._backend.ops import Refusal, is_elemwise, shape_of
from predcp._backend.sparse_maps import check_size, positions, selection, summation
from predcp._blocks.base import Effects, definition_of, effects_of
from predcp._blocks.dense import Dense, Root, gram, refuse_roots
from predcp._blocks.heavy_tailed import HeavyTailed
from predcp._blocks.independent import Independent
from predcp._pymc.reader.support import elements_read, landings
from predcp._pymc.reader.terms import Term, merged


def linear_terms(unit: TensorVariable, shape: tuple[int, ...], given: list[TensorVariable]) -> list[Term]:
    """Write `unit`, broadcast to `shape`, in the Gaussian variables that nothing in `given` depends on."""
    definition = cache(lambda x: definition_of(x.owner.op, x))
    blocks = _find_blocks(unit, given, definition)

    @cache
    def terms(x: TensorVariable) -> list[Term]:
        """Empty if x reads no block."""
        if x in blocks:
            return _scaled([Term.of(x, blocks[x].block)], blocks[x].sd, shape_of(x))
        if blocks.keys().isdisjoint(ancestors([x])):
            return []
        if (inner := definition(x)) is not None:
            return terms(inner)
        inputs = [terms(argument) for argument in x.owner.inputs]
        if any(not inputs[i] and not ops.is_zero(x.owner.inputs[i]) for i in ops.summed_inputs(x.owner)):
            raise Refusal("it also scales something that is not a zero-mean Gaussian")
        return merged(_through(x, inputs))

    if not terms(unit):
        raise Refusal(
            "what it multiplies is not a zero-mean Normal, or another known Gaussian, that enters linearly "
            "and has no effect without it"
        )
    refuse_roots([factor for term in terms(unit) for factor in term.factors])
    return _broadcast(terms(unit), shape_of(unit), shape)


def affine_terms(
    x: TensorVariable,
    shape: tuple[int, ...],
    start: Term,
    definition: Callable[[TensorVariable], TensorVariable | None],
) -> list[Term]:
    """The part of x, broadcast to `shape`, that is linear in one variable. What is added is ignored."""
    reads = {start.origin}
    for node in toposort([x]):
        if not reads.isdisjoint(node.inputs):
            reads.update(node.outputs)

    @cache
    def terms(y: TensorVariable) -> list[Term]:
        if y is start.origin or y not in reads:
            return [start] * (y is start.origin)
        if (inner := definition(y)) is not None:
            return affine_terms(inner, shape_of(y), start, definition)
        if is_random_variable(y):  # A prior that is conditional on it.
            return []
        inputs = [terms(argument) for argument in y.owner.inputs]
        if not (sources := {i for i, found in enumerate(inputs) if found}):
            return []
        if not sources <= set(ops.summed_inputs(y.owner) or ops.multiplied_inputs(y.owner)):
            raise Refusal(f"{start.origin.name!r} passes through {ops.describe(y)}, which is not linear")
        return merged(_through(y, inputs))

    return _broadcast(terms(x), shape_of(x), shape)


def _find_blocks(
    unit: TensorVariable,
    given: list[TensorVariable],
    definition: Callable[[TensorVariable], TensorVariable | None],
) -> dict[TensorVariable, Effects]:
    """The zero-mean Gaussians that only linear ops lead to. The prior is conditional on everything else."""
    found, conditions, products = {}, list(given), []

    def linear_inputs(x: TensorVariable) -> list[TensorVariable]:
        if x.owner is None:
            return []
        if (inner := definition(x)) is not None:
            return [inner]
        if (effects := effects_of(x.owner.op, x)) and ops.is_zero(effects.mean):
            found[x] = effects
            conditions.extend([effects.sd, *effects.block.parameters])
            return []
        linear = ops.summed_inputs(x.owner) or ops.multiplied_inputs(x.owner)
        products.extend([x.owner.inputs] if len(ops.multiplied_inputs(x.owner)) > 1 else [])
        conditions.extend(value for i, value in enumerate(x.owner.inputs) if i not in linear)
        return [x.owner.inputs[i] for i in linear]

    list(walk([unit], linear_inputs))
    found = {x: effects for x, effects in found.items() if not share_effects(x, unit, conditions)}
    conditioned = set[TensorVariable]()
    if heavy := {x for x, effects in found.items() if isinstance(effects.block, HeavyTailed)}:
        for factors in products:
            if len(sides := [x for y in factors if (x := found.keys() & set(ancestors([y])))]) > 1:
                conditioned.update(*(side for side in sides if side <= heavy))
    return {x: effects for x, effects in found.items() if x not in conditioned}


def share_effects(x: TensorVariable, unit: TensorVariable, others: list[TensorVariable]) -> bool:
    """Whether the others tell of the elements of x that `unit` reads. One matrix of z may serve many."""
    if x not in ancestors(others):
        return False
    if (effects := effects_of(x.owner.op, x)) is None or type(effects.block) is not Independent:
        return True
    mine = elements_read(x, [unit])
    return not mine.any() or bool((mine & elements_read(x, others)).any())


def _through(x: TensorVariable, inputs: list[list[Term]]) -> list[Term]:
    node, shape = x.owner, shape_of(x)
    if ops.multiplied_inputs(node):
        return _product(x, inputs)
    if ops.rearranged_inputs(node):
        return _rearranged(x, inputs)
    before = shape_of(node.inputs[0])
    if isinstance(node.op, Sum):
        axes = tuple(range(len(before)) if node.op.axis is None else node.op.axis)
        return [term.mapped(summation(before, axes)) for term in inputs[0]]
    if isinstance(node.op, CumOp):
        return [term.accumulated(before, node.op.axis) for term in inputs[0]]
    result = []
    for i, terms in enumerate(inputs):
        negate = is_elemwise(x, ps.Neg) or (is_elemwise(x, ps.Sub) and i == 1)
        terms = _broadcast(terms, shape_of(node.inputs[i]), shape)
        result += _scaled(terms, pt.constant(-1), shape) if negate else terms
    return result


def _rearranged(x: TensorVariable, inputs: list[list[Term]]) -> list[Term]:
    """Run the op on the numbers of an input's elements, to see where each one lands."""
    node, moved = x.owner, ops.rearranged_inputs(x.owner)
    if not all(is_fixed(value) for i, value in enumerate(node.inputs) if i not in moved):
        raise Refusal("its coefficients are selected by a random index or condition")
    result = []
    for source in (i for i in moved if inputs[i]):
        size, lands = int(np.prod(shape_of(node.inputs[source]))), landings(x, source).ravel()
        pick = selection(np.maximum(lands - 1, 0), size, (lands > 0)[:, None])
        result += [term.mapped(pick) for term in inputs[source]]
    return result


def _product(x: TensorVariable, inputs: list[list[Term]]) -> list[Term]:
    node, shape = x.owner, shape_of(x)
    (source, *more) = (i for i, terms in enumerate(inputs) if terms)
    if more:
        raise Refusal("it scales a product of two Gaussian variables, which is not Gaussian")
    others = [value for i, value in enumerate(node.inputs) if i != source]
    before = shape_of(node.inputs[source])
    if not ops.is_matrix_product(node):
        terms = _broadcast(inputs[source], before, shape)
        for other in others:
            terms = _scaled(
                terms, 1 / other.astype("float64") if is_elemwise(x, ps.TrueDiv) else other, shape
            )
        return terms
    if not is_fixed(others[0]):
        return [_correlated(term, others[0], source == 0, before, shape) for term in inputs[source]]
    other = evaluate(others[0])
    if sparse.issparse(other):
        by = sparse.kron(other, sparse.eye_array(before[1]), format="csr")
    else:
        check_size(int(np.prod(shape)) * (before[-1] if source == 0 else before[-2]))
        left, right = (positions(before), other) if source == 0 else (other, positions(before))
        pair = np.broadcast_arrays(left[..., :, None, :], np.swapaxes(right, -1, -2)[..., None, :, :])
        index, weights = (pair[i].reshape(-1, left.shape[-1]) for i in (source, 1 - source))
        by = selection(index, int(np.prod(before)), weights)
    return [term.mapped(sparse.csr_array(by)) for term in inputs[source]]


def _correlated(
    term: Term, matrix: TensorVariable, on_right: bool, before: tuple[int, ...], shape: tuple[int, ...]
) -> Term:
    """A Cholesky factor times independent effects of one size has the covariance that was factored."""
    covariance = gram(matrix, on_right) if np.prod(shape_of(matrix)[:-2]) == 1 else None
    fits = term.is_independent and np.prod(before) == np.prod(shape)
    if covariance is None or not fits or np.ptp(variances := term.block.variances(term.on_block())):
        raise Refusal("its coefficients are multiplied by a random matrix")
    order = np.moveaxis(positions(shape), -1 if on_right else -2, -1).reshape(-1, shape_of(matrix)[-1])
    remark = "; ".join(
        filter(None, (x.owner.op.remark for x in parents([matrix]) if isinstance(x.owner.op, Root)))
    )
    covariance = covariance[(0,) * (matrix.ndim - 2)] if matrix.ndim > 2 else covariance
    return term.becomes(Dense(order.shape, covariance * variances[0], remark=remark), order)


def _scaled(terms: list[Term], factor: TensorVariable, shape: tuple[int, ...]) -> list[Term]:
    if not is_fixed(factor):
        return [term.times(factor, shape) for term in terms]
    if ((values := np.broadcast_to(evaluate(factor), shape).reshape(-1, 1)) == 1).all():
        return terms
    return [term.mapped(selection(np.arange(len(values)), len(values), values)) for term in terms]


def _broadcast(terms: list[Term], before: tuple[int, ...], after: tuple[int, ...]) -> list[Term]:
    if before == after or not terms:
        return terms
    repeat = selection(np.broadcast_to(positions(before), after).ravel(), int(np.prod(before)))
    return [term.mapped(repeat) for term in terms]
