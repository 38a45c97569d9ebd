"""The gamma family, with η the log of the sd σ, at a fixed mean μ."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._families.gamma_alpha import GammaAlpha
from predcp._families.gamma_fixed_sd import GammaFixedSd
from predcp._likelihood.condensing import Condensing
from predcp._likelihood.continuous import Rows, held_shape, log_gamma
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import log_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.second_parameter import SecondParameter, under_exp
from predcp._numerics.trigamma import shape_score


@dataclass(frozen=True, eq=False)
class GammaSigma(SecondParameter, Condensing, Family):
    name, pymc, predicts = "gamma_sigma", GammaFixedSd.pymc, "sigma"

    mu: Array = field(metadata=parameter("the mean of y"))

    def log_information(self, eta: Array) -> Array:
        """The log of the shape is 2·(log μ − η)."""
        return np.log(4) + GammaAlpha().log_information(2 * (xp.log(self.mu) - eta))

    def outcomes(self, eta: Array) -> Outcomes:
        alpha = held_shape(2 * (xp.log(self.mu) - eta))

        def score(z: Array, rows: Rows) -> Array:
            return 2 * (rows(alpha) * xp.expm1(z) - shape_score(alpha, z + rows(xp.log(alpha)), rows))

        return log_gamma(alpha, xp.log(self.mu), score)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Gamma.dist(mu=self.mu, sigma=xp.exp(eta))

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        shape, scale = params
        if (main := GammaFixedSd.read(*params)) and under_exp(sd := xp.sqrt(shape) * scale):
            return log_of(sd), cls(xp.exp(main[0]))
        return None
