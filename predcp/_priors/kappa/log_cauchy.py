"""Define the Cauchy prior on log κ."""

from dataclasses import dataclass

import numpy as np

from predcp._backend import Array, xp
from predcp._backend.inputs import number
from predcp._priors.kappa.kappa_prior import KappaPrior


@dataclass(frozen=True)
class LogCauchy(KappaPrior):
    """Put Cauchy(loc, scale) on log κ. It is very heavy at both ends, with median exp(loc) nats per row.

    Examples
    --------
    >>> LogCauchy(loc=-2)
    LogCauchy(loc=-2.0, scale=1.0)
    """

    loc: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "loc", number(self.loc, "LogCauchy's loc"))
        object.__setattr__(self, "scale", number(self.scale, "LogCauchy's scale", above=0))

    def _log_density(self, log_kappa: Array) -> Array:
        return -np.log(np.pi * self.scale) - xp.log1p(((log_kappa - self.loc) / self.scale) ** 2)

    def _log_cdf(self, log_kappa: Array) -> Array:
        z = (log_kappa - self.loc) / self.scale
        tail = xp.arctan2(1.0, xp.where(z < 0, -z, z)) / np.float64(np.pi)
        return xp.where(z < 0, xp.log(tail), xp.log1p(-tail))

    def _log_quantile(self, log_p: np.ndarray) -> np.ndarray:
        p, q = np.exp(log_p), np.abs(np.expm1(log_p))
        return self.loc + self.scale * np.where(p < 0.5, -1 / np.tan(np.pi * p), 1 / np.tan(np.pi * q))
