"""Define the normal or log-normal family, with η the log of σ: g = (exp(2s) − 1)/2."""

from typing import Any, Self

import numpy as np

from predcp._backend import Array, xp
from predcp._families.gamma import GammaKL
from predcp._families.normal import Normal
from predcp._likelihood.continuous import NORMAL, Continuous
from predcp._likelihood.links import log_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import ScaledKL
from predcp._likelihood.second_parameter import SecondParameter, under_exp
from predcp._numerics.series import mass_kl


class NormalSigma(SecondParameter):
    """The squared residual is a gamma of shape ½, whose log mean is 2η."""

    name, pymc, predicts = "normal_sigma", Normal.pymc, "sigma"
    centred, needs_offset = True, False
    response = Normal.response

    def log_information(self, eta: Array) -> Array:
        return np.log(2)

    def expected_kl(self, offset: Array) -> ScaledKL:
        return ScaledKL(GammaKL(), log_size=np.log(0.5), log_stretch=np.log(4))

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return mass_kl(np.zeros(()), 2 * (eta - eta0)) / 2

    def outcomes(self, eta: Array) -> Outcomes:
        return Continuous(NORMAL, (), lambda y: y * xp.bounded_exp(-eta), lambda z, rows: z**2 - 1)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        _, sigma = params
        return (log_of(sigma), cls()) if under_exp(sigma) else None
