"""Define the negative binomial family with the log link and shape α (variance μ + μ²/α).

With x = offset − log α, and S(m, s) the mean of softplus over N(m, s), tilting the normal gives

    G     = exp(x + s/2)·B − [S(x, s) − S(x, 0)],    B = S(−x, 0) − S(−x − s, s)
    dG/ds = ½·[exp(x + s/2)·B + E logistic(N(x, s))]
"""

from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle

from predcp._backend import Array, xp
from predcp._backend.ops import is_elemwise
from predcp._families.bernoulli import Bernoulli
from predcp._likelihood.condensing import Condensing
from predcp._likelihood.counts import REACH, Counts
from predcp._likelihood.family import parameter
from predcp._likelihood.links import LOG, log_of, logit_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import SMALL_VARIANCE, ExponentialGrowth, RowKL, ScaledKL
from predcp._likelihood.second_parameter import under_exp
from predcp._numerics.probit_mixture import SCALES, mix, normal_cdf, normal_pdf, softplus

_REACH = 22.0
"""Up to this |x| the mixture gives G and its slope to 1e-6."""


class NegativeBinomial(Condensing):
    name, link, pymc = "negative_binomial", LOG, (pm.NegativeBinomial,)
    bambi, stan = "NegativeBinomial", "neg_binomial_2_log"

    alpha: Array = parameter("the shape")

    def log_information(self, eta: Array) -> Array:
        return xp.log(self.alpha) - xp.softplus(xp.log(self.alpha) - eta)

    def expected_kl(self, offset: Array) -> ScaledKL:
        # Past that reach the family is a Poisson, whose g is proportional to μ, or a gamma.
        x = offset - (log_alpha := xp.log(self.alpha))
        return ScaledKL(NegativeBinomialKL(), log_alpha - xp.excess(-x, _REACH), xp.clip(x, -_REACH, _REACH))

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        log_alpha = np.log(self.alpha)
        return (self.alpha + np.exp(eta)) * Bernoulli().kl(eta - log_alpha, eta0 - log_alpha)

    def outcomes(self, eta: Array) -> Outcomes:
        eta = xp.clip(eta, -REACH, REACH)

        def mass(k: Array) -> tuple[Array, Array]:
            alpha, log_odds = xp.trailing(self.alpha), xp.trailing(eta - xp.log(self.alpha))
            ways = xp.gammaln(k + alpha) - xp.gammaln(alpha) - xp.gammaln(k + 1)
            log_p = ways - k * xp.softplus(-log_odds) - alpha * xp.softplus(log_odds)
            return log_p, k * xp.sigmoid(-log_odds) - alpha * xp.sigmoid(log_odds)

        return Counts(mass, self.log_information(eta))

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.NegativeBinomial.dist(mu=xp.exp(eta), alpha=self.alpha)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self]:
        alpha, log_odds = params[0], logit_of(params[1])
        logs = log_odds.owner.inputs if is_elemwise(log_odds, ps.Sub) else []
        if logs and under_exp(alpha):  # It has a predictor of its own, which must not stay in this one.
            return log_of(alpha * _exp_of(logs[1]) / _exp_of(logs[0])), cls(alpha)
        if logs and is_elemwise(logs[1], ps.Log):  # Given a mean, PyMC writes log(alpha) − log(mu).
            return log_of(logs[1].owner.inputs[0]) + (log_of(alpha) - logs[0]), cls(alpha)
        return log_of(alpha) - log_odds, cls(alpha)


def _exp_of(x: TensorVariable) -> TensorVariable:
    if x.owner and isinstance(x.owner.op, DimShuffle):
        return x.owner.op(_exp_of(x.owner.inputs[0]))
    return x.owner.inputs[0] if is_elemwise(x, ps.Log) else xp.exp(x)


class NegativeBinomialKL(RowKL):
    asymptote, locations = ExponentialGrowth(0.5), (-_REACH, _REACH)

    def evaluate(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        log_ratio, elasticity = xp.piecewise(s, SMALL_VARIANCE, location, below=_near_zero, above=_closed)
        return log_s + log_ratio, elasticity


def _closed(s: Array, location: Array) -> tuple[Array, Array]:
    """Return log(G/s) and the elasticity."""
    x, variance = xp.trailing(location), xp.trailing(s)
    b = xp.sqrt(SCALES**2 + variance)
    leading = xp.exp(location) * (softplus(-x, SCALES) - softplus(-x - variance, b))
    decay = xp.exp(-s / 2)
    logistic = mix(normal_cdf(z := x / b))
    rise = location * logistic + mix(b * normal_pdf(z)) - softplus(x, SCALES)
    scaled = leading - decay * rise  # G / exp(s/2)
    return s / 2 + xp.log(scaled / s), s * (leading + decay * logistic) / (2 * scaled)


def _near_zero(s: Array, location: Array) -> tuple[Array, Array]:
    """Return log(G/s) and the elasticity, from the Taylor series of G to third order."""
    p, q = xp.sigmoid(location), xp.sigmoid(-location)
    second = 1 + q + q * (q - p)
    third = second + q * (1 - 6 * p * q) + q * (q - p) * (1 - 12 * p * q)
    series = 1 + s * second / 4 + s**2 * third / 24
    return xp.log(p * series / 2), (1 + s * second / 2 + s**2 * third / 8) / series
