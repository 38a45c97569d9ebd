"""Define the Weibull family with shape α, and with η the log of the scale: g = exp(α²s/2) − 1.

That is the exponential's curve for y^α, whose log mean is α·η. A log hazard is −α·η.
"""

from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate
from predcp._backend.ops import at_centre, is_elemwise
from predcp._families.exponential import Exponential
from predcp._likelihood.closed_forms import weibull
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import LOG, log_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import ScaledKL


class Weibull(Family):
    name, link, pymc, bambi = "weibull", LOG, (pm.Weibull,), "Weibull"
    needs_offset = False

    alpha: Array = parameter("the shape")

    def log_information(self, eta: Array) -> Array:
        return 2 * xp.log(self.alpha)

    def expected_kl(self, offset: Array) -> ScaledKL:
        return Exponential().expected_kl(offset)._replace(log_stretch=self.log_information(offset))

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return Exponential().kl(self.alpha * (eta - eta0), np.zeros(()))

    def outcomes(self, eta: Array) -> Outcomes:
        return weibull(self.alpha, eta)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Weibull.dist(self.alpha, xp.exp(eta))

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self]:
        alpha, scale = params
        if is_elemwise(scale, ps.Pow):  # Proportional hazards, as rate^(−1/α).
            rate, power = scale.owner.inputs
            return power * log_of(rate), cls(alpha)
        return log_of(scale), cls(alpha)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.alpha * (xp.bounded_exp(self.alpha * (np.log(y) - eta)) - 1)

    def residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return LOG.residual(y, eta + self._log_mean_over_scale())

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        shift = self._log_mean_over_scale()
        return super().matching_offset(y, known + shift) - shift

    def _log_mean_over_scale(self) -> Array:
        """Return log Γ(1 + 1/α). A random shape is taken at its centre."""
        return special.gammaln(1 + 1 / evaluate(at_centre(pt.as_tensor(self.alpha))))
