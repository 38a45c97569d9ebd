"""Define the default prior on a Fisher limit under a log link.

That κ is only linear in the variance S, so a heavy tail in κ gives sds at which exp(η) overflows. A KL curve
grows exponentially, and prevents that. So the usual prior goes on the curve of the gamma family that has the
same information w. With κ = w·S/2, that curve is w·(exp(κ/w) − 1).
"""

from dataclasses import dataclass

import numpy as np

from predcp._backend import Array, xp
from predcp._families.gamma import GammaKL
from predcp._priors.kappa.kappa_prior import KappaPrior

_LOG_SMALL = -40.0


@dataclass(frozen=True, eq=False)
class Tempered(KappaPrior):
    usual: KappaPrior
    log_information: Array

    def __str__(self) -> str:
        return f"tempered {self.usual}"

    def _log_density(self, log_kappa: Array) -> Array:
        log_curve, elasticity = self._curve(log_kappa)
        return self.usual._log_density(log_curve) + xp.log(elasticity)

    def _log_cdf(self, log_kappa: Array) -> Array:
        return self.usual._log_cdf(self._curve(log_kappa)[0])

    def _log_quantile(self, log_p: np.ndarray) -> np.ndarray:
        x = self.usual._log_quantile(log_p) - self.log_information
        log_softplus = np.where(x < _LOG_SMALL, x, np.log(xp.softplus(np.maximum(x, _LOG_SMALL))))
        return self.log_information + log_softplus

    def _curve(self, log_kappa: Array) -> tuple[Array, Array]:
        log_g, elasticity = GammaKL().evaluate(0.0, log_kappa - self.log_information + np.log(2))
        return self.log_information + log_g, elasticity
