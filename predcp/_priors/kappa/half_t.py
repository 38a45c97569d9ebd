"""Define the default prior of a budget: a half-t on the total sd, in units of a fixed spread u.

It is a PredCP whose reference is normal with sd u. Then κ = S/2u², and √(2κ) is the total sd over u.
"""

from dataclasses import dataclass

import numpy as np

from predcp._backend import Array
from predcp._priors.kappa.kappa_prior import KappaPrior
from predcp._priors.kappa.r2 import R2

DEGREES = 7.0
"""docs/results-comparison.md gives the reason for these degrees of freedom."""


@dataclass(frozen=True)
class HalfT(KappaPrior):
    """This puts a half-t on √(2κ). That is `R2(½, ν/2)` on κ/ν."""

    nu: float
    spread: str
    """This says what u is, for display."""

    def __str__(self) -> str:
        return f"HalfStudentT(nu={self.nu:g}, sigma={self.spread})"

    def _log_density(self, log_kappa: Array) -> Array:
        return R2(0.5, self.nu / 2)._log_density(log_kappa - np.log(self.nu))

    def _log_cdf(self, log_kappa: Array) -> Array:
        return R2(0.5, self.nu / 2)._log_cdf(log_kappa - np.log(self.nu))

    def _log_quantile(self, log_p: np.ndarray) -> np.ndarray:
        return R2(0.5, self.nu / 2)._log_quantile(log_p) + np.log(self.nu)


@dataclass(frozen=True)
class R2OfSpread(R2):
    """This puts a beta prior on S/(S + u²). It is the default if the coefficients are in the budget."""

    spread: str = ""

    def __str__(self) -> str:
        return f"R2(a={self.a:g}, b={self.b:g}) against {self.spread}"
