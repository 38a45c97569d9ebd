"""The Wald, or inverse Gaussian, family with the log link and shape λ: g = λ·exp(−offset)·(exp(s/2) − 1)."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.ops import is_zero
from predcp._families.base import Family, parameter
from predcp._families.gamma import GammaKL
from predcp._families.links import LOG, log_of
from predcp._families.row_kl import ScaledKL


@dataclass(frozen=True, eq=False)
class Wald(Family):
    name, link, pymc, bambi = "wald", LOG, (pm.Wald.rv_type,), "Wald"
    separable = True

    lam: Array = field(metadata=parameter("the shape"))

    def log_information(self, eta: Array) -> Array:
        return xp.log(self.lam) - eta

    def expected_kl(self, offset: Array) -> ScaledKL:
        return ScaledKL(GammaKL(), log_size=self.log_information(offset))

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return 2 * self.lam * np.exp(-eta0) * np.sinh((eta - eta0) / 2) ** 2

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Wald.dist(mu=xp.exp(eta), lam=self.lam)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        mu, lam, shift = params
        return (log_of(mu), cls(lam)) if is_zero(shift) else None
