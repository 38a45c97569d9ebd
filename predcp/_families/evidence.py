"""The KL divergence of one row's marginal distribution from its reference.

Averaging over the coefficients cancels their first-order effect, so these start like s², not like s.
"""

import math

import numpy as np

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array
from predcp._backend.inverse_root import inverse_root
from predcp._families.base import Family
from predcp._families.probit_mixture import SCALES, mix, normal_cdf, normal_pdf

LARGEST_OFFSET = 30.0
"""The reach of the probit mixture."""

_SMALL = 0.01
"""Below this, differences that cancel give way to series."""


class NormalEvidence(Family):
    """G = ½[r − log(1 + r)], where r = s/σ² takes the place of s."""

    name = "normal"
    order = 2

    @property
    def exponential(self) -> bool:
        return False

    def standardise(self, offset: Array, nuisance: Array) -> tuple[Array, Array]:
        return 0.0, 0.0

    def divergence(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        r = xp.bounded_exp(log_s)
        small = r < _SMALL
        near, far = xp.where(small, r, _SMALL), xp.where(small, _SMALL, r)
        # G = ½·factor·r²/(1 + r), with the factor between ½ and 1.
        factor = xp.where(small, (1 + near) * _remainder(near), (1 + 1 / far) * (1 - xp.log1p(far) / far))
        return log_s - xp.softplus(-log_s) + xp.log(factor / 2), 1 / factor


class BernoulliEvidence(Family):
    """With x = −|offset|, the probability of the rarer outcome rises from p = 1 − q towards ½, by

        δ = Σ p_i·[Φ(x/b_i) − Φ(x/a_i)],    dδ/ds = |x|·Σ p_i·φ(x/b_i)/(2b_i³) > 0

    so g = KL[Bernoulli(p + δ) ‖ Bernoulli(p)] increases, to log cosh(x/2). Its size is x², so that G is
    smooth and positive at an offset of zero. The offset must be fixed.
    """

    name = "bernoulli"
    bounded = True
    order = 2

    def standardise(self, offset: Array, nuisance: Array) -> tuple[Array, Array]:
        return 2 * np.log(np.abs(offset)), -np.abs(offset)

    def divergence(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        mean_slope, slope = _rise(xp.trailing(location), xp.trailing(s))
        delta, p, q = -location * s * mean_slope, xp.sigmoid(location), xp.sigmoid(-location)
        (rare, rare_slope), (common, common_slope) = _outcome(delta / p), _outcome(-delta / q)
        curvature = rare / p + common / q  # g/δ²
        log_g = 2 * (xp.log(s * mean_slope) - xp.excess(-log_s, xp.LOG_HUGE)) + xp.log(curvature)
        beyond = xp.excess(log_s, xp.LOG_HUGE)  # There G is flat and its elasticity falls like 1/√s.
        elasticity = slope * xp.exp(-xp.log(mean_slope) - beyond / 2)
        return log_g, elasticity * (rare_slope / p + common_slope / q) / curvature

    def ceiling(self, location: Array) -> Array:
        return np.exp(self.divergence(location, xp.LOG_HUGE)[0])


def _rise(x: Array, s: Array) -> tuple[Array, Array]:
    """Return δ/s and dδ/ds, both over |x|."""
    a, inverse_b = SCALES, inverse_root(SCALES**2 + s)
    rate = inverse_b**2 / (a * (1 + a * inverse_b))  # (1/a − 1/b)/s
    width, middle = -x * s * rate, x * (1 / a + inverse_b) / 2
    narrow = width * (1 - middle) < 5 * _SMALL
    w2, m2 = width**2, middle**2
    series = rate * normal_pdf(middle) * (1 + w2 * (m2 - 1) / 24 + w2**2 * (m2**2 - 6 * m2 + 3) / 1920)
    closed = (normal_cdf(x * inverse_b) - normal_cdf(x / a)) / xp.where(narrow, 1.0, -x * s)
    return mix(xp.where(narrow, series, closed)), mix(normal_pdf(x * inverse_b) * inverse_b**3) / 2


def _outcome(u: Array) -> tuple[Array, Array]:
    """Return f/u² and f′/u, where f = (1 + u)·log(1 + u) − u is the KL of a probability that grows by u."""
    small = u * u < _SMALL**2
    near, far = xp.where(small, u, _SMALL), xp.where(small, _SMALL, u)
    remainder, log_ratio = _remainder(near), xp.log1p(far) / far
    value = xp.where(small, 1 - (1 + near) * remainder, ((1 + far) * log_ratio - 1) / far)
    return value, xp.where(small, 1 - near * remainder, log_ratio)


def _remainder(u: Array) -> Array:
    """[u − log(1 + u)]/u², to rounding where |u| is small."""
    value = 0.0
    for power in reversed(range(math.ceil(math.log(1e-15, _SMALL)))):
        value = np.float64(1 / (power + 2)) - u * value
    return value
