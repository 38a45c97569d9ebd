"""Some blocks give their covariances one pair of elements at a time."""

from abc import abstractmethod

import numpy as np
from scipy import sparse

from predcp._backend import Array, xp
from predcp._backend.sparse_maps import applied, check_size, pairs_by_row
from predcp._blocks.base import Block


class Pairwise(Block):
    """Independent series lie along the last axis."""

    @abstractmethod
    def covariances(self, series: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> Array:
        """Return the covariance of two times of a series, for each element of the arguments."""

    def variances(self, A: sparse.csr_array) -> Array:
        used = np.unique(A.indices)
        A = A[:, used]
        if not len(used):
            return np.zeros(A.shape[0])
        if np.sum(np.diff(A.indptr) ** 2.0) <= len(used) * max(A.shape):
            weights, first, second = pairs_by_row(A)
            v = applied(weights, self._between(used[first], used[second]))
        else:  # Rows that read most of the elements share their pairs.
            check_size(len(used) * max(A.shape))
            first, second = (x.ravel() for x in np.meshgrid(used, used))
            A = A.toarray()
            v = xp.total((A @ self._between(first, second).reshape((len(used), -1))) * A, axis=1)
        return v if xp.is_symbolic(v) else np.maximum(v, 0)

    def _between(self, first: np.ndarray, second: np.ndarray) -> Array:
        (series, s), (other, t) = (np.divmod(x, self.shape[-1]) for x in (first, second))
        values = self.covariances(series, np.minimum(s, t), np.maximum(s, t))
        return values if (series == other).all() else values * (series == other)
