"""The curve of a generalised linear model, summed over its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from predcp._backend import Array, xp
from predcp._curves.base import Curve
from predcp._curves.condense import condense
from predcp._curves.table import Table
from predcp._families.row_kl import Ceiling, Exponential, RowKL

_BLOCK, _VALUES, _LARGEST_BLOCK = 2048, 14, 1 << 20
"""Rows times values of τ that fit a cache; values that share a row's constants; and a bound on memory."""
_FEW_ROWS, _FEW_VALUES = 32, 256
"""With no more rows, or no more values to invert, a table does not repay its cost."""


@dataclass(frozen=True, eq=False)
class RowSum(Curve):
    """κ(τ) = Σ weight · exp(log_size) · G(location, τ·v). Each array is a scalar or has one value per row."""

    shape: RowKL
    weight: Array
    log_size: Array
    location: Array
    v: Array
    unit: Array | None = None
    """Σ weight · v, if there is a cheaper way to it than through v."""
    moves: np.ndarray | None = None
    """Where a random v is not zero, if that is fixed. The ceiling then does not depend on v."""

    def cheapest(self) -> Curve:
        """The same curve in the form that is cheapest to evaluate many times."""
        if self._symbols():
            return RowSum(self.shape.for_graphs(self.location), *self._rows, self.unit, self.moves)
        return self if np.broadcast(*self._rows).size <= _FEW_ROWS else self._table

    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        if xp.is_symbolic(log_tau) or self._symbols() or np.size(log_tau) <= 1:
            return self._sum(log_tau)
        rows = np.broadcast(*self._rows).size
        at_once = max(_BLOCK // rows, min(_VALUES, _LARGEST_BLOCK // rows), 1)
        blocks = np.split(np.ravel(log_tau), range(at_once, log_tau.size, at_once))
        log_kappa, log_elasticity = np.hstack([self._rows_that_matter(x.min())._sum(x) for x in blocks])
        return log_kappa.reshape(log_tau.shape), log_elasticity.reshape(log_tau.shape)

    def log_ceiling(self) -> Array | None:
        if not isinstance(self.shape.ending, Ceiling):
            return None
        terms = self.weight * xp.exp(self.log_size) * self.shape.ceiling(self.location)
        moves = xp.unequal(self.v, 0) if self.moves is None else self.moves
        return xp.log(xp.total(xp.where(moves, terms, 0.0)))

    def log_unit(self) -> Array:
        return xp.log(xp.total(self.weight * self.v) if self.unit is None else self.unit)

    def invert(self, log_kappa: np.ndarray) -> np.ndarray:
        # A random input that is invalid makes the curve NaN, and there is no table of that.
        if len(log_kappa) <= _FEW_VALUES or not np.isfinite(self.evaluate(np.array(0.0))[0]):
            return super().invert(log_kappa)
        return self._table.invert(log_kappa)

    @property
    def _rows(self) -> tuple[Array, Array, Array, Array]:
        return self.weight, self.log_size, self.location, self.v

    @cached_property
    def _table(self) -> Table:
        rows = RowSum(self.shape, *condense(self.shape, *self._rows))
        return Table.of(rows, self.shape, *rows._rows[1:])

    def _rows_that_matter(self, log_tau: float) -> "RowSum":
        """Without the rows that exponential growth has left behind for good by this τ."""
        if not isinstance(ending := self.shape.ending, Exponential) or np.size(self.v) <= _FEW_ROWS:
            return self
        weight, log_size, _, v = self._rows
        log_term = np.log(np.abs(weight) * v) + log_size + ending.rate * xp.bounded_exp(log_tau + np.log(v))
        kept = ~(log_term < log_term.max() - 100) | (v >= v[np.argmax(log_term)])
        return RowSum(self.shape, *(x[kept] if np.ndim(x) else x for x in self._rows))

    def _each_row(self, log_s: Array) -> Array:
        if xp.is_symbolic(log_s, self.location) or np.size(log_s) <= _BLOCK:
            return self.shape.evaluate(self.location, log_s)
        count = min(log_s.size // _BLOCK, log_s.shape[-1])
        places = np.array_split(self.location, count) if np.ndim(self.location) else [self.location] * count
        return np.concatenate([*map(self.shape.evaluate, places, np.array_split(log_s, count, -1))], -1)

    def _sum(self, log_tau: Array) -> tuple[Array, Array]:
        if self.shape.without_logs is not None:
            return self._without_logs(log_tau)
        counts = xp.unequal(self.v, 0) & xp.unequal(self.weight, 0)
        log_s = xp.trailing(log_tau) + xp.log(xp.where(counts, self.v, 1.0))
        log_g, elasticity = self._each_row(log_s)
        log_terms = xp.where(counts, self.log_size + log_g, -np.inf)
        top = xp.stop_gradient(xp.largest(log_terms, axis=-1))
        terms = self.weight * xp.exp(log_terms - xp.trailing(top))
        total = xp.total(terms, axis=-1)
        # Under exponential growth one row takes over. Measuring from its elasticity keeps rounding error
        # out of the gradient, where the huge slope of log_g would magnify it.
        pivot = 0.0
        if isinstance(self.shape.ending, Exponential):
            pivot = xp.stop_gradient(xp.largest(xp.where(log_terms > -np.inf, elasticity, 0.0), axis=-1))
        mean_elasticity = pivot + xp.total(terms * (elasticity - xp.trailing(pivot)), axis=-1) / total
        return top + xp.log(total), xp.log(mean_elasticity)

    def _without_logs(self, log_tau: Array) -> tuple[Array, Array]:
        shape: Any = self.shape
        log_mean = log_tau + (log_unit := self.log_unit())
        s = xp.trailing(xp.exp(xp.clip(log_mean, -xp.LOG_HUGE, xp.LOG_HUGE) - log_unit)) * self.v
        g, slope = shape.without_logs(s)
        weight = self.weight * xp.exp(self.log_size)
        log_kappa = xp.log(xp.total(weight * g, axis=-1))
        log_elasticity = xp.log(xp.total(weight * s * slope, axis=-1)) - log_kappa
        # Beyond the bounds κ is proportional to τ, or is flat with an elasticity that falls as a power.
        below, above = xp.excess(-log_mean, xp.LOG_HUGE), xp.excess(log_mean, xp.LOG_HUGE)
        return log_kappa - below, log_elasticity - above * shape.ending.power
