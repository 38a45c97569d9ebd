"""Define the negative binomial family, with η the log of the shape α, at a fixed mean μ.

With q = μ/(α + μ), the information about α is Σ q^j·B(j, α)/j over j ≥ 2. Summed under the integral of B,

    information about η = (αq)² ∫ exp(−αv) · t · r(qt) dv,    t = 1 − exp(−v),    r(z) = [−log(1 − z) − z]/z²

whose integrand is positive, where the usual sum over counts cancels.
"""

from functools import partial
from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, inputs, xp
from predcp._families.negative_binomial import NegativeBinomial
from predcp._likelihood.condensing import Condensing
from predcp._likelihood.counts import Counts
from predcp._likelihood.family import parameter
from predcp._likelihood.links import LOG_SCALE, log_of
from predcp._likelihood.outcomes import TINY, Outcomes
from predcp._likelihood.second_parameter import SecondParameter, under_exp
from predcp._numerics.series import SMALL, log_remainder
from predcp._numerics.trigamma import rising_score

_NODES = 24
"""They give 2e-5 for α above 0.1 and μ below 10⁴, and 2e-3 for α above 10⁻⁴ and μ below 10⁷."""
_REACH = 30.0
"""Beyond this |log α| or |log(μ/α)|, the integral is held at its last value."""
_COUNTED = 8.0
"""Beyond this log α, rounding would swamp the score of a count, so a wrapper's information is held."""


class NegativeBinomialAlpha(SecondParameter, Condensing):
    name, pymc, predicts = "negative_binomial_alpha", NegativeBinomial.pymc, "alpha"

    mu: Array = parameter("the mean of y", partial(inputs.vector, sign="non-negative"), link=LOG_SCALE)

    def log_information(self, eta: Array) -> Array:
        log_odds = xp.log(xp.maximum(self.mu, np.finfo(float).tiny)) - eta  # A row may have no exposure.
        integral = _integral(*(xp.trailing(xp.clip(x, -_REACH, _REACH)) for x in (eta, log_odds)))
        return xp.log(integral) - 2 * xp.softplus(-log_odds)

    def outcomes(self, eta: Array) -> Outcomes:
        eta, log_mu = xp.clip(eta, -_REACH, _COUNTED), xp.log(xp.maximum(self.mu, TINY))
        main = NegativeBinomial(xp.exp(eta)).outcomes(log_mu)

        def mass(k: Array) -> tuple[Array, Array]:
            alpha, (log_p, by_mean) = xp.trailing(xp.exp(eta)), main.mass(k)
            return log_p, rising_score(alpha, k) - alpha * xp.trailing(xp.softplus(log_mu - eta)) - by_mean

        return Counts(mass, self.log_information(eta))

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.NegativeBinomial.dist(mu=self.mu, alpha=xp.exp(eta))

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        if not under_exp(alpha := params[0]):
            return None
        return log_of(alpha), cls(xp.exp(NegativeBinomial.read(*params)[0]))


def _integral(log_alpha: Array, log_odds: Array) -> Array:
    """Return α² times the integral, by the trapezoid rule in x, where (1 + α)·v = exp(x − exp(−x))."""
    step = (2 + np.log(22) + xp.softplus(-log_alpha)) / (_NODES - 1)  # From x = −2 to αv = 22.
    x = step * np.arange(_NODES) - 2
    v, alpha = xp.exp(x - xp.exp(-x) - xp.softplus(log_alpha)), xp.exp(log_alpha)
    t, q = -xp.expm1(-v), xp.sigmoid(log_odds)
    (r,) = xp.piecewise(
        q * t,
        SMALL,
        xp.sigmoid(-log_odds) + q * xp.exp(-v),
        below=lambda z, rest: [log_remainder(-z)],
        above=lambda z, rest: [-(xp.log(rest) + z) / z**2],
    )
    return xp.total(alpha**2 * xp.exp(-alpha * v) * t * r * v * (1 + xp.exp(-x)) * step, axis=-1)
