"""Replace many fixed rows by a few that give the same curve.

G is smooth in log v and in the location. So the rows are sorted into small cells, and the rows of a
crowded cell hand their weight to a Chebyshev grid over it, by the weights of polynomial interpolation.
Some of the new weights are negative.
"""

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from predcp._backend import Array
from predcp._families.row_kl import Exponential, RowKL

_LOCATION_WIDTH = 2.0
_GAUSS_POINTS = 6
_BLOCK = 1 << 14


def condense(shape: RowKL, *rows: Array) -> tuple[Array, Array, Array, Array]:
    """Takes and returns the weight, log size, location and v of the rows."""
    weight, log_size, location, v = map(np.ravel, np.broadcast_arrays(*rows))
    counts = (weight != 0) & (v != 0) & (log_size > -np.inf)
    log_weight, location, v = np.log(weight[counts]) + log_size[counts], location[counts], v[counts]
    one_location = np.ptp(location) == 0

    # Under exponential growth the rows nearest the largest v take over, so cells narrow towards it.
    exponential, top = isinstance(shape.ending, Exponential), np.nextafter(v.max(), np.inf)
    position = np.log(v) - np.log(top - v) if exponential else np.log(v)
    # Where events are rare a bounded G grows exponentially for a while, too.
    gentle = not exponential and np.abs(location).max() < 8
    cells = _cells(position / (1.0 if gentle else 0.5), location * shape.order / _LOCATION_WIDTH)

    parts = []
    for members in cells:
        shift = log_weight[members].max()
        cell = np.exp(log_weight[members] - shift), position[members], location[members]
        new_weight, new_position, new_location = _to_grid(*cell, (16, 1) if one_location else (10, 8))
        new_v = top * special.expit(new_position) if exponential else np.exp(new_position)
        parts.append(np.broadcast_arrays(new_weight, shift, new_location, new_v))
    weight, log_size, locations, v = np.concatenate(parts, axis=1)
    return weight, log_size, location[0] if one_location else locations, v


def few_points(weight: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return positive weights and offsets with the same curve, to 1e-8, whatever is added to the offsets."""
    offset, row = np.unique(offset[weight > 0], return_inverse=True)
    weight, finite = np.bincount(row, weight[weight > 0]), offset > -np.inf
    parts, weight, offset = [(weight[~finite], offset[~finite])], weight[finite], offset[finite]
    for members in _cells(offset / _LOCATION_WIDTH, np.zeros(len(offset))):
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


def _cells(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """Group the indices of points by the unit square that they fall in."""
    i, j = np.floor(first - first.min()), np.floor(second - second.min())
    key = i + (i.max() + 1) * j
    order = np.argsort(key.astype(np.min_scalar_type(int(key.max()))), kind="stable")
    return np.split(order, np.flatnonzero(np.diff(key[order])) + 1)


def _to_grid(
    weight: np.ndarray, x: np.ndarray, y: np.ndarray, most: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return weights and points that sum any polynomial of low degree in x and y as the given ones do."""
    x_axis, y_axis = _Axis(x, most[0]), _Axis(y, most[1])
    if len(weight) <= len(x_axis.nodes) * len(y_axis.nodes):
        return weight, x, y
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(weight), _BLOCK)]
    moments = sum((x_axis.basis(x[block]).T * weight[block]) @ y_axis.basis(y[block]) for block in blocks)
    grid_weight = x_axis.to_nodes.T @ moments @ y_axis.to_nodes
    grid_x, grid_y = np.meshgrid(x_axis.nodes, y_axis.nodes, indexing="ij")
    return grid_weight.ravel(), grid_x.ravel(), grid_y.ravel()


class _Axis:
    """Chebyshev nodes across some values; one node if the values agree to rounding."""

    def __init__(self, values: np.ndarray, most: int) -> None:
        self.centre, self.radius = (values.max() + values.min()) / 2, max(np.ptp(values) / 2, 1e-13)
        self.degree = most - 1 if self.radius > 1e-13 else 0
        points = chebyshev.chebpts1(self.degree + 1)
        self.nodes = self.centre + self.radius * points
        self.to_nodes = np.linalg.inv(chebyshev.chebvander(points, self.degree))

    def basis(self, values: np.ndarray) -> np.ndarray:
        return chebyshev.chebvander((values - self.centre) / self.radius, self.degree)
