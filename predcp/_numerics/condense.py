"""Replace a weighted sum over many rows, Σ w·f(x), by one over a few, for any smooth f.

| method | gives | serves where |
| --- | --- | --- |
| interpolation: `ChebyshevAxis` | fixed nodes, and a linear map to their signed weights | the weights vary |
| quadrature: `few_points`, `few_rows` | positive weights that keep the low moments | a density needs them |
| sampling: `sample_rows` | rows, with a sampling error | a figure is only shown |
"""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.polynomial import chebyshev
from scipy import optimize, sparse
from scipy.constants import golden_ratio

CELL_WIDTH = 2.0
"""Offsets are cut into cells of this width, over which the logistic function is nearly a polynomial."""
_GAUSS_POINTS = 6
_ROWS = 60
"""About this many rows are chosen, and twice that if several columns vary."""
_DEGREES = {1: 5, 2: 3, 3: 2}
"""The degree follows the number of columns that vary in a box. With more, it is 1."""


@cache
def chebyshev_rule(terms: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return nodes on [−1, 1], and the matrices from values there to Chebyshev terms, and on to powers."""
    nodes = chebyshev.chebpts1(terms)
    by_degree = [np.pad(chebyshev.cheb2poly([0] * k + [1]), (0, terms - 1 - k)) for k in range(terms)]
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, terms - 1)), np.transpose(by_degree)


def cells_of(values: np.ndarray) -> list[np.ndarray]:
    """Group the indices of values by the unit interval that they fall in."""
    key = np.floor(values - values.min())
    order = np.argsort(key.astype(np.min_scalar_type(int(min(key.max(), 2.0**63)))), kind="stable")
    return np.split(order, np.flatnonzero(np.diff(key[order])) + 1)


class ChebyshevAxis:
    """An axis has Chebyshev nodes across each cell, or the values themselves if at most `kept`."""

    def __init__(self, values: np.ndarray, width: float, terms: int, kept: int) -> None:
        self.values, self.cell, self.terms = values, np.empty(len(values), dtype=int), terms
        self.each, self.ranges = [], {}
        for k, members in enumerate(cells_of(values / width)):
            self.cell[members], own = k, values[members]
            centre, radius = (own.max() + own.min()) / 2, np.ptp(own) / 2
            nodes = np.unique(own[: 1 if radius <= 1e-13 else 20 * kept])
            if len(nodes) > kept or (radius > 1e-13 and not np.isin(own, nodes).all()):
                nodes, self.ranges[k] = centre + radius * chebyshev_rule(terms)[0], (centre, radius)
            self.each.append(nodes)
        self.nodes, self.sizes = np.concatenate(self.each), np.array([len(x) for x in self.each])
        self.starts = np.cumsum(self.sizes) - self.sizes

    def shares(self, rows: np.ndarray) -> tuple[slice, np.ndarray]:
        """Return the nodes of the cell that some rows are in, and what each row hands to each."""
        k, values = self.cell[rows[0]], self.values[rows]
        nodes = slice(self.starts[k], self.starts[k] + self.sizes[k])
        if k not in self.ranges:
            return nodes, np.eye(self.sizes[k])[np.searchsorted(self.each[k][:-1], values)]
        centre, radius = self.ranges[k]
        terms = chebyshev.chebvander((values - centre) / radius, self.terms - 1)
        return nodes, terms @ chebyshev_rule(self.terms)[1]


def interpolation(offset: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Return nodes, and the share that each takes of each row.

    Whatever is added to the offsets, a function of them that is as smooth as the logistic is kept to 1e-12.
    """
    axis = ChebyshevAxis(offset, CELL_WIDTH, terms=16, kept=16)
    cells = cells_of(axis.cell)
    shares = sparse.block_diag([sparse.coo_array(axis.shares(x)[1].T) for x in cells], format="csc")
    return axis.nodes, sparse.csr_array(shares[:, np.argsort(np.concatenate(cells))])


def few_points(weight: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return positive weights and offsets with the same curve, to 1e-8, whatever is added to the offsets."""
    offset, row = np.unique(offset[weight > 0], return_inverse=True)
    weight, finite = np.bincount(row, weight[weight > 0]), offset > -np.inf
    parts, weight, offset = [(weight[~finite], offset[~finite])], weight[finite], offset[finite]
    for members in cells_of(offset / CELL_WIDTH):
        parts.append(_gauss_rule(weight[members], offset[members]))
    weight, offset = np.concatenate(parts, axis=1)
    return weight, offset


def _gauss_rule(weight: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return n points that sum polynomials of degree below 2n as the given ones do, by Lanczos's method."""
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


def few_rows(weights: np.ndarray, columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of a few rows, and positive weights for them.

    The rows are cut into boxes, first by their infinite entries. In each box, non-negative least squares
    picks no more rows than there are polynomials of low degree in the columns, and sums all of those exactly.
    """
    counted = np.flatnonzero(weights > 0)
    x, first, row = np.unique(np.column_stack(columns)[counted], True, True, axis=0)
    rows, weights = counted[first], np.bincount(row, weights[counted])
    if len(rows) <= _ROWS:
        return rows, weights
    finite = np.isfinite(x)
    kind = np.unique(np.where(finite, 0, np.sign(x)), return_inverse=True, axis=0)[1]
    boxes = [np.flatnonzero(kind == i) for i in range(kind.max() + 1)]
    x = np.where(finite, x, 0.0)
    x /= [np.ptp(x[finite[:, j], j]) or 1.0 if finite[:, j].any() else 1.0 for j in range(x.shape[1])]

    def need(box: np.ndarray) -> float:
        return (len(box) > len(_powers(x[box]))) * weights[box].sum() * np.ptp(x[box], axis=0).max()

    most = min(_ROWS * min(int(np.count_nonzero(np.ptp(x, axis=0))), 2), len(rows))
    while sum(min(len(box), len(_powers(x[box]))) for box in boxes) < most:
        box = boxes.pop(int(np.argmax([need(box) for box in boxes])))
        along = x[box, np.argmax(np.ptp(x[box], axis=0))]
        low = along < (along.min() + along.max()) / 2
        boxes += [box[low], box[~low]] if low.any() else [box[:1], box[1:]]
    for box in boxes:
        weights[box] = _sparse_weights(weights[box], x[box])
    return rows[weights > 0], weights[weights > 0]


def _powers(x: np.ndarray) -> np.ndarray:
    """Return the exponents of each polynomial, in the columns that vary."""
    varying = int(np.count_nonzero(np.ptp(x, axis=0)))
    degree = _DEGREES.get(varying, 1)
    picks = combinations_with_replacement(range(varying + 1), degree)
    return np.array([np.bincount(pick, minlength=varying + 1)[1:] for pick in picks])


def _sparse_weights(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    if len(x) <= len(powers := _powers(x)):
        return weights
    x = x[:, np.ptp(x, axis=0) > 0]
    angles = np.arccos(np.clip(2 * (x - x.min(axis=0)) / np.ptp(x, axis=0) - 1, -1, 1))
    chebyshev = np.cos(powers[:, None, :] * angles).prod(axis=-1)
    return optimize.nnls(chebyshev, chebyshev @ weights / weights.sum())[0] * weights.sum()


def sample_rows(chance: np.ndarray, count: int, along: np.ndarray | None = None) -> np.ndarray:
    """Return `count` positions, each row being picked in proportion to its `chance`, perhaps more than once.

    The picks are spread evenly over the values of `along`, or else over the rows in a way that falls in step
    with no period in the data. A picked row stands for a weight in proportion to its own over its chance.
    """
    steps = np.arange(0.5, count)
    order = np.arange(len(chance)) if along is None else np.argsort(along)
    levels = np.sort(steps * golden_ratio % 1) if along is None else steps / count
    totals = np.cumsum(chance[order])
    return order[np.searchsorted(totals[:-1], levels * totals[-1])]
