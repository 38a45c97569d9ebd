"""Define what a curve κ(τ) must supply, and invert it."""

from abc import ABC, abstractmethod

import numpy as np

from predcp._backend import Array, xp
from predcp._backend.roots import solve
from predcp._backend.tree import SymbolicTree


class Curve(SymbolicTree, ABC):
    """A curve is an increasing map from a variance τ to κ, in nats per row, with κ(0) = 0."""

    @abstractmethod
    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        """Return log κ and the log of the elasticity, d log κ / d log τ.

        The elasticity stands in for the slope because log κ′ − log κ loses every digit once log κ is huge.
        """

    def log_ceiling(self) -> Array | None:
        """Return log κ(∞), or None if that is infinite."""
        return None

    def with_ceiling(self, log_tau: Array) -> tuple[Array, Array, Array | None]:
        """Return what `evaluate` and `log_ceiling` do, which one pass over the rows may give together."""
        return *self.evaluate(log_tau), self.log_ceiling()

    def log_unit(self) -> Array:
        """Return the log of a cheap factor that makes τ comparable across values of the random inputs."""
        return 0.0

    def invert(self, log_kappa: np.ndarray) -> np.ndarray:
        """Return log τ for a vector of log κ; ∞ from the ceiling up. For numbers only."""
        ceiling = self.log_ceiling()

        def straighten(log_kappa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if ceiling is None:
                value = flatten(log_kappa)
                return value, -xp.softplus(-log_kappa) - value
            log_share = np.minimum(log_kappa - ceiling, 0.0)
            log_rest = xp.log1mexp(log_share)
            return log_share - log_rest, -log_rest

        def nearly_linear(log_tau: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_kappa, log_elasticity = self.evaluate(log_tau)
            value, log_slope = straighten(log_kappa)
            return value, np.exp(log_slope + log_elasticity)

        target, _ = straighten(log_kappa)
        # Start from the power of τ that κ follows near zero.
        log_tiny, log_power = self.evaluate(np.array(-1000.0))
        start = (target + (ceiling or 0.0) - log_tiny) / np.exp(log_power) - 1000.0
        return solve(nearly_linear, target, start)


def flatten(log_kappa: np.ndarray) -> np.ndarray:
    """Return log log(1 + κ), which is linear in log τ where κ is tiny and where it grows exponentially."""
    return np.where(log_kappa < -40, log_kappa, np.log(xp.softplus(log_kappa)))


def unflatten(flat: Array) -> Array:
    log1p_kappa = xp.exp(xp.clip(flat, -40.0, xp.LOG_HUGE))
    return xp.where(flat < -40, flat, log1p_kappa + xp.log1mexp(-log1p_kappa))
