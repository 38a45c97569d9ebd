"""Sparse matrices that act on flattened arrays."""

from typing import Any

import numpy as np
from scipy import sparse


def positions(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def row_squares(A: sparse.csr_array) -> np.ndarray:
    """The sum of squares of each row."""
    return A.power(2) @ np.ones(A.shape[1])


def summation(shape: tuple[int, ...], axes: tuple[int, ...]) -> sparse.csr_array:
    """The matrix that sums over some axes."""
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    return selection(np.broadcast_to(positions(kept), shape).ravel(), int(np.prod(kept))).T.tocsr()


def selection(index: np.ndarray, size: int, weights: Any = 1.0) -> sparse.csr_array:
    """The matrix whose row i is the sum over j of weights[i, j] at column index[i, j]."""
    index = index[:, None] if index.ndim == 1 else index
    data = np.array(np.broadcast_to(weights, index.shape), dtype=float).ravel()
    return sparse.csr_array(
        (data, index.ravel(), np.arange(len(index) + 1) * index.shape[1]), (len(index), size)
    )
