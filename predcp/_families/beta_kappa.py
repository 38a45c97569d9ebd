"""Define the beta family, with η the log of the precision k, at a fixed mean μ."""

from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, inputs, xp
from predcp._families.beta import Beta
from predcp._likelihood.condensing import Condensing
from predcp._likelihood.continuous import clipped_shape, logit_beta
from predcp._likelihood.family import parameter
from predcp._likelihood.links import LOGIT_SCALE, log_of
from predcp._likelihood.outcomes import TINY, Outcomes
from predcp._likelihood.second_parameter import SecondParameter, under_exp
from predcp._numerics.trigamma import trigamma_excess


def _proportion(value: Any, name: str) -> Array:
    mu = inputs.vector(value, name, "positive")
    if not xp.is_symbolic(mu) and not xp.is_traced(mu) and (mu >= 1).any():
        raise ValueError(f"{name} must be below 1. Pass the mean of y itself, not its logit or a percentage.")
    return mu


class BetaKappa(SecondParameter, Condensing):
    name, pymc, predicts = "beta_kappa", Beta.pymc, "kappa"

    mu: Array = parameter("the mean of y", _proportion, link=LOGIT_SCALE)

    def log_information(self, eta: Array) -> Array:
        """Return the log of a²·ψ′(a) + b²·ψ′(b) − k²·ψ′(k) = h(a) + h(b) − h(k), for the shapes a and b."""
        shares = (xp.maximum(x, np.finfo(float).tiny) for x in (self.mu, 1 - self.mu))  # μ may round to 1.
        return xp.log(sum(trigamma_excess(eta + xp.log(x)) for x in shares) - trigamma_excess(eta))

    def outcomes(self, eta: Array) -> Outcomes:
        a, b = (clipped_shape(eta + xp.log(x + TINY)) for x in (self.mu, 1 - self.mu))
        return logit_beta(a, b, 1.0, 1.0)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Beta.dist(mu=self.mu, nu=xp.exp(eta))

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        logit, main = Beta.read(*params)
        return (log_of(main.kappa), cls(xp.sigmoid(logit))) if under_exp(main.kappa) else None
