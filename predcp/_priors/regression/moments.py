"""Sum over the rows of a design once, for the means and covariances of its columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from predcp._reference.design import ROUNDING


@dataclass(frozen=True, eq=False)
class Moments:
    """An observation has one row, or under a softmax one for each pair of classes. Each has its own means."""

    means: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, X: sparse.csr_array, weights: np.ndarray, width: int) -> "Moments":
        """The weights are by observation, and add up to 1. A variance of rounding error is given as 0."""
        means, covariances = zip(*(_of_rows(X[i::width], weights) for i in range(width)), strict=True)
        found = cls(np.array(means), np.mean(covariances, axis=0))
        varies = found.covariance.diagonal() > ROUNDING**2 * np.mean(found.means**2, axis=0)
        return cls(found.means, found.covariance * varies * varies[:, None])

    def of_columns(self, at: np.ndarray) -> "Moments":
        return Moments(self.means[:, at], self.covariance[np.ix_(at, at)])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Return each column's sd, or for a constant its size, or for a column of zeros 1."""
        variances, squares = self.covariance.diagonal(), self.about_zero.diagonal()
        return np.sqrt(np.select([variances > 0, squares > 0], [variances, squares], 1.0))

    @cached_property
    def about_zero(self) -> np.ndarray:
        return self.covariance + self.means.T @ self.means / len(self.means)


def _of_rows(X: sparse.csr_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dense columns are centred first, since one far from zero would lose its variance to rounding."""
    is_dense = np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0] / 4
    dense, rest = X[:, is_dense].toarray(), X[:, ~is_dense]
    means = weights @ X
    dense -= means[is_dense]
    dense -= weights @ dense
    weighted, covariance = dense * weights[:, None], np.empty((X.shape[1],) * 2)
    covariance[np.ix_(is_dense, is_dense)] = weighted.T @ dense
    covariance[np.ix_(~is_dense, is_dense)] = across = rest.T @ weighted
    covariance[np.ix_(is_dense, ~is_dense)] = across.T
    squares = (rest.T @ rest.multiply(weights[:, None])).toarray()
    covariance[np.ix_(~is_dense, ~is_dense)] = squares - np.outer(means[~is_dense], means[~is_dense])
    return means, covariance
