"""Replace many fixed rows by a few that give the same curve.

G is smooth in log v and in the location. So each of those is cut into small cells, and the rows hand
their weight to a Chebyshev grid over the cells, by the weights of polynomial interpolation. Some of
the new weights are negative.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse, special

from predcp._backend import Array
from predcp._curves.table import chebyshev_rule
from predcp._likelihood.row_kl import Exponential, RowKL

_LOCATION_WIDTH = 2.0
_GAUSS_POINTS = 6
_BLOCK = 1 << 14


class Condensed(NamedTuple):
    weight: np.ndarray
    """By v and location."""
    log_size: np.ndarray
    """By v."""
    location: np.ndarray
    v: np.ndarray


def condense(shape: RowKL, *rows: Array) -> Condensed:
    """Takes the weight, log size, location and v of the rows."""
    weight, log_size, location, v = map(np.ravel, np.broadcast_arrays(*rows))
    counts = (weight != 0) & (v != 0) & (log_size > -np.inf)
    log_weight, location, v = np.log(weight[counts]) + log_size[counts], location[counts], v[counts]

    # Under exponential growth the rows nearest the largest v take over, so cells narrow towards it.
    exponential, top = isinstance(shape.ending, Exponential), np.nextafter(v.max(), np.inf)
    position = np.log(v) - np.log(top - v) if exponential else np.log(v)
    # Where events are rare a bounded G grows exponentially for a while, too.
    gentle = not exponential and np.abs(location).max() < 8
    across = _Axis(location, _LOCATION_WIDTH / shape.order, terms=10, kept=40)
    along = _Axis(position, 1.0 if gentle else 0.5, *((16, 16) if len(across.nodes) == 1 else (10, 40)))

    shifts, grid = np.full(len(along.starts), -np.inf), np.zeros((len(along.nodes), len(across.nodes)))
    np.maximum.at(shifts, along.cell, log_weight)
    weight = np.exp(log_weight - shifts[along.cell])
    for members in _cells(along.cell * len(across.starts) + across.cell):
        for block in np.split(members, range(_BLOCK, len(members), _BLOCK)):
            (i, by_v), (j, by_location) = along.shares(block), across.shares(block)
            grid[i, j] += (by_v.T * weight[block]) @ by_location
    nodes = top * special.expit(along.nodes) if exponential else np.exp(along.nodes)
    return Condensed(grid, np.repeat(shifts, along.sizes), across.nodes, nodes)


def few_offsets(offset: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Return nodes, and the share that each takes of each row.

    Whatever is added to the offsets, a function of them that is as smooth as the logistic is kept to 1e-12.
    """
    axis = _Axis(offset, _LOCATION_WIDTH, terms=16, kept=16)
    cells = _cells(axis.cell)
    shares = sparse.block_diag([sparse.coo_array(axis.shares(x)[1].T) for x in cells], format="csc")
    return axis.nodes, sparse.csr_array(shares[:, np.argsort(np.concatenate(cells))])


def few_points(weight: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return positive weights and offsets with the same curve, to 1e-8, whatever is added to the offsets."""
    offset, row = np.unique(offset[weight > 0], return_inverse=True)
    weight, finite = np.bincount(row, weight[weight > 0]), offset > -np.inf
    parts, weight, offset = [(weight[~finite], offset[~finite])], weight[finite], offset[finite]
    for members in _cells(offset / _LOCATION_WIDTH):
        parts.append(_gauss_rule(weight[members], offset[members]))
    weight, offset = np.concatenate(parts, axis=1)
    return weight, offset


def _gauss_rule(weight: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By Lanczos's method: n points that sum polynomials of degree below 2n as the given ones do."""
    if len(x) <= _GAUSS_POINTS:
        return weight, x
    basis, centred = np.sqrt(weight / weight.sum())[None], x - x[0]
    while len(basis) < _GAUSS_POINTS:
        new = centred * basis[-1]
        for _ in range(2):  # The second pass removes what rounding left.
            new -= (basis @ new) @ basis
        if (length := np.linalg.norm(new)) < 1e-10:
            break
        basis = np.vstack([basis, new / length])
    nodes, vectors = np.linalg.eigh((basis * centred) @ basis.T)
    return weight.sum() * vectors[0] ** 2, x[0] + nodes


def _cells(values: np.ndarray) -> list[np.ndarray]:
    """Group the indices of values by the unit interval that they fall in."""
    key = np.floor(values - values.min())
    order = np.argsort(key.astype(np.min_scalar_type(int(min(key.max(), 2.0**63)))), kind="stable")
    return np.split(order, np.flatnonzero(np.diff(key[order])) + 1)


class _Axis:
    """Chebyshev nodes across the values of each cell, or the values themselves, up to `kept` of them."""

    def __init__(self, values: np.ndarray, width: float, terms: int, kept: int) -> None:
        self.values, self.cell, self.terms = values, np.empty(len(values), dtype=int), terms
        self.each, self.ranges = [], {}
        for k, members in enumerate(_cells(values / width)):
            self.cell[members], own = k, values[members]
            centre, radius = (own.max() + own.min()) / 2, np.ptp(own) / 2
            nodes = np.unique(own[: 1 if radius <= 1e-13 else 20 * kept])
            if len(nodes) > kept or (radius > 1e-13 and not np.isin(own, nodes).all()):
                nodes, self.ranges[k] = centre + radius * chebyshev_rule(terms)[0], (centre, radius)
            self.each.append(nodes)
        self.nodes, self.sizes = np.concatenate(self.each), np.array([len(x) for x in self.each])
        self.starts = np.cumsum(self.sizes) - self.sizes

    def shares(self, rows: np.ndarray) -> tuple[slice, np.ndarray]:
        """The nodes of the cell that some rows are in, and what each row hands to each."""
        k, values = self.cell[rows[0]], self.values[rows]
        nodes = slice(self.starts[k], self.starts[k] + self.sizes[k])
        if k not in self.ranges:
            return nodes, np.eye(self.sizes[k])[np.searchsorted(self.each[k][:-1], values)]
        centre, radius = self.ranges[k]
        terms = chebyshev.chebvander((values - centre) / radius, self.terms - 1)
        return nodes, terms @ chebyshev_rule(self.terms)[1]
