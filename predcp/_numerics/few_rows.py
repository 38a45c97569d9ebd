"""Choose a few rows, with positive weights, that sum a smooth function of some columns as all the rows do.

The rows are cut into boxes. In each box, non-negative least squares picks no more rows than there are
polynomials of low degree, and weights with which they sum all of those exactly.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy import optimize

_ROWS = 60
"""About how many are chosen; twice that if several columns vary."""
_DEGREES = {1: 5, 2: 3, 3: 2}
"""By the number of columns that vary in a box. With more, the degree is 1."""


def few_rows(weights: np.ndarray, columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' positions and their new weights. Rows are apart if their infinite entries differ."""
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
    """The exponents of each polynomial, in the columns that vary."""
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
