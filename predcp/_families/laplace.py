"""Define the Laplace family with the identity link."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._likelihood.continuous import Continuous, StandardDensity
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import IDENTITY
from predcp._likelihood.outcomes import Outcomes


def _sign(z: Array) -> Array:
    return xp.where(z < 0, -1.0, 1.0)


_SHAPE = StandardDensity(lambda z: -z * _sign(z), lambda z: -_sign(z), lambda: 0.0, (-1e5, 1e5))


class Laplace(Family):
    name, link, pymc, bambi = "laplace", IDENTITY, (pm.Laplace,), "Laplace"
    separable = flat_score = True

    b: Array = parameter("the scale of the residuals")

    def log_information(self, eta: Array) -> Array:
        """Return log(1/b²)."""
        return -2 * xp.log(self.b)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.sign(y - eta) / self.b

    def outcomes(self, eta: Array) -> Outcomes:
        return Continuous(_SHAPE, (), lambda y: (y - eta) / self.b, lambda z, rows: _sign(z) / rows(self.b))

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Laplace.dist(eta, self.b)
