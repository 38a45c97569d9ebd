"""The negative binomial family with the log link and shape α (variance μ + μ²/α).

With x = offset − log α, and S(m, s) the mean of softplus over N(m, s), tilting the normal gives

    G     = exp(x + s/2)·B − [S(x, s) − S(x, 0)],    B = S(−x, 0) − S(−x − s, s)
    dG/ds = ½·[exp(x + s/2)·B + E logistic(N(x, s))]
"""

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array
from predcp._families.base import SMALL_VARIANCE, Family
from predcp._families.probit_mixture import SCALES, mix, normal_cdf, softplus

_REACH = 22.0
"""Up to this |x| the mixture gives G and its slope to 1e-6."""


class NegativeBinomial(Family):
    name = "negative_binomial"
    nuisance = "alpha"

    def standardise(self, offset: Array, nuisance: Array) -> tuple[Array, Array]:
        # Past that reach the family is a Poisson, whose g is proportional to μ, or a gamma.
        log_alpha = xp.log(nuisance)
        x = offset - log_alpha
        return log_alpha - xp.excess(-x, _REACH), xp.clip(x, -_REACH, _REACH)

    def divergence(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        small = s < SMALL_VARIANCE
        # Each branch sees only variances that it is finite at, or its gradient would be NaN.
        near_log, near_elasticity = _near_zero(location, xp.where(small, s, SMALL_VARIANCE))
        far_log, far_elasticity = _closed(location, xp.where(small, SMALL_VARIANCE, s))
        return xp.where(small, log_s + near_log, far_log), xp.where(small, near_elasticity, far_elasticity)

    def log_information(self, location: Array) -> Array:
        return -xp.softplus(-location)


def _closed(location: Array, s: Array) -> tuple[Array, Array]:
    x, variance = xp.trailing(location), xp.trailing(s)
    b = xp.sqrt(SCALES**2 + variance)
    leading = xp.exp(location) * (softplus(-x, SCALES) - softplus(-x - variance, b))
    decay = xp.exp(-s / 2)
    scaled = leading - decay * (softplus(x, b) - softplus(x, SCALES))  # G / exp(s/2)
    return s / 2 + xp.log(scaled), s * (leading + decay * mix(normal_cdf(x / b))) / (2 * scaled)


def _near_zero(location: Array, s: Array) -> tuple[Array, Array]:
    """Return log(G/s) and the elasticity, from the Taylor series of G to third order."""
    p, q = xp.sigmoid(location), xp.sigmoid(-location)
    second = 1 + q + q * (q - p)
    third = second + q * (1 - 6 * p * q) + q * (q - p) * (1 - 12 * p * q)
    series = 1 + s * second / 4 + s**2 * third / 24
    return xp.log(p * series / 2), (1 + s * second / 2 + s**2 * third / 8) / series
