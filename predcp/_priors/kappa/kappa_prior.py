"""Define what a prior on κ must supply. Everything is a function of log κ."""

from abc import ABC, abstractmethod

import numpy as np

from predcp._backend import Array, xp
from predcp._backend.tree import SymbolicTree


class KappaPrior(SymbolicTree, ABC):
    """Instances are public, so the methods have underscores: they are for the package alone."""

    @abstractmethod
    def _log_density(self, log_kappa: Array) -> Array:
        """Return the log density of log κ, that is log κ·π(κ)."""

    @abstractmethod
    def _log_cdf(self, log_kappa: Array) -> Array:
        """Return log P(κ′ ≤ κ), accurate near 0 too, so that it also gives the upper tail."""

    @abstractmethod
    def _log_quantile(self, log_p: np.ndarray) -> np.ndarray:
        """Invert `_log_cdf`, for a vector of numbers."""

    def _log_sf(self, log_kappa: Array) -> Array:
        """Return log P(κ′ > κ). Override this and its inverse if the tail can be too thin for `_log_cdf`."""
        return xp.log1mexp(self._log_cdf(log_kappa))

    def _log_upper_quantile(self, log_p: np.ndarray) -> np.ndarray:
        """Invert `_log_sf`, for a vector of numbers."""
        return self._log_quantile(xp.log1mexp(log_p))

    def _log_draws(self, uniform: np.ndarray) -> np.ndarray:
        """Turn a vector of uniform draws into draws of log κ, without truncation."""
        return self._log_quantile(np.log(uniform))

    def _log_typical(self) -> np.ndarray:
        """Return a value of log κ at which sampling can start, without truncation."""
        return self._log_quantile(np.log([0.5]))

    def _check_ceiling(self, ceiling: float) -> None:
        """Raise if this prior makes no sense on a curve that ends at the ceiling."""
