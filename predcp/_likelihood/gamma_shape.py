"""Define the gamma families in which η moves the shape α."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from predcp._backend import Array, xp
from predcp._likelihood.continuous import Broadcast, clipped_shape, log_gamma
from predcp._likelihood.family import Family
from predcp._likelihood.outcomes import Outcomes
from predcp._numerics.trigamma import shape_score, trigamma_excess


class GammaShape(Family, named=False):
    """log α and the log of the mean μ are linear in η, with slopes a and b.

    Those two are orthogonal, so the information is a²·h(α) + b²·α, where h(α) = α²·ψ′(α) − α.
    """

    slopes: ClassVar[tuple[int, int]]

    @abstractmethod
    def log_shape_and_mean(self, eta: Array) -> tuple[Array, Array]: ...

    def log_information(self, eta: Array) -> Array:
        (a, b), log_alpha = self.slopes, self.log_shape_and_mean(eta)[0]
        by_shape = xp.log(a**2 * trigamma_excess(log_alpha))
        return by_shape + xp.softplus(log_alpha + np.log(b**2) - by_shape) if b else by_shape

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        log_alpha, log_mean = self.log_shape_and_mean(eta)
        return self._score(np.exp(log_alpha), np.log(y) - log_mean, lambda x: x)

    def outcomes(self, eta: Array) -> Outcomes:
        log_alpha, log_mean = self.log_shape_and_mean(eta)
        return log_gamma(
            alpha := clipped_shape(log_alpha), log_mean, lambda z, rows: self._score(alpha, z, rows)
        )

    def _score(self, alpha: Array, z: Array, rows: Broadcast) -> Array:
        """Return a·α·[log α + z − ψ(α)] + (b − a)·α·(exp(z) − 1), where z = log(y/μ)."""
        a, b = self.slopes
        by_shape = a * shape_score(alpha, z + rows(xp.log(alpha)), rows)
        return by_shape if a == b else by_shape + (b - a) * rows(alpha) * xp.expm1(z)
