"""Compute the eigenvalues of a weighted design's Gram matrix, for the joint divergence."""

import numpy as np
import pytensor.sparse
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from scipy import sparse

from predcp._backend import Array, xp
from predcp._reference.design import shape
from predcp._storage import Stored

_LARGEST = 10_000
"""A Gram matrix with this many rows takes 800 MB, and minutes to decompose."""

_is_finite = xp.either(np.isfinite, lambda x: ~(pt.isnan(x) | pt.isinf(x)))


class _Eigenvalues(Stored, OpFromGraph):
    """One decomposition serves the values and their gradient, where `eigvalsh` would take two."""

    @classmethod
    def of(cls, gram: Array) -> Array:
        return cls([inner := gram.type()], [pt.linalg.eigh(inner, driver="evd")[0]], inline=True)(gram)

    def pullback(self, inputs: list[Array], outputs: list[Array], cotangents: list[Array]) -> list[Array]:
        vectors = pt.linalg.eigh(inputs[0], driver="evd")[1]
        return [(vectors * cotangents[0]) @ vectors.T]


_eigenvalues = xp.either(np.linalg.eigvalsh, _Eigenvalues.of)


def spectrum(X: Array, by_row: Array, by_column: Array) -> Array:
    """Return the eigenvalues of R^½·X·C·Xᵀ·R^½, or of its twin by columns if that is smaller.

    R and C are diagonal, and each is given as a vector or as one number. Rounding may move an eigenvalue by
    1e-16 of the largest, which moves κ by as little. The gradient needs no gap between eigenvalues.
    """
    rows, columns = (np.inf if length is None else length for length in shape(X))
    if _LARGEST < min(rows, columns) < np.inf:
        raise ValueError(
            f"divergence='joint' would decompose a matrix of {min(rows, columns):,} rows and columns, "
            f"and the limit is {_LARGEST:,}. Use divergence='kl' or 'fisher'."
        )
    wide, outer, inner = (X, by_row, by_column) if rows <= columns else (X.T, by_column, by_row)
    gram = _gram(wide, inner)
    if np.ndim(outer):
        root = xp.where(xp.unequal(outer, 0), xp.sqrt(xp.where(xp.unequal(outer, 0), outer, 1.0)), 0.0)
        gram = root[:, None] * gram * root
    else:
        gram = gram * outer
    # LAPACK raises on what is not finite, where a sampler needs NaN.
    valid = _is_finite(xp.total(gram))
    values = _eigenvalues(xp.where(valid, gram, 0.0))
    return xp.where(valid, xp.where(values > 0, values, 0.0), np.nan)


def _gram(wide: Array, weights: Array) -> Array:
    """Return wide·diag(weights)·wideᵀ, dense."""
    if not sparse.issparse(wide):
        if np.ndim(weights) == 0:
            return (wide @ wide.T) * weights
        return (wide * weights) @ wide.T
    if np.ndim(weights) == 0:
        return (wide @ wide.T).toarray() * weights
    if not xp.is_symbolic(weights):
        return (wide.multiply(weights) @ wide.T).toarray()
    wide = sparse.csc_matrix(wide)
    size, counts = wide.shape[0], np.diff(wide.indptr).astype(np.int64)
    if counts @ counts > size * len(counts):
        return _gram(wide.toarray(), weights)
    return pytensor.sparse.structured_dot(_pairs(wide, counts), weights[:, None]).reshape((size, size))


def _pairs(wide: sparse.csc_matrix, counts: np.ndarray) -> sparse.csc_matrix:
    """Column l holds the outer product of column l of `wide` with itself, flattened."""
    size, pointers = wide.shape[0], np.append(0, np.cumsum(counts**2))
    column = np.repeat(np.arange(len(counts)), counts**2)
    first, second = wide.indptr[column] + np.divmod(np.arange(len(column)) - pointers[column], counts[column])
    places = wide.indices[first] * size + wide.indices[second]
    return sparse.csc_matrix((wide.data[first] * wide.data[second], places, pointers), (size**2, len(counts)))
