"""Zero-mean Gaussian vectors, and the variances of linear maps of them, with no dense covariance."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Block:
    """Independent standard normals. `origin` is the model variable that the randomness comes from."""

    origin: object
    size: int

    def variances(self, A: sparse.csr_array) -> np.ndarray:
        """Return diag(AΣAᵀ)."""
        return A.multiply(A).sum(axis=1)


@dataclass(frozen=True, eq=False)
class ZeroSum(Block):
    """Standard normals less their mean along each of the last few axes."""

    shape: tuple[int, ...]
    axes: int

    def variances(self, A: sparse.csr_array) -> np.ndarray:
        # Σ is a product of (I − mean) over the axes. Expand the product.
        last, total = range(len(self.shape) - self.axes, len(self.shape)), np.zeros(A.shape[0])
        for count in range(self.axes + 1):
            for axes in itertools.combinations(last, count):
                add_up = summation(self.shape, axes)
                total += (-1) ** count * super().variances(A @ add_up.T) * add_up.shape[0] / add_up.shape[1]
        return np.where(total > 1e-13 * super().variances(A), total, 0.0)


@dataclass(frozen=True, eq=False)
class Walk(Block):
    """Independent random walks, one to each row of `spread`, which holds their variance at each time."""

    spread: np.ndarray

    def variances(self, A: sparse.csr_array) -> np.ndarray:
        # The steps between two times that a row reads count with the sum of its weights from then on.
        A = A.sorted_indices()
        row = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))
        first = (np.diff(row, prepend=-1) != 0) | (
            np.diff(A.indices // self.spread.shape[1], prepend=-1) != 0
        )
        spread = self.spread.ravel()[A.indices]
        steps = np.where(first, spread, np.diff(spread, prepend=0))
        onward = pd.Series(A.data[::-1]).groupby(np.cumsum(first)[::-1]).cumsum().to_numpy()[::-1]
        return np.bincount(row, onward**2 * steps, minlength=A.shape[0])


def summation(shape: tuple[int, ...], axes: tuple[int, ...]) -> sparse.csr_array:
    """The matrix that sums a flattened array over some axes."""
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    target = np.broadcast_to(positions(kept), shape).ravel()
    entries = np.ones(target.size), (target, np.arange(target.size))
    return sparse.csr_array(entries, shape=(int(np.prod(kept)), target.size))


def positions(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)
