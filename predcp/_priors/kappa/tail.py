"""Define the exponential prior on √κ, stated by one tail probability."""

from dataclasses import dataclass

import numpy as np

from predcp._backend import Array, xp
from predcp._backend.inputs import number
from predcp._priors.kappa.kappa_prior import KappaPrior


@dataclass(frozen=True)
class Tail(KappaPrior):
    """Put an exponential prior on √κ with rate −log(prob) / √kappa, so that P(κ > kappa) = prob.

    `kappa` is in nats per row. A ceiling on the curve lowers that probability; `Prior.sf` gives the true
    one. For the normal family this is the penalised-complexity prior of Simpson et al. (2017).

    Examples
    --------
    >>> Tail(kappa=0.5, prob=0.01)
    Tail(kappa=0.5, prob=0.01)
    """

    kappa: float
    prob: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "kappa", number(self.kappa, "Tail's kappa", above=0))
        object.__setattr__(self, "prob", number(self.prob, "Tail's prob", above=0, below=1))

    @property
    def _log_rate(self) -> float:
        return np.log(-np.log(self.prob)) - np.log(self.kappa) / 2

    def _log_density(self, log_kappa: Array) -> Array:
        log_r = self._log_rate + log_kappa / 2
        return xp.where(log_r > xp.LOG_HUGE, -np.inf, log_r - xp.bounded_exp(log_r) - np.log(2))

    def _log_cdf(self, log_kappa: Array) -> Array:
        log_r = self._log_rate + log_kappa / 2
        return xp.where(log_r < -40, log_r, xp.log1mexp(-xp.bounded_exp(log_r)))

    def _log_quantile(self, log_p: np.ndarray) -> np.ndarray:
        return 2 * (np.where(log_p < -40, log_p, np.log(-xp.log1mexp(log_p))) - self._log_rate)

    def _log_sf(self, log_kappa: Array) -> Array:
        return -xp.bounded_exp(self._log_rate + log_kappa / 2)

    def _log_upper_quantile(self, log_p: np.ndarray) -> np.ndarray:
        return 2 * (np.log(-log_p) - self._log_rate)

    def _check_ceiling(self, ceiling: float) -> None:
        # The margin is the accuracy of the ceiling, so that kappa = log 2 is refused for a logistic model.
        if self.kappa >= ceiling * (1 - 1e-7):
            raise ValueError(
                f"kappa_prior={self} cannot hold: κ never exceeds its ceiling of {ceiling:.6g} nats per "
                "row in this model. Choose a kappa below the ceiling."
            )
