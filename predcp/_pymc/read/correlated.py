"""Read correlated effects: a few for each group, as an `MvNormal` or as a random matrix times normals.

Under an LKJ prior the correlations average to zero, so the variance of a row, averaged over them, needs only
the sds. That the covariance is diag(sd)·R·diag(sd) is an identity between analytic functions, which one
arbitrary point proves.
"""

from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import ExtractDiag
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.random.basic import MvNormalRV

from predcp._backend import ops
from predcp._backend.graphs import evaluate, interpreted, is_fixed, is_random_variable, parents, substitute
from predcp._backend.ops import Refusal, dist_params, is_elemwise, shape_of
from predcp._backend.sparse_maps import positions, selection
from predcp._blocks.base import definition_of, effects_of
from predcp._blocks.dense import Dense, Root, gram
from predcp._blocks.independent import Independent
from predcp._blocks.zero_sum import ZeroSum
from predcp._description import LinearMap
from predcp._pymc.covariances import factor_of, is_correlation
from predcp._pymc.read.exponentials import exponent_of


def mixed(effects: LinearMap, product: TensorVariable, side: int) -> LinearMap:
    """Return the map to a product with a random matrix L, in which each group has covariance L·Lᵀ."""
    matrix, picks, shape = product.owner.inputs[1 - side], effects.on_block(), shape_of(product)
    root, k = matrix if side else matrix.mT, shape[-1 - side]
    is_square = shape_of(matrix)[-2:] == (k, k) and np.prod(shape_of(matrix)) == k * k
    are_alike = (
        (np.diff(picks.indptr) == 1).all() and not np.ptp(picks.data) and not effects.has_local_factors
    )
    if not (is_square and are_alike and isinstance(effects.block, Independent)):
        raise Refusal("coefficients are multiplied by a random matrix")
    lines = np.moveaxis(picks.indices.reshape(shape), -1 - side, -1)
    if (groups := _groups(lines, effects.block.shape)) is None:
        raise Refusal("coefficients are multiplied by a random matrix in groups that overlap")
    places = np.zeros(effects.block.size, int)
    places[groups.ravel()] = np.arange(groups.size)
    covariance = root @ root.mT if (found := gram(root)) is None else found
    remark = "; ".join(
        filter(None, (x.owner.op.remark for x in parents([matrix]) if isinstance(x.owner.op, Root)))
    )
    to_rows = selection(places[picks.indices], groups.size, picks.data[0])
    return effects.becomes(Dense(groups.shape, covariance, remark=remark), to_rows, mixing=(root, groups))


