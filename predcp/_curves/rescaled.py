"""Define a curve with a factor on τ."""

from dataclasses import dataclass

import numpy as np

from predcp._backend import Array
from predcp._curves.curve import Curve
from predcp._curves.linear import Linear


@dataclass(frozen=True, eq=False)
class Rescaled(Curve):
    """κ(τ) = shape(factor·τ). A random σ or offset that all rows share moves the factor alone."""

    shape: Curve
    log_factor: Array
    fisher: Linear
    """This is the Fisher limit of the same reference, which a simulation of the coefficients can check."""

    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        return self.shape.evaluate(log_tau + self.log_factor)

    def log_ceiling(self) -> Array | None:
        return self.shape.log_ceiling()

    def log_unit(self) -> Array:
        return self.fisher.log_unit()

    def invert(self, log_kappa: np.ndarray) -> np.ndarray:
        return self.shape.invert(log_kappa) - self.log_factor
