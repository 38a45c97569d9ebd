"""The curve of a generalised linear model, summed over its rows."""

from dataclasses import dataclass

import numpy as np

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array
from predcp._curves.base import Curve
from predcp._families import Family

_BLOCK = 16384
"""Rows times values of τ that NumPy evaluates at once, which bounds memory."""


@dataclass(frozen=True, eq=False)
class Rows(Curve):
    """κ(τ) = Σ weight · exp(log_size) · G(location, τ·v). Each array is a scalar or has one value per row."""

    family: Family
    weight: Array
    log_size: Array
    location: Array
    v: Array
    unit: Array | None = None
    """Σ weight · v, if there is a cheaper way to it than through v."""
    moves: np.ndarray | None = None
    """Where a random v is not zero, if that is fixed. The ceiling then does not depend on v."""

    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        if xp.is_symbolic(log_tau) or self._symbols() or np.size(log_tau) <= 1:
            return self._evaluate(log_tau)
        blocks = np.array_split(np.ravel(log_tau), min(log_tau.size, 1 + log_tau.size * self.count // _BLOCK))
        log_kappa, log_elasticity = np.concatenate([self._evaluate(block) for block in blocks], axis=1)
        return log_kappa.reshape(log_tau.shape), log_elasticity.reshape(log_tau.shape)

    def log_ceiling(self) -> Array | None:
        if not self.family.bounded:
            return None
        terms = self.weight * xp.exp(self.log_size) * self.family.ceiling(self.location)
        moves = xp.unequal(self.v, 0) if self.moves is None else self.moves
        return xp.log(xp.total(xp.where(moves, terms, 0.0)))

    def log_unit(self) -> Array:
        return xp.log(xp.total(self.weight * self.v) if self.unit is None else self.unit)

    @property
    def count(self) -> int:
        """The number of rows, if nothing is symbolic."""
        return np.broadcast(self.weight, self.log_size, self.location, self.v).size

    def _evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        counts = xp.unequal(self.v, 0) & xp.unequal(self.weight, 0)
        log_s = xp.trailing(log_tau) + xp.log(xp.where(counts, self.v, 1.0))
        log_g, elasticity = self.family.divergence(self.location, log_s)
        log_terms = xp.where(counts, self.log_size + log_g, -np.inf)
        top = xp.stop_gradient(xp.largest(log_terms, axis=-1))
        terms = self.weight * xp.exp(log_terms - xp.trailing(top))
        total = xp.total(terms, axis=-1)
        # Under exponential growth one row takes over. Measuring from its elasticity keeps rounding error
        # out of the gradient, where the huge slope of log_g would magnify it.
        pivot = 0.0
        if self.family.exponential:
            pivot = xp.stop_gradient(xp.largest(xp.where(counts, elasticity, 0.0), axis=-1))
        mean_elasticity = pivot + xp.total(terms * (elasticity - xp.trailing(pivot)), axis=-1) / total
        return top + xp.log(total), xp.log(mean_elasticity)
