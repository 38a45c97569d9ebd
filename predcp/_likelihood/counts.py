"""Compute a discrete family's moments in a range, by sums over its probabilities."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from predcp._backend import Array, xp
from predcp._likelihood.outcomes import NEVER, Moments, Outcomes, moments, numbers_in

LARGEST_BOUND = 1000
REACH = 100.0
"""A count's η is held within this, so that the fourth power of its mean exists."""
_RARE = 1e-4
"""A tail less probable than this is summed. Any other is the whole, less what lies below it."""


@dataclass(frozen=True)
class Counts(Outcomes):
    discrete = True

    mass_of: Callable[[Array], tuple[Array, Array]]
    log_information: Array
    trials: Array = np.inf

    @property
    def support(self) -> tuple[float, float]:  # type: ignore[override]
        return 0, np.inf if (trials := numbers_in(self.trials)) is None else trials.max()

    def mass(self, k: Array) -> tuple[Array, Array]:
        return self.mass_of(k)

    def part(self, lower: Array, upper: Array) -> Moments:
        lower, upper = np.broadcast_arrays(*map(np.asarray, map(numbers_in, (lower, upper))))
        lower = np.maximum(lower, 0)
        endless = np.isposinf(upper) & np.isfinite(lower)
        # The terms of a rare tail fall at least as fast as exp(−5k/lower).
        summed = self._sum(lower, np.where(endless, 5 * lower + 8, upper))
        if not endless.any():
            return summed
        head = self._sum(np.zeros(()), np.where(endless, lower - 1, -1))
        below = xp.exp(head.log_mass)
        common = endless & (below < 1 - _RARE)
        mass = xp.where(common, 1 - below, 1.0)
        mean = -below * head.mean / mass
        square = (xp.exp(self.log_information) - below * (head.variance + head.mean**2)) / mass
        rest = xp.log(mass), mean, xp.maximum(square - mean**2, 0.0)
        return Moments(*(xp.where(common, *pair) for pair in zip(rest, summed, strict=True)))

    def _sum(self, first: np.ndarray, last: np.ndarray) -> Moments:
        some = (first <= last) & np.isfinite(first) & np.isfinite(last)
        first, last = np.where(some, first, 0), np.where(some, last, -1)
        k = first[..., None] + np.arange(max(np.max(last - first), 0) + 1)
        log_p, score = self.mass(k)
        log_p = xp.where(k <= last[..., None], log_p, NEVER)
        top = xp.stop_gradient(xp.largest(log_p, axis=-1))
        total, mean, variance = moments(xp.exp(log_p - xp.trailing(top)), score)
        return Moments(top + xp.log(total), mean, variance)


def log_binomial(trials: Array, k: Array) -> tuple[Array, Array]:
    """Return the log binomial coefficient, and the number of failures, for counts along a last axis."""
    failures = xp.maximum((n := xp.trailing(trials)) - k, 0.0)
    return xp.where(k <= n, xp.gammaln(n + 1) - xp.gammaln(k + 1) - xp.gammaln(failures + 1), NEVER), failures
