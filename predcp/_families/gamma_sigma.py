"""Define the gamma family, with η the log of the sd σ, at a fixed mean μ."""

from typing import Any, Self

import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._families.gamma_fixed_sd import GammaFixedSd
from predcp._likelihood.condensing import Condensing
from predcp._likelihood.family import parameter
from predcp._likelihood.gamma_shape import GammaShape
from predcp._likelihood.links import log_of
from predcp._likelihood.second_parameter import SecondParameter, under_exp


class GammaSigma(SecondParameter, Condensing, GammaShape):
    name, pymc, predicts = "gamma_sigma", GammaFixedSd.pymc, "sigma"
    slopes = -2, 0

    mu: Array = parameter("the mean of y")

    def log_shape_and_mean(self, eta: Array) -> tuple[Array, Array]:
        return 2 * (xp.log(self.mu) - eta), xp.log(self.mu)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Gamma.dist(mu=self.mu, sigma=xp.exp(eta))

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        shape, scale = params
        if (main := GammaFixedSd.read(*params)) and under_exp(sd := xp.sqrt(shape) * scale):
            return log_of(sd), cls(xp.exp(main[0]))
        return None
