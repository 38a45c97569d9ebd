"""Give the normal's and the Weibull's moments in a range, at a tenth of the cost of a quadrature."""

from dataclasses import dataclass

import numpy as np

from predcp._backend import Array, xp
from predcp._likelihood.continuous import LOG_GAMMA, POSITIVE, Continuous
from predcp._likelihood.outcomes import TINY, Moments, is_absent
from predcp._numerics.probit_mixture import normal_cdf, normal_pdf

_FAR = 14.0
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


@dataclass(frozen=True)
class NormalOutcomes(Continuous):
    """z is a standard normal variable, and the score is a multiple of it.

    A range with two ends is left to the quadrature, since its closed form cancels if it is narrow.
    """

    def part(self, lower: Array, upper: Array) -> Moments:
        if not is_absent(lower) and not is_absent(upper):
            return super().part(lower, upper)
        (start, end), unit = self.ends(lower, upper), self.score(1.0, lambda x: x)
        z, sign = (start, 1) if is_absent(upper) else (-end, -1)
        log_mass, mean, variance = xp.piecewise(z, _FAR, below=_tail, above=_far_tail)
        return Moments(log_mass, sign * unit * mean, unit**2 * variance)


def _tail(z: Array) -> Moments:
    """Return the moments of a standard normal variable above z."""
    z = xp.maximum(z, -_FAR)
    hazard = normal_pdf(z) / (mass := normal_cdf(-z))
    return Moments(xp.log(mass) + _LOG_ROOT_TWO_PI, hazard, 1 - hazard * (hazard - z))


def _far_tail(z: Array) -> Moments:
    """Return what `_tail` does, from the asymptotic series of Mills's ratio."""
    u = 1 / z**2
    hazard = z * (1 + u * (1 - u * (2 - u * (10 - u * (74 - 706 * u)))))
    return Moments(-(z**2) / 2 - xp.log(hazard), hazard, u * (1 - u * (6 - u * (50 - u * (518 - 6354 * u)))))


def weibull(alpha: Array, log_scale: Array) -> Continuous:
    return _WeibullOutcomes(
        LOG_GAMMA, (1.0,), lambda y: alpha * (xp.log(y) - log_scale), lambda z, rows: alpha, POSITIVE
    )


@dataclass(frozen=True)
class _WeibullOutcomes(Continuous):
    """u = exp(z) is a standard exponential variable, and the score is α·(u − 1)."""

    def part(self, lower: Array, upper: Array) -> Moments:
        start, end = (xp.bounded_exp(z) for z in self.ends(lower, upper))
        width, alpha = end - start + TINY, self.score(0.0, xp.trailing)
        mean, variance = xp.piecewise(width, 0.03, below=_narrow, above=_wide)
        return Moments(xp.log(-xp.expm1(-width)) - start, alpha * (start + mean - 1), alpha**2 * variance)


def _wide(width: Array) -> tuple[Array, Array]:
    """Return the mean and variance of a standard exponential variable, given that it is below the width."""
    hazard = width / -xp.expm1(-width)
    return 1 - hazard * xp.exp(-width), 1 - hazard**2 * xp.exp(-width)


def _narrow(width: Array) -> tuple[Array, Array]:
    return width / 2 - width**2 / 12 + width**4 / 720, width**2 / 12 - width**4 / 240 + width**6 / 6048
