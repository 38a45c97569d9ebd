"""The curve κ = slope · τ, of the normal family and of the Fisher limit."""

from dataclasses import dataclass

import numpy as np

from predcp._backend.arrays import Array
from predcp._curves.base import Curve


@dataclass(frozen=True, eq=False)
class Linear(Curve):
    log_slope: Array

    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        return log_tau + self.log_slope, 0.0

    def log_unit(self) -> Array:
        return self.log_slope

    def invert(self, log_kappa: np.ndarray) -> np.ndarray:
        return log_kappa - self.log_slope
