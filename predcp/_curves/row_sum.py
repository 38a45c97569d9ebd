"""Define the curve of a generalised linear model, summed over its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from predcp._backend import Array, inputs, xp
from predcp._backend.row_means import fixed_and_shared
from predcp._curves.compiled.interpolation import SIZES_APART
from predcp._curves.compiled.sum_op import summed
from predcp._curves.curve import Curve
from predcp._curves.direct_sum import BLOCK, ceiling_over_rows, sum_over_rows
from predcp._curves.grid import Grid, condense
from predcp._curves.table import Table
from predcp._likelihood.row_kl import NO_LOCATION, Ceiling, RowKL

_VALUES, _LARGEST_BLOCK = 14, 1 << 20
"""This many values of τ share a row's constants, and rows times values are at most the second."""
_FEW_ROWS, _FEW_VALUES = 32, 256
"""With no more rows, or no more values to invert, a table does not repay its cost."""
_MOST_OPS = 32
"""In a graph, each value of τ has a compiled sum of its own. More than this share the formula."""


@dataclass(frozen=True, eq=False)
class RowSum(Curve):
    """κ(τ) = Σ weight · exp(log_size) · G(location, τ·v). Each array is a scalar or has one value per row."""

    shape: RowKL
    weight: Array
    log_size: Array
    location: Array
    v: Array
    unit: Array | None = None
    """This is Σ weight · v, if there is a cheaper way to it than through v."""
    moves: np.ndarray | None = None
    """This marks where a random v is not zero, if that is fixed. The ceiling then does not depend on v."""

    def cheapest(self) -> Curve:
        """Return the same curve in the form that is cheapest to evaluate many times."""
        if self._symbols() or np.broadcast(*self._rows).size <= _FEW_ROWS:
            return self
        return replace(self._table, source=replace(self))

    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        if xp.is_symbolic(log_tau) or self._symbols():
            log_kappa, log_elasticity, *_ = self._in_graph(log_tau)
            return log_kappa, log_elasticity
        if np.size(log_tau) <= 1:
            return self._sum(log_tau)
        rows = np.broadcast(*self._rows).size
        at_once = max(BLOCK // rows, min(_VALUES, _LARGEST_BLOCK // rows), 1)
        blocks = np.split(np.ravel(log_tau), range(at_once, log_tau.size, at_once))
        log_kappa, log_elasticity = np.hstack([self._sum(x) for x in blocks])
        return log_kappa.reshape(log_tau.shape), log_elasticity.reshape(log_tau.shape)

    def with_ceiling(self, log_tau: Array) -> tuple[Array, Array, Array | None]:
        if not xp.is_symbolic(log_tau) and not self._symbols():
            return super().with_ceiling(log_tau)
        (log_kappa, log_elasticity, *found), log_ceiling = self._in_graph(log_tau), self.log_ceiling()
        return log_kappa, log_elasticity, found[0] if found and xp.is_symbolic(log_ceiling) else log_ceiling

    def log_ceiling(self) -> Array | None:
        if not isinstance(self.shape.asymptote, Ceiling):
            return None
        return ceiling_over_rows(self.shape, self._rows, self.moves)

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
        weight, log_size, location, v = rows = condense(self.shape, *self._rows)
        if len(location) > 1:
            return Table.of(Grid(self.shape, rows), self.shape, log_size, location, v)
        return Table.of(RowSum(self.shape, weight[:, 0], log_size, location[0], v), self.shape, *rows[1:])

    def _sum(self, log_tau: Array) -> tuple[Array, Array]:
        return sum_over_rows(self.shape, self._rows, log_tau)

    def _in_graph(self, log_tau: Array) -> Sequence[Array]:
        """Return log κ, the log elasticity, and the log ceiling if the same pass over the rows gives it."""
        rows, shape = _simplified(*self._rows), self.shape
        few = all(np.ndim(x) == 0 or (inputs.length(x) or np.inf) <= _FEW_ROWS for x in rows)
        sizes = (log_tau := pt.as_tensor(log_tau)).type.shape
        each_alone = None not in sizes and 0 < np.prod(sizes) <= _MOST_OPS
        if shape.locations is None or not each_alone or (few and shape.locations is NO_LOCATION):
            return sum_over_rows(shape, rows, log_tau)
        if not sizes:
            return summed(shape, log_tau, *rows)
        *both, log_ceilings = zip(*(summed(shape, log_tau[i], *rows) for i in np.ndindex(sizes)), strict=True)
        return *(pt.stack(x).reshape(sizes) for x in both), log_ceilings[0]


def _simplified(weight: Array, log_size: Array, location: Array, v: Array) -> tuple[Array, ...]:
    """Return the same sum, with what is fixed worked out now, and with one value for what the rows share."""
    if not xp.is_symbolic(v) and np.ndim(v) and np.ptp(v[v != 0]) <= 1e-14 * v.max():
        weight, v = weight * (v != 0), v.max()
    if not xp.is_symbolic(location) and np.ptp(location) == 0:
        location = np.ravel(location)[0]
    if np.ndim(log_size) and (parts := fixed_and_shared(log_size)):
        below = parts[0] - (top := np.max(parts[0]))
        if np.all((below > -SIZES_APART) | (below == -np.inf)):
            weight, log_size = weight * np.exp(below), top + parts[1]
    if not any(map(np.ndim, (log_size, location, v))):
        weight = xp.trailing(xp.total(weight))
    return weight, log_size, location, v
