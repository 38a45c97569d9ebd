"""Define the logistic family of residuals, with the identity link."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._likelihood.continuous import LOGIT_BETA, Broadcast, Continuous
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import IDENTITY
from predcp._likelihood.outcomes import Outcomes


class Logistic(Family):
    # Whoever asks for "logistic" means logistic regression, and must not be led here.
    name, link, pymc = "logistic_residuals", IDENTITY, (pm.Logistic,)
    separable = True

    s: Array = parameter("the scale of the residuals")

    def log_information(self, eta: Array) -> Array:
        """Return log(1/3s²)."""
        return -2 * xp.log(self.s) - np.log(3)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.tanh((y - eta) / (2 * self.s)) / self.s

    def outcomes(self, eta: Array) -> Outcomes:
        def score(z: Array, rows: Broadcast) -> Array:
            return (2 * xp.sigmoid(z) - 1) / rows(self.s)

        return Continuous(LOGIT_BETA, (np.float64(1),) * 2, lambda y: (y - eta) / self.s, score)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Logistic.dist(eta, self.s)
