"""Read effects with an LKJ correlation matrix as independent ones.

The correlations average to zero under that prior, so the variance of a row, averaged over them, needs only
the sds. That the covariance is diag(sd)·R·diag(sd) is an identity between analytic functions, which one
arbitrary point proves.
"""

from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.multivariate import LKJCorrRV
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
from predcp._backend.sparse_maps import positions
from predcp._blocks.base import definition_of, effects_of
from predcp._blocks.independent import Independent
from predcp._blocks.zero_sum import ZeroSum


def is_correlation(x: Variable) -> bool:
    return hasattr(x.tag, "correlations") or (x.owner is not None and isinstance(x.owner.op, LKJCorrRV))


def factor_of(x: TensorVariable) -> TensorVariable:
    """The Cholesky factor of the correlation matrix. A vine has (1 + r)/2 for each partial correlation."""
    if isinstance(x.owner.op, LKJCorrRV):
        return x
    below = np.tril_indices(n := x.tag.correlations, -1)
    log_left = pt.zeros((n, n))[below].set(pt.log(4 * x * (1 - x)) / 2)
    return pt.as_tensor(np.eye(n))[below].set(2 * x - 1) * pt.exp(log_left.cumsum(axis=1) - log_left)


def uncorrelated(x: TensorVariable) -> TensorVariable | None:
    """If x is an `MvNormal` or a Cholesky product with LKJ correlations, the same without them."""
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
    """Whether this operand holds correlations, and no effects yet."""
    *batch, rows, columns = shape_of(x)
    square = rows == columns and np.prod(batch) == 1
    return square and _has_correlations(x) and not any(effects_of(y.owner.op, y) for y in parents([x]))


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
    """What is computed from random variables on the way to x."""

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
            rows = np.unique(evaluate(traced).reshape(-1, shape_of(z)[-1]).astype(int), axis=0)
            if len(np.unique(rows)) == rows.size and _are_independent(rows, effects.block):
                return z
    raise Refusal("a Cholesky factor multiplies something other than independent, zero-mean normal effects")


def _are_independent(rows: np.ndarray, block: object) -> bool:
    if isinstance(block, ZeroSum):
        which, at = np.divmod(rows, np.prod(block.shape[-block.axes :]))
        return not np.ptp(at, axis=1).any() and not np.ptp(which, axis=0).any()
    return type(block) is Independent
