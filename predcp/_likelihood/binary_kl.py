"""Compute the KL curve of a binary row under any link, by quadrature.

Let F be the probability at η, f its density, L its logit, and z = |η − x|/√s for an offset x. By parts,

    G       = ∫ f(η)·|L(η) − L(x)|·Φ(−z) dη
    s·dG/ds = ∫ f(η)·|L(η) − L(x)|·z·φ(z)/2 dη

Nothing cancels, and both integrands are smooth on either side of x, so each side takes a Gauss rule.
"""

from abc import abstractmethod
from functools import cache
from typing import ClassVar

import numpy as np

from predcp._backend import Array, xp
from predcp._likelihood.row_kl import Ceiling, RowKL
from predcp._numerics.cdfs import Cdf
from predcp._numerics.probit_mixture import normal_cdf, normal_pdf

DROP = 24.0
"""The integrals stop where the log of f(η)·φ(z) has fallen this far from its peak."""
_LOG_SMALL = np.float64(-25)
"""Below this log variance G is proportional to s."""


class BinaryKL(RowKL):
    """The location is not the offset but something like its logit, in which G is about equally smooth."""

    asymptote = Ceiling(0.5)
    cdf: ClassVar[Cdf]
    points: ClassVar[int]
    """The rule has this many points on each side."""

    @abstractmethod
    def offset(self, location: Array) -> Array: ...

    @abstractmethod
    def logit(self, eta: Array) -> Array: ...

    @abstractmethod
    def window(self, x: Array, s: Array) -> tuple[Array, Array]:
        """Return the ends of the integrals, as distances from x."""

    def spread(self, low: Array, high: Array, share: np.ndarray) -> tuple[Array, Array]:
        """Map shares, from 0 to 1, to the points between two ends. Return the map's slope too."""
        return low + (high - low) * share, high - low

    def evaluate(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        x, sd = self.offset(location), xp.exp(xp.clip(log_s, _LOG_SMALL, xp.LOG_HUGE) / 2)
        side, share, weight = _rule(self.points)
        # The integrals do not depend on where their points lie, so a gradient need not follow those.
        ends = (xp.trailing(xp.stop_gradient(end)) for end in self.window(x, sd * sd))
        low, high = (side * xp.maximum(side * end, 0) for end in ends)
        step, width = self.spread(low, high, share)
        eta, z = xp.trailing(x) + step, side * step / xp.trailing(sd)
        mass = side * weight * width * self.cdf.density(eta) * (self.logit(eta) - xp.trailing(self.logit(x)))
        log_g = xp.log(xp.total(mass * normal_cdf(-z), axis=-1))
        log_rise = xp.log(xp.total(mass * z * normal_pdf(z), axis=-1) / 2)
        below, above = xp.excess(-log_s, -_LOG_SMALL), xp.excess(log_s, xp.LOG_HUGE)
        return log_g - below, xp.exp(log_rise - log_g - above / 2)

    def ceiling(self, location: Array) -> Array:
        x = self.offset(location)
        return -xp.log(self.cdf.below(x) * self.cdf.above(x)) / 2


@cache
def _rule(points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each point's side of x, its place from 0 to 1, and its weight."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return np.repeat([-1.0, 1.0], points), np.tile((nodes + 1) / 2, 2), np.tile(weights / 2, 2)
