"""Define the Bernoulli family with the probit link."""

from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._likelihood.binary_kl import DROP, BinaryKL
from predcp._likelihood.cdf_graphs import argument_of
from predcp._likelihood.family import Family
from predcp._likelihood.links import PROBIT
from predcp._likelihood.row_kl import ScaledKL
from predcp._numerics.cdfs import NORMAL, Cdf
from predcp._numerics.series import mass_kl


class BernoulliProbit(Family):
    name, link, pymc, bambi = "bernoulli_probit", PROBIT, (pm.Bernoulli,), "Bernoulli"
    cdf: ClassVar[Cdf] = NORMAL

    def log_information(self, eta: Array) -> Array:
        return self.cdf.log_information(eta)

    def expected_kl(self, offset: Array) -> ScaledKL:
        x = NORMAL.within(xp.where(offset > 0, -offset, offset))  # G is even in the offset.
        return ScaledKL(ProbitKL(), location=2 * x - x * x / 2)

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        eta, eta0, outcomes = self.cdf.within(eta), self.cdf.within(eta0), (self.cdf.below, self.cdf.above)
        success, failure = (mass_kl(np.log(p(eta)), np.log(p(eta0))) for p in outcomes)
        return success + failure

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        eta = argument_of(params[0], cls.cdf)
        return None if eta is None else (eta, cls())

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Bernoulli.dist(self.cdf.below(eta))


class ProbitKL(BinaryKL):
    cdf, points, locations, accuracy = NORMAL, 24, (-128.0, 0.0), 1e-8

    def offset(self, location: Array) -> Array:
        return 2 - xp.sqrt(4 - 2 * location)

    def logit(self, eta: Array) -> Array:
        sign = xp.where(eta > 0, -1.0, 1.0)
        rare = NORMAL.below(sign * eta)
        return sign * xp.log(rare / (1 - rare))

    def window(self, x: Array, s: Array) -> tuple[Array, Array]:
        """The product of the two densities is itself normal."""
        variance = s / (1 + s)
        radius = xp.sqrt(2 * DROP * variance)
        return -x * variance - radius, -x * variance + radius
