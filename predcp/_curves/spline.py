"""Define an increasing curve through values of log κ that are one unit of log τ apart."""

from dataclasses import dataclass

import numpy as np
from scipy import interpolate

from predcp._backend import Array, xp
from predcp._curves.curve import Curve

MOST_KNOTS = 160


@dataclass(frozen=True, eq=False)
class Spline(Curve):
    """It is cubic in pieces, and a power of τ outside. The gap to a ceiling closes like 1/√τ.

    Every array has a fixed shape, so that compiled JAX code can take a new curve as an argument.
    """

    start: Array
    pieces: Array
    coefficients: Array
    """Its axes are the piece and the falling power."""
    log_factor: Array
    """This is a factor on κ, which may be random."""
    bounded: bool

    @classmethod
    def through(cls, start: float, log_kappa: np.ndarray, bounded: bool, log_factor: Array = 0.0) -> "Spline":
        knots, rises = np.arange(len(log_kappa)), np.pad(np.diff(log_kappa), 1, mode="edge")
        # Slopes of at most three times the rises on either side keep a cubic monotone (Fritsch and Carlson
        # 1980). The lower limit keeps the density away from zero.
        least = np.minimum(rises[:-1], rises[1:])
        slopes = np.clip(interpolate.CubicSpline(knots, log_kappa)(knots, 1), least / 4, 2.9 * least)
        if abs(slopes[0] - (power := round(slopes[0]))) < 0.02 * power:  # As for any smooth predictor.
            slopes[0] = power
        coefficients = interpolate.CubicHermiteSpline(knots, log_kappa, slopes).c.T
        padded = np.pad(coefficients, [(0, MOST_KNOTS - len(coefficients)), (0, 0)])
        return cls(np.float64(start), np.int64(len(coefficients)), padded, log_factor, bounded)

    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        position = log_tau - self.start
        value, slope = self._inside(xp.clip(position, 0, self.pieces))
        below, above = xp.excess(-position, 0), xp.excess(position, self.pieces)
        if not self.bounded:
            return value + slope * (above - below), xp.log(slope)
        return value - slope * (2 * xp.expm1(-above / 2) + below), xp.log(slope) - above / 2

    def log_ceiling(self) -> Array | None:
        if not self.bounded:
            return None
        value, slope = self._inside(self.pieces * 1.0)
        return value + 2 * slope

    def _inside(self, position: Array) -> tuple[Array, Array]:
        piece = xp.searchsorted(np.arange(1.0, MOST_KNOTS), xp.stop_gradient(position))
        row, u = xp.take(self.coefficients, piece), position - piece
        a, b, c, d = (row[..., power] for power in range(4))
        return ((a * u + b) * u + c) * u + d + self.log_factor, (3 * a * u + 2 * b) * u + c
