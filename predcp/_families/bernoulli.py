"""The Bernoulli and binomial families with the logit link.

With x = −|offset|, and p, a and b from the probit mixture,

    G     = Σ p·[H(a) − H(b)],    H(b) = x·Φ(x/b) + (a²/b)·φ(x/b)
    dG/ds = Σ p·φ(x/b)/(2b³) · [a² + s·x²/b²]
"""

import numpy as np

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array
from predcp._backend.inverse_root import inverse_root
from predcp._families.base import SMALL_VARIANCE, Family
from predcp._families.probit_mixture import SCALES, mix, normal_cdf, normal_pdf, softplus

_FLOOR = np.float64(1e-100)
"""G has _FLOOR · s/(1 + s) added, so that its log exists where an extreme offset underflows it."""


class Bernoulli(Family):
    name = "bernoulli"
    bounded = True

    def standardise(self, offset: Array, nuisance: Array) -> tuple[Array, Array]:
        return 0.0, _negative(offset)

    def divergence(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        x, variance, a = xp.trailing(location), xp.trailing(s), SCALES
        inverse_b = inverse_root(a**2 + variance)
        z0, z = x / a, x * inverse_b
        density0, density = normal_pdf(z0) / a, normal_pdf(z) * inverse_b

        closed = mix(x * normal_cdf(z0) + a**2 * density0) - mix(x * normal_cdf(z) + a**2 * density)
        slope = 0.5 * mix(density * (inverse_b * inverse_b) * (a**2 + variance * z**2))
        # For small s, G/s is the mean slope, taken from its two ends and the curvature at zero.
        slope0, curvature0 = 0.5 * mix(density0), 0.75 * mix(density0 * (z0**2 - 1) / a**2)
        mean_slope = xp.where(s < SMALL_VARIANCE, (2 * slope0 + slope) / 3 + s * curvature0 / 6, closed / s)

        mean_slope, slope = mean_slope + _FLOOR / (1 + s), slope + _FLOOR / (1 + s) ** 2
        beyond = xp.excess(log_s, xp.LOG_HUGE)  # There G is flat and its elasticity falls like 1/√s.
        log_g = xp.minimum(log_s, xp.LOG_HUGE) + xp.log(mean_slope)
        return log_g, slope * xp.exp(-xp.log(mean_slope) - beyond / 2)

    def log_information(self, location: Array) -> Array:
        return location - 2 * xp.softplus(location)

    def ceiling(self, location: Array) -> Array:
        return softplus(xp.trailing(location), SCALES) - location / 2


class Binomial(Bernoulli):
    name = "binomial"
    nuisance = "trials"

    def standardise(self, offset: Array, nuisance: Array) -> tuple[Array, Array]:
        return xp.log(nuisance), _negative(offset)


def _negative(offset: Array) -> Array:
    """G is even in the offset, and the lower tail of Φ is the accurate one."""
    return xp.where(offset > 0, -offset, offset)
