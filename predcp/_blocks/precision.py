"""Find variances under a sparse precision matrix, whose inverse is never formed."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

_AT_ONCE = 1_000_000
"""One batch of right-hand sides has at most this many entries."""


class Factored:
    """Hold a positive definite matrix as L D Lᵀ, in an order that keeps L sparse."""

    def __init__(self, precision: sparse.sparray) -> None:
        options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        self._lu = splu(sparse.csc_array(precision), **options)
        self.solve = self._lu.solve

    def inverse_diagonal(self) -> np.ndarray:
        """Use Takahashi's recurrence: a column of the inverse, on L's pattern, follows from its parent."""
        L, pivots = sparse.tril(self._lu.L, -1, format="csc"), self._lu.U.diagonal()
        L.eliminate_zeros()
        rows, values = (np.split(x, L.indptr[1:-1]) for x in (L.indices, L.data))
        # An entry that underflowed is missing from L, and the recurrence needs its place.
        fronts = [np.append(j, np.sort(these)) for j, these in enumerate(rows)]
        children = np.zeros(len(rows), int)
        for j in range(len(rows)):
            if len(below := fronts[j][1:]):
                fronts[below[0]] = np.union1d(fronts[below[0]], below)
                children[below[0]] += 1

        diagonal, inverses = np.empty(len(rows)), dict[int, np.ndarray]()
        for j in reversed(range(len(rows))):
            below = fronts[j][1:]
            inverse, column = np.empty((len(below) + 1,) * 2), np.zeros(len(below))
            if len(below):
                at = np.searchsorted(fronts[parent := below[0]], below)
                inverse[1:, 1:] = inverses[parent][at][:, at]
                children[parent] -= 1
                if not children[parent]:
                    del inverses[parent]
            column[np.searchsorted(below, rows[j])] = values[j]
            inverse[0, 1:] = inverse[1:, 0] = -inverse[1:, 1:] @ column
            inverse[0, 0] = diagonal[j] = 1 / pivots[j] - column @ inverse[0, 1:]
            if children[j]:
                inverses[j] = inverse
        return diagonal[self._lu.perm_c]


def variances(
    A: sparse.csr_array, marginal: np.ndarray, times: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return diag(AΣAᵀ) from Σ's diagonal and, for rows of several entries, its product with columns."""
    v, several = A.power(2) @ marginal, np.flatnonzero(np.diff(A.indptr) > 1)
    step = max(_AT_ONCE // A.shape[1], 1)
    for start in range(0, len(several), step):
        columns = A[rows := several[start : start + step]].toarray().T
        found = np.sum(columns * times(columns), axis=0)
        v[rows] = np.where(found > 1e-13 * v[rows], found, 0.0)
    return v
