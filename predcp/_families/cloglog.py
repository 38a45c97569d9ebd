"""Define the Bernoulli family with the complementary log-log link: p = 1 − exp(−exp(η))."""

import numpy as np

from predcp._backend import Array, xp
from predcp._families.probit import BernoulliProbit
from predcp._likelihood.binary_kl import DROP, BinaryKL
from predcp._likelihood.links import CLOGLOG
from predcp._likelihood.row_kl import ScaledKL
from predcp._numerics.cdfs import GUMBEL

_KNEE = 5.0
"""Further than this below the upper end, the points of the quadrature thin out."""


class BernoulliCloglog(BernoulliProbit):
    name, link, cdf = "bernoulli_cloglog", CLOGLOG, GUMBEL

    def expected_kl(self, offset: Array) -> ScaledKL:
        return ScaledKL(shape := CloglogKL(), location=shape.logit(GUMBEL.within(offset)))


class CloglogKL(BinaryKL):
    cdf, points, locations, accuracy = GUMBEL, 32, (-104.0, 104.0), 1e-7

    def offset(self, location: Array) -> Array:
        return xp.log(xp.softplus(location))

    def logit(self, eta: Array) -> Array:
        return xp.exp(eta) + xp.log(GUMBEL.below(eta))

    def window(self, x: Array, s: Array) -> tuple[Array, Array]:
        """At t from the peak m, the log of the product of the densities is down by eᵐ(eᵗ − 1 − t) + t²/2s.

        The ends are bounds on the roots of that.
        """
        peak = _log_omega(xp.log(s) + x + s) - xp.log(s)
        a = DROP * xp.exp(-peak)
        left = (4 / (a + xp.sqrt(a * a + 8 * a)) ** 2 + 1 / (2 * DROP * s)) ** -0.5
        right = xp.minimum(xp.sqrt(2 / (1 / a + 1 / (DROP * s))), xp.log1p(a + xp.sqrt(2 * a)))
        return peak - x - left, peak - x + right

    def spread(self, low: Array, high: Array, share: np.ndarray) -> tuple[Array, Array]:
        """The density falls steeply above its peak, and slowly below."""
        rate = xp.log1p((high - low) / _KNEE)
        depth = _KNEE * xp.expm1(rate * share)
        return high - depth, rate * (depth + _KNEE)


def _log_omega(y: Array) -> Array:
    """Roughly solve u + eᵘ = y: a guess that is right at both ends, and one step of Newton's method."""
    soft = xp.softplus(y)
    guess = soft * (1 - xp.log1p(soft) / (2 + soft))
    return (u := xp.log(guess)) - (u + guess - y) / (1 + guess)
