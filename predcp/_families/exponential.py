"""Define the exponential family, with η the log of the mean: g = exp(s/2) − 1.

A log hazard is −η, which gives the same prior.
"""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._families.gamma import GammaKL
from predcp._likelihood.closed_forms import weibull
from predcp._likelihood.family import Family
from predcp._likelihood.links import LOG
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import ScaledKL
from predcp._numerics.series import mass_kl


class Exponential(Family):
    name, link, pymc, bambi = "exponential", LOG, (pm.Exponential,), "Exponential"
    needs_offset = False

    def log_information(self, eta: Array) -> Array:
        return np.float64(0)

    def expected_kl(self, offset: Array) -> ScaledKL:
        return ScaledKL(GammaKL())

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return mass_kl(np.zeros(()), eta - eta0)

    def outcomes(self, eta: Array) -> Outcomes:
        return weibull(np.float64(1), eta)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Exponential.dist(scale=xp.exp(eta))
