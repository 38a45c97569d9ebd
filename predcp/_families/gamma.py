"""Define the gamma family with the log link and shape α: g = α·(exp(s/2) − 1)."""

from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._likelihood.continuous import log_gamma
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import LOG, log_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import NO_LOCATION, ExponentialGrowth, RowKL, ScaledKL
from predcp._numerics.series import mass_kl


class Gamma(Family):
    name, link, pymc, bambi, stan = "gamma", LOG, (pm.Gamma,), "Gamma", "gamma_log"
    separable = reads_any_link = True

    alpha: Array = parameter("the shape")

    def log_information(self, eta: Array) -> Array:
        return xp.log(self.alpha)

    def expected_kl(self, offset: Array) -> ScaledKL:
        return ScaledKL(GammaKL(), log_size=xp.log(self.alpha))

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return self.alpha * mass_kl(np.zeros(()), eta - eta0)

    def outcomes(self, eta: Array) -> Outcomes:
        return log_gamma(self.alpha, eta, lambda z, rows: rows(self.alpha) * xp.expm1(z))

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Gamma.dist(self.alpha, self.alpha * xp.exp(-eta))

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self]:
        shape, scale = params  # Given a mean and an sd, PyMC writes both of these in terms of the mean.
        return log_of(shape * scale), cls(xp.exp(log_of(shape)))


class GammaKL(RowKL):
    asymptote, locations, accuracy = ExponentialGrowth(0.5), NO_LOCATION, 1e-12

    def evaluate(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        factor = -xp.expm1(-s / 2) / s  # G / (s·exp(s/2))
        return log_s + s / 2 + xp.log(factor), 0.5 / factor
