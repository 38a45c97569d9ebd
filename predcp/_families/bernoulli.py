"""Define the Bernoulli family with the logit link."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy import special

from predcp._backend import Array, xp
from predcp._likelihood.family import Family, NoCurve
from predcp._likelihood.links import LOGIT
from predcp._likelihood.row_kl import SMALL_VARIANCE, Ceiling, RowKL, ScaledKL
from predcp._numerics.probit_mixture import SCALES, mix, normal_cdf, normal_pdf, softplus
from predcp._numerics.series import SMALL, log_remainder, mass_kl

_REACH = 30.0
"""The probit mixture is accurate up to this |x|."""
_FLOOR = np.float64(1e-100)
"""G has _FLOOR · s/(1 + s) added, so that its log exists where an extreme offset underflows it."""


class Bernoulli(Family):
    name, link, pymc, bambi, stan = "bernoulli", LOGIT, (pm.Bernoulli,), "Bernoulli", "bernoulli_logit"
    reads_any_link = True

    def log_information(self, eta: Array) -> Array:
        return (x := _negative(eta)) - 2 * xp.softplus(x)

    def expected_kl(self, offset: Array) -> ScaledKL:
        return ScaledKL(LogisticKL(), location=_negative(offset))

    def evidence(self, offset: Array) -> ScaledKL:
        if xp.is_symbolic(offset):
            raise NoCurve(
                "needs a fixed offset in the bernoulli family, because κ vanishes as the offset crosses 0"
            )
        if np.abs(offset).max() > _REACH:
            raise NoCurve(f"is accurate only where the offset is between −{_REACH:g} and {_REACH:g}")
        return ScaledKL(LogisticEvidence(), np.log(offset**2), -np.abs(offset))

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        success = mass_kl(special.log_expit(eta), special.log_expit(eta0))
        return success + mass_kl(special.log_expit(-eta), special.log_expit(-eta0))

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Bernoulli.dist(logit_p=eta)


def _negative(offset: Array) -> Array:
    """Return −|offset|, since G is even in the offset and the lower tail of Φ is the accurate one."""
    return xp.where(offset > 0, -offset, offset)


class LogisticKL(RowKL):
    """With x = −|offset|, and p, a and b from the probit mixture,

    G     = Σ p·[H(a) − H(b)],    H(b) = x·Φ(x/b) + (a²/b)·φ(x/b)
    dG/ds = Σ p·φ(x/b)/(2b³) · [a² + s·x²/b²]
    """

    asymptote, locations, accuracy = Ceiling(0.5), (-64.0, 0.0), 1e-10

    def evaluate(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        x, variance, a = xp.trailing(location), xp.trailing(s), SCALES
        inverse_b = 1 / xp.sqrt(a**2 + variance)
        z0, z = x / a, x * inverse_b
        density0, density = normal_pdf(z0) / a, normal_pdf(z) * inverse_b

        closed = mix(x * normal_cdf(z0) + a**2 * density0) - mix(x * normal_cdf(z) + a**2 * density)
        slope = 0.5 * mix(density * (inverse_b * inverse_b) * (a**2 + variance * z**2))
        # For small s, G/s is the mean slope, taken from its two ends and the curvature at zero.
        slope0, curvature0 = 0.5 * mix(density0), 0.75 * mix(density0 * (z0**2 - 1) / a**2)
        mean_slope = xp.where(s < SMALL_VARIANCE, (2 * slope0 + slope) / 3 + s * curvature0 / 6, closed / s)

        mean_slope, slope = mean_slope + _FLOOR / (1 + s), slope + _FLOOR / (1 + s) ** 2
        return xp.minimum(log_s, xp.LOG_HUGE) + xp.log(mean_slope), _elasticity(slope, mean_slope, log_s)

    def ceiling(self, location: Array) -> Array:
        return softplus(xp.trailing(location), SCALES) - location / 2


class LogisticEvidence(RowKL):
    """With x = −|offset|, the probability of the rarer outcome rises from p = 1 − q towards ½, by

        δ = Σ p_i·[Φ(x/b_i) − Φ(x/a_i)],    dδ/ds = |x|·Σ p_i·φ(x/b_i)/(2b_i³) > 0

    so g = KL[Bernoulli(p + δ) ‖ Bernoulli(p)] increases, to log cosh(x/2). Its size is x², so that G is
    smooth and positive at an offset of zero.
    """

    order, asymptote = 2, Ceiling(0.5)

    def evaluate(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        mean_slope, slope = _rise(xp.trailing(location), xp.trailing(s))
        delta, p, q = -location * s * mean_slope, xp.sigmoid(location), xp.sigmoid(-location)
        (rare, rare_slope), (common, common_slope) = _outcome(delta / p), _outcome(-delta / q)
        curvature = rare / p + common / q  # g/δ²
        log_g = 2 * (xp.log(s * mean_slope) - xp.excess(-log_s, xp.LOG_HUGE)) + xp.log(curvature)
        return log_g, _elasticity(slope, mean_slope, log_s) * (rare_slope / p + common_slope / q) / curvature

    def ceiling(self, location: Array) -> Array:
        return np.exp(self.evaluate(location, xp.LOG_HUGE)[0])


def _elasticity(slope: Array, mean_slope: Array, log_s: Array) -> Array:
    """Return s·G′/G. Past the bound on s, G is flat and this falls like 1/√s."""
    return slope * xp.exp(-xp.log(mean_slope) - xp.excess(log_s, xp.LOG_HUGE) / 2)


def _rise(x: Array, s: Array) -> tuple[Array, Array]:
    """Return δ/s and dδ/ds, both over |x|."""
    a, inverse_b = SCALES, 1 / xp.sqrt(SCALES**2 + s)
    rate = inverse_b**2 / (a * (1 + a * inverse_b))  # (1/a − 1/b)/s
    width, middle = -x * s * rate, x * (1 / a + inverse_b) / 2
    narrow = width * (1 - middle) < 5 * SMALL
    w2, m2 = width**2, middle**2
    series = rate * normal_pdf(middle) * (1 + w2 * (m2 - 1) / 24 + w2**2 * (m2**2 - 6 * m2 + 3) / 1920)
    closed = (normal_cdf(x * inverse_b) - normal_cdf(x / a)) / xp.where(narrow, 1.0, -x * s)
    return mix(xp.where(narrow, series, closed)), mix(normal_pdf(x * inverse_b) * inverse_b**3) / 2


def _outcome(u: Array) -> tuple[Array, Array]:
    """Return f/u² and f′/u, where f = (1 + u)·log(1 + u) − u is the KL of a probability that grows by u."""
    small = u * u < SMALL**2
    near, far = xp.where(small, u, SMALL), xp.where(small, SMALL, u)
    remainder, log_ratio = log_remainder(near), xp.log1p(far) / far
    value = xp.where(small, 1 - (1 + near) * remainder, ((1 + far) * log_ratio - 1) / far)
    return value, xp.where(small, 1 - near * remainder, log_ratio)
