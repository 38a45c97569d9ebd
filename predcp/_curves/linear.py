"""Define the curve κ = floor + slope · τ, of the normal family, the Fisher limit and a network's layers."""

from dataclasses import dataclass

import numpy as np

from predcp._backend import Array, xp
from predcp._curves.curve import Curve


@dataclass(frozen=True, eq=False)
class Linear(Curve):
    log_slope: Array
    log_floor: Array = None
    """Only a layer of a plain network has one: it is the one curve that does not start from zero."""

    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        if self.log_floor is None:
            return log_tau + self.log_slope, 0.0
        log_ratio = log_tau + self.log_slope - self.log_floor
        return self.log_floor + xp.softplus(log_ratio), -xp.softplus(-log_ratio)

    def log_unit(self) -> Array:
        return self.log_slope

    def invert(self, log_kappa: np.ndarray) -> np.ndarray:
        if self.log_floor is not None:
            log_kappa = log_kappa + xp.log1mexp(np.minimum(self.log_floor - log_kappa, 0.0))
        return log_kappa - self.log_slope
