"""Condense many fixed rows to a grid of locations and v with the same curve, from which a table is fitted.

G is smooth in both, so the rows hand their weights to Chebyshev nodes by interpolation. Some of the new
weights are negative. G is then worked out once for each location, on pieces of log s, and summed over the
locations, which leaves a piecewise polynomial for each v. So a value of τ costs nothing per location.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from predcp._backend import Array, xp
from predcp._curves.curve import Curve
from predcp._likelihood.row_kl import SMALL_VARIANCE, Ceiling, ExponentialGrowth, PowerGrowth, RowKL
from predcp._numerics.condense import CELL_WIDTH, ChebyshevAxis, cells_of, chebyshev_rule

_NODES, _TO_CHEBYSHEV, _ = chebyshev_rule(12)
_MOST_RISE = 2.0
"""The log of a quantity rises by no more than this over a piece."""
_BLOCK = 1 << 14


class Condensed(NamedTuple):
    weight: np.ndarray
    """Its axes are v and the location."""
    log_size: np.ndarray
    """It has a value for each v."""
    location: np.ndarray
    v: np.ndarray


def condense(shape: RowKL, *rows: Array) -> Condensed:
    """Return the grid that stands for rows with this weight, log size, location and v."""
    weight, log_size, location, v = map(np.ravel, np.broadcast_arrays(*rows))
    counts = (weight != 0) & (v != 0) & (log_size > -np.inf)
    log_weight, location, v = np.log(weight[counts]) + log_size[counts], location[counts], v[counts]

    # Under exponential growth the rows nearest the largest v take over, so cells narrow towards it.
    exponential, top = isinstance(shape.asymptote, ExponentialGrowth), np.nextafter(v.max(), np.inf)
    position = np.log(v) - np.log(top - v) if exponential else np.log(v)
    # Where events are rare a bounded G grows exponentially for a while, too.
    gentle = not exponential and np.abs(location).max() < 8
    across = ChebyshevAxis(location, CELL_WIDTH / shape.order, terms=10, kept=40)
    along = ChebyshevAxis(
        position, 1.0 if gentle else 0.5, *((16, 16) if len(across.nodes) == 1 else (10, 40))
    )

    shifts, grid = np.full(len(along.starts), -np.inf), np.zeros((len(along.nodes), len(across.nodes)))
    np.maximum.at(shifts, along.cell, log_weight)
    weight = np.exp(log_weight - shifts[along.cell])
    for members in cells_of(along.cell * len(across.starts) + across.cell):
        for block in np.split(members, range(_BLOCK, len(members), _BLOCK)):
            (i, by_v), (j, by_location) = along.shares(block), across.shares(block)
            grid[i, j] += (by_v.T * weight[block]) @ by_location
    nodes = top * special.expit(along.nodes) if exponential else np.exp(along.nodes)
    return Condensed(grid, np.repeat(shifts, along.sizes), across.nodes, nodes)


class Grid(Curve):
    """This curve takes numbers only."""

    def __init__(self, shape: RowKL, rows: Condensed) -> None:
        self.shape, self.rows = shape, rows
        # Beyond the pieces G is on its asymptote, or is so large that rate·s is all that rounding leaves.
        self.rate, high = 0.0, 2 * np.log1p(np.abs(rows.location).max())
        match shape.asymptote:
            case ExponentialGrowth(rate):
                self.rate, self.last_slopes, high = rate, (0.0, 0.0), 24 - np.log(rate)
            case Ceiling(power):
                self.last_slopes, high = (0.0, -power), high + 25 / power
            case PowerGrowth(power):
                self.last_slopes, high = (power, power), high + 64
        ends = (
            np.log(SMALL_VARIANCE)
            + np.r_[-20:0:2, 0:14, 14 : 22 : 1 if self.rate else 2, 22 : high + 11 : 1 if self.rate else 4]
        )
        logs = np.log(np.abs(np.stack([self._quantities(x, ends) for x in rows.location])))
        rises = np.abs(np.diff(logs[:, : 1 if self.rate else 2])).max(axis=(0, 1))
        places = np.r_[0, np.cumsum(np.ceil(np.maximum(rises / _MOST_RISE, 1) - 0.01))]
        self.breaks = np.interp(np.arange(places[-1] + 1), places, ends)

        log_s = self.breaks[:-1, None] + np.diff(self.breaks)[:, None] * (_NODES + 1) / 2
        values = np.stack([self._quantities(x, log_s) for x in rows.location]) @ _TO_CHEBYSHEV.T
        self.terms = np.einsum("vx,xqpk->kqvp", rows.weight, values, optimize=True)

    def evaluate(self, log_tau: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        v, breaks = self.rows.v, self.breaks
        within = np.clip(log_s := log_tau[..., None] + np.log(v), breaks[0], breaks[-1])
        piece = np.searchsorted(breaks[1:-1], within)
        place = 2 * (within - breaks[piece]) / np.diff(breaks)[piece] - 1
        g, rest = chebyshev.chebval(place, self.terms[:, :, np.arange(len(v)), piece], tensor=False)
        above, (of_g, of_rest) = np.maximum(log_s - within, 0), self.last_slopes

        # Measuring from the largest v keeps the rounding of rate·s out of the rows' shares.
        exponent = self.rate * xp.bounded_exp(log_tau + np.log(v.max()))
        logs = self.rows.log_size + self.shape.order * np.minimum(log_s - within, 0) + of_g * above
        logs = logs + exponent[..., None] * ((v - v.max()) / v.max())
        factor = np.exp(logs - (top := logs.max(axis=-1))[..., None])
        rest = rest * np.exp((of_rest - of_g) * above)
        total, rise = (factor * g).sum(axis=-1), (factor * (rest + g * exponent[..., None] * v / v.max()))
        return exponent + top + np.log(total), np.log(rise.sum(axis=-1) / total)

    def log_ceiling(self) -> float | None:
        if not isinstance(self.shape.asymptote, Ceiling):
            return None
        weight, log_size, location, _ = self.rows
        return xp.logsumexp(log_size, b=weight @ self.shape.ceiling(location))

    def _quantities(self, location: float, log_s: np.ndarray) -> np.ndarray:
        """Return G without its exponential growth, and the slope of that in log s."""
        log_g, elasticity = self.shape.evaluate(np.array(location), log_s)
        growth = self.rate * np.exp(log_s)
        return np.exp(log_g - growth) * np.stack([np.ones_like(growth), elasticity - growth])