def _groups(lines: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the positions of each group's effects in a variable, given those that lie along a last axis.

    They must not overlap. If they are lines of the variable itself, those that are never read are included.
    """
    seen = np.unique(lines.reshape(-1, k := lines.shape[-1]), axis=0)
    for axis in np.flatnonzero(np.equal(shape, k)):
        groups = np.moveaxis(positions(shape), axis, -1).reshape(-1, k)
        if np.array_equal(groups[np.isin(groups[:, 0], seen[:, 0])], seen):
            return groups
    return seen if len(np.unique(seen)) == seen.size else None


def uncorrelated(x: TensorVariable) -> TensorVariable | None:
    """Return an `MvNormal` or a Cholesky product without its LKJ correlations, or None if it has none."""
    if isinstance(x.owner.op, MvNormalRV):
        mean, covariance = dist_params(x)
        if not _has_correlations(covariance):
            return None
        sds = _sds(covariance, is_factor=False)
        return pt.random.normal(
            mean, sds, size=shape_of(x), rng=pt.random.shared_rng(seed=0), return_next_rng=True
        )[1]
    if ops.is_matrix_product(x.owner):
        left, right = x.owner.inputs
        if _is_mixing(right):
            return _standard(left) * _sds(right.mT, is_factor=True)
        if _is_mixing(left):
            return (_standard(right.mT) * _sds(left, is_factor=True)).mT
    return None


def _has_correlations(x: TensorVariable) -> bool:
    return any(map(is_correlation, parents([x])))


def _is_mixing(x: TensorVariable) -> bool:
    """Return whether this operand holds correlations, and no effects yet."""
    *batch, rows, columns = shape_of(x)
    square = rows == columns and np.prod(batch) == 1
    if not (square and _has_correlations(x)):
        return False
    # A normal variable in an exponent is the log of an sd.
    inside = walk(
        [x], lambda y: [] if is_random_variable(y) or exponent_of(y) or not y.owner else y.owner.inputs
    )
    return not any(effects_of(y.owner.op, y) for y in inside if is_random_variable(y))


def _sds(matrix: TensorVariable, is_factor: bool) -> TensorVariable:
    """Find, in the graph of a covariance or of a factor of it, the vector of its sds."""
    n, given = shape_of(matrix)[-1], parents([matrix])
    (correlation, *more), inner = filter(is_correlation, given), list(_inside(matrix))
    if more or np.prod(shape_of(matrix)) != n * n or shape_of(factor_of(correlation)) != (n, n):
        raise Refusal("its effects have several correlation matrices, or part of one")
    if not all(map(_is_analytic, inner)):
        raise Refusal("the covariance of its effects is built in a way that cannot be read")
    found = [
        y.ravel()
        for y in dict.fromkeys([*inner, *given])
        if y.dtype.startswith("float")
        and np.prod(shape_of(y)) in (1, n)
        and correlation not in ancestors([y])
    ]
    found.append(pt.ones(1))
    rng = np.random.default_rng(0)
    point = [rng.uniform(0.55, 0.95, shape_of(y)) for y in given]
    if correlation.ndim == 2:
        chol = np.tril(point[given.index(correlation)])
        point[given.index(correlation)] = chol / np.linalg.norm(chol, axis=1, keepdims=True)
    value, factor, *values = interpreted(given, [matrix.reshape((n, n)), factor_of(correlation), *found])(
        *point
    )
    covariance = value @ value.T if is_factor else value
    tolerance = np.sqrt(np.finfo(matrix.dtype).eps)
    for y, sds in zip(found, values, strict=True):
        if np.allclose(covariance, (chol := sds[:, None] * factor) @ chol.T, rtol=tolerance, atol=0):
            return y
    raise Refusal(
        "the covariance of its effects is not diag(sd) @ R @ diag(sd), with R the LKJ correlation matrix (a "
        "Cholesky factor multiplies as `chol @ z` or `z @ chol.T`, and LKJCorr gives the factor of R)"
    )


def _inside(x: TensorVariable) -> Iterator[TensorVariable]:
    """Yield what is computed from random variables on the way to x."""

    def is_computed(y: Variable) -> bool:
        return not is_random_variable(y) and not is_fixed(y)

    return filter(is_computed, walk([x], lambda y: y.owner.inputs if is_computed(y) else []))


def _is_analytic(x: TensorVariable) -> bool:
    node = x.owner
    if (inner := definition_of(node.op, x)) is not None:
        return all(map(_is_analytic, _inside(inner)))
    if linear := ops.summed_inputs(node):
        return all(is_fixed(y) for i, y in enumerate(node.inputs) if i not in linear)
    op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
    powers = is_elemwise(x, ps.Exp, ps.Log, ps.Pow, ps.Sqr, ps.Sqrt, ps.Reciprocal)
    return powers or bool(ops.multiplied_inputs(node)) or isinstance(op, Cholesky | ExtractDiag)


def _standard(z: TensorVariable) -> TensorVariable:
    """Check that each row of z holds independent zero-mean effects of one size, and mixes no other row's."""
    source = z
    while source.owner and ops.rearranged_inputs(source.owner) == range(1):
        source = source.owner.inputs[0]
    effects = source.owner and effects_of(source.owner.op, source)
    if effects and ops.is_zero(effects.mean) and np.prod(shape_of(effects.sd)) == 1:
        numbers = pt.constant(positions(effects.block.shape).astype("float64"))
        if is_fixed(traced := substitute(z, {source: numbers}.get)):
            groups = _groups(evaluate(traced).astype(int), effects.block.shape)
            if groups is not None and _are_independent(groups, effects.block):
                return z
    raise Refusal("a Cholesky factor multiplies something other than independent, zero-mean normal effects")


def _are_independent(rows: np.ndarray, block: object) -> bool:
    if isinstance(block, ZeroSum):
        which, at = np.divmod(rows, np.prod(block.shape[-block.axes :]))
        return not np.ptp(at, axis=1).any() and not np.ptp(which, axis=0).any()
    return type(block) is Independent
