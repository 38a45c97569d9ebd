"""Build sparse matrices that act on flattened arrays."""

from typing import Any

import numpy as np
import pytensor.sparse
from scipy import sparse

from predcp._backend.arrays import Array, is_symbolic
from predcp._backend.ops import Refusal

MOST_ENTRIES = 50_000_000


def check_size(entries: int, most: int = MOST_ENTRIES) -> None:
    if entries > most:
        raise Refusal(
            f"the map from its coefficients to the predictor has more than {most:,} entries "
            "(to centre an effect, use ZeroSumNormal)"
        )


def applied(A: sparse.csr_array, x: Array) -> Array:
    """Return A @ x, for a vector that may be a graph."""
    if not is_symbolic(x):
        return A @ x
    if np.diff(A.indptr).max() > 1:
        return pytensor.sparse.structured_dot(sparse.csr_matrix(A), x[:, None])[:, 0]
    index = np.zeros(A.shape[0], int)
    index[np.diff(A.indptr) > 0] = A.indices
    return x[index] * A.sum(axis=1)


def pairs_by_row(A: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Return P, i and j such that diag(AΣAᵀ) = P @ Σ[i, j] for any symmetric Σ."""
    counts = np.diff(A.indptr).astype(int)
    check_size(np.sum(counts**2))
    row = np.repeat(np.arange(len(counts)), counts**2)
    within = np.arange(len(row)) - (np.cumsum(counts**2) - counts**2)[row]
    left, right = A.indptr[row] + np.divmod(within, counts[row])
    i, j = np.sort([A.indices[left], A.indices[right]], axis=0).astype(int)
    pairs, column = np.unique(i * A.shape[1] + j, return_inverse=True)
    P = sparse.csr_array((A.data[left] * A.data[right], (row, column)), shape=(len(counts), len(pairs)))
    return P, *np.divmod(pairs, A.shape[1])


def positions(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def row_squares(A: sparse.csr_array) -> np.ndarray:
    """Return the sum of squares of each row."""
    return A.power(2) @ np.ones(A.shape[1])


def summation(shape: tuple[int, ...], axes: tuple[int, ...]) -> sparse.csr_array:
    """Return the matrix that sums over some axes."""
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    return selection(np.broadcast_to(positions(kept), shape).ravel(), int(np.prod(kept))).T.tocsr()


def selection(index: np.ndarray, size: int, weights: Any = 1.0) -> sparse.csr_array:
    """Return the matrix whose row i is the sum over j of weights[i, j] at column index[i, j]."""
    index = index[:, None] if index.ndim == 1 else index
    data = np.array(np.broadcast_to(weights, index.shape), dtype=float).ravel()
    return sparse.csr_array(
        (data, index.ravel(), np.arange(len(index) + 1) * index.shape[1]), (len(index), size)
    )
