"""Define the variance v of each row's linear predictor at τ = 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.sparse
import pytensor.tensor as pt
from scipy import sparse

from predcp._backend import Array, inputs, xp
from predcp._backend.tree import SymbolicTree
from predcp._reference.one_pass import Squares

_OFF_CENTRE = 1.5
"""A column whose mean is this many sds from zero has its share of v more than tripled."""
ROUNDING = 1e-13
"""A column this small cannot be told from the rounding errors of ordinary numbers."""


def matrix(X: Any) -> Array:
    """Return X as rows by columns. A vector is one column."""
    X = inputs.array(X, "X")
    if X.ndim not in (1, 2):
        raise ValueError(f"X must be a matrix of rows by columns, but has {X.ndim} dimensions. Reshape it.")
    X = X[:, None] if X.ndim == 1 else X
    for count, unit in zip(shape(X), ("row", "column"), strict=True):
        if count == 0:
            raise ValueError(f"X has no {unit}s. Pass at least one {unit}.")
    return X


def shape(X: Array) -> tuple[int | None, ...]:
    return X.type.shape if xp.is_symbolic(X) else X.shape


def off_centre(X: Array) -> np.ndarray:
    """Return the positions of the columns that are far from centred."""
    mean = np.ravel(X.mean(axis=0))
    mean_square = np.ravel((X.multiply(X) if sparse.issparse(X) else X**2).mean(axis=0))
    return np.flatnonzero(mean**2 > _OFF_CENTRE**2 * (mean_square - mean**2))


def is_constant(X: np.ndarray) -> bool:
    """Say whether every row is the same, to rounding."""
    return not X.size or bool(np.ptp(X, axis=0).max() <= 100 * ROUNDING * abs(X).max())


def is_zero(x: np.ndarray) -> bool:
    """Say whether a column holds nothing but rounding errors, and not measurements in small units.

    Errors above `ROUNDING` are known by their digits. A difference of larger numbers is a multiple of 2⁻⁵²,
    and so is a sine or a cosine at its zero, less a multiple of the error in π/2. Measurements are neither.
    """
    size = np.sqrt(np.mean(np.square(x, dtype=float))) if x.size else 0
    if not ROUNDING <= size < 1000 * ROUNDING:
        return bool(size < ROUNDING)
    steps = np.diff(np.unique(x)) * 2.0**52
    errors = np.arange(2**17) * (np.cos(np.pi / 2) * 2.0**52)
    found, possible = (np.round(abs(y - np.round(y)), 8) for y in (steps, errors))
    return len(steps) > 1 and bool(np.isin(found, possible).mean() > 0.5)


@dataclass(frozen=True, eq=False)
class Design(SymbolicTree):
    """v = squares @ variances. With random scales it stays a product, which a sum over rows can reorder."""

    squares: Array
    """This is X squared elementwise, or v itself if there are no variances."""
    variances: Array | None = None
    X: Array | None = None
    scales: Array | None = None
    """These two are what it was made from, if they are known. The joint divergence needs them."""

    @classmethod
    def of(cls, X: Array, scales: Array) -> "Design":
        """X comes from `matrix`, and scales is a scalar or has one value per column."""
        with np.errstate(over="ignore", invalid="ignore"):
            squares, variances = sparse.csr_matrix(X.multiply(X)) if sparse.issparse(X) else X**2, scales**2
            if scales.ndim == 0:
                ones = (pt if xp.is_symbolic(X) else np).ones(X.shape[1])
                squares, variances = cls(squares, ones).v()[:, None], variances[None]
            if not xp.is_symbolic(X, scales):
                squares, variances = squares @ variances, None
        return cls(squares, variances, X.copy(order="K") if isinstance(X, np.ndarray) else X, scales)

    def v(self) -> Array:
        if self.variances is None:
            return self.squares
        if not xp.is_symbolic(self.squares, self.variances):
            return self.squares @ self.variances
        if sparse.issparse(self.squares):
            return pytensor.sparse.structured_dot(self.squares, self.variances[:, None])[:, 0]
        shares_x = isinstance(self.X, np.ndarray) and self.X.shape == self.squares.shape
        return pt.dot(Squares()(self.X) if shares_x else self.squares, self.variances)

    def total(self, weights: Array) -> Array:
        """Return Σ weights · v. With fixed X and weights, its graph costs one pass over the columns."""
        if self.variances is None or xp.is_symbolic(self.squares, weights):
            return xp.total(weights * self.v())
        return xp.total((self.squares.T @ np.broadcast_to(weights, self.squares.shape[0])) * self.variances)

    def mixed(self, shares: sparse.sparray) -> "Design":
        """Return the design whose v is `shares @ v`, for fixed squares."""
        if self.variances is None:
            return Design(shares @ np.broadcast_to(self.squares, shares.shape[1]))
        squares = shares @ self.squares
        return Design(squares.toarray() if sparse.issparse(squares) else squares, self.variances)

    def fixed_pattern(self) -> Array:
        """Return numbers that are zero only where v is sure to be, and finite only where it can be."""
        if xp.is_symbolic(self.squares):
            return np.float64(1)
        return self.squares if self.variances is None else self.squares @ np.ones(self.squares.shape[1])

    def moving_rows(self) -> np.ndarray | None:
        """Return where v is not zero, if all variances that make any of v positive agree on that."""
        if xp.is_symbolic(self.squares):
            return None
        nonzero = self.squares != 0
        rows, columns = (np.ravel(nonzero.sum(axis=axis)) > 0 for axis in (1, 0))
        return rows if nonzero.sum() == rows.sum() * columns.sum() else None
