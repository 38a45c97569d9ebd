"""Define the Wald (inverse Gaussian) family with the log link: g = λ·exp(−offset)·(exp(s/2) − 1)."""

from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.ops import is_zero
from predcp._families.gamma import GammaKL
from predcp._likelihood.continuous import POSITIVE, Broadcast, Continuous, StandardDensity, clipped_shape
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import LOG, log_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import ScaledKL

_SHAPE = StandardDensity(
    lambda z, phi, mode: -(z + phi * (xp.expm1(z + mode) + xp.expm1(-z - mode))) / 2,
    lambda z, phi, mode: -(1 + phi * (xp.exp(z + mode) - xp.exp(-z - mode))) / 2,
    lambda phi, mode: xp.sqrt(phi**2 + 0.25),
    (-15, 30),
)
"""This is the density of log(y/μ) less its mode, with φ = λ/μ."""


class Wald(Family):
    name, link, pymc, bambi = "wald", LOG, (pm.Wald,), "Wald"
    separable = True

    lam: Array = parameter("the shape")

    def log_information(self, eta: Array) -> Array:
        return xp.log(self.lam) - eta

    def expected_kl(self, offset: Array) -> ScaledKL:
        return ScaledKL(GammaKL(), log_size=self.log_information(offset))

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return 2 * self.lam * np.exp(-eta0) * np.sinh((eta - eta0) / 2) ** 2

    def outcomes(self, eta: Array) -> Outcomes:
        phi = clipped_shape(xp.log(self.lam) - eta)
        mode = -xp.arcsinh(0.5 / phi)

        def score(z: Array, rows: Broadcast) -> Array:
            return rows(phi) * xp.expm1(z + rows(mode))

        return Continuous(_SHAPE, (phi, mode), lambda y: xp.log(y) - eta - mode, score, POSITIVE)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Wald.dist(mu=xp.exp(eta), lam=self.lam)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        mu, lam, shift = params
        return (log_of(mu), cls(lam)) if is_zero(shift) else None
