"""Define the Poisson family with the log link: g = exp(offset) · [(s − 1)·exp(s/2) + 1]."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._likelihood.counts import REACH, Counts
from predcp._likelihood.family import Family
from predcp._likelihood.links import LOG
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import NO_LOCATION, ExponentialGrowth, RowKL, ScaledKL
from predcp._numerics.series import mass_kl


class Poisson(Family):
    name, link, pymc, bambi, stan = "poisson", LOG, (pm.Poisson,), "Poisson", "poisson_log"

    def log_information(self, eta: Array) -> Array:
        return eta

    def expected_kl(self, offset: Array) -> ScaledKL:
        return ScaledKL(PoissonKL(), log_size=offset)

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return mass_kl(eta, eta0)

    def outcomes(self, eta: Array) -> Outcomes:
        eta = xp.clip(eta, -REACH, REACH)

        def mass(k: Array) -> tuple[Array, Array]:
            mean = xp.exp(x := xp.trailing(eta))
            return k * x - mean - xp.gammaln(k + 1), k - mean

        return Counts(mass, self.log_information(eta))

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Poisson.dist(xp.exp(eta))


class PoissonKL(RowKL):
    asymptote, locations, accuracy = ExponentialGrowth(0.5), NO_LOCATION, 1e-12

    def evaluate(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        factor = 1 + xp.expm1(-s / 2) / s  # G / (s·exp(s/2)), between ½ and 1
        return log_s + s / 2 + xp.log(factor), (s + 1) / (2 * factor)
