"""Sort the columns of a design into terms, and find which terms are interactions of others.

A model's graph holds only numbers, so both are found from the columns themselves.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import sparse

_MOST_SEARCHED = 200
"""Interactions are looked for among at most this many columns, since the work grows with their cube."""
_ROWS, _SKETCH, _TOLERANCE = 1000, 8, 1e-7


class ColumnTerm(NamedTuple):
    """These columns, which all belong to one variable, count as one term."""

    columns: np.ndarray
    lower: np.ndarray
    """If it is an interaction, these are the columns of the terms that are marginal to it."""


def terms_of(X: sparse.csc_array, variable: np.ndarray, whole: np.ndarray, width: int) -> list[ColumnTerm]:
    """`variable` numbers each column's variable, and `whole` marks the columns whose variable is one term."""
    term = np.where(whole, np.searchsorted(variable, variable), np.arange(len(variable)))
    factors = products(X, term) if width == 1 else {}
    for v in np.unique(variable[~whole]):
        plain = [j for j in np.flatnonzero(variable == v).tolist() if j not in factors]
        for run in _partitions(X, plain) if width == 1 else ():
            term[run] = run[0]
    # The columns of one interaction have the same terms below them.
    first: dict[tuple[int, frozenset[int]], int] = {}
    for j in sorted(factors, key=lambda j: len(factors[j])):
        if not whole[j]:
            term[j] = first.setdefault((variable[j], frozenset(term[list(factors[j])])), j)
    found = []
    for t in np.unique(term):
        below = [i for j in np.flatnonzero(term == t).tolist() for i in factors.get(j, ())]
        found.append(
            ColumnTerm(np.flatnonzero(term == t), np.flatnonzero(np.isin(term, term[below]) & (term != t)))
        )
    return found


def _partitions(X: sparse.csc_array, columns: list[int]) -> Iterator[list[int]]:
    """Yield the sets of columns that share out each row, as a factor's dummies and a B-spline basis do.

    Such columns are not negative, and add up to at most 1 in every row and to exactly 1 in some.
    """
    runs: list[tuple[list[int], np.ndarray]] = []
    for j in columns:
        rows, values = X.indices[at := slice(*X.indptr[j : j + 2])], X.data[at]
        if not 0 < len(rows) < X.shape[0]:
            continue
        if not np.ptp(values):  # A dummy may be in any units.
            values = np.ones(len(rows))
        if values.min() >= 0 and values.max() <= 1 + _TOLERANCE:
            fitting = (x for x in reversed(runs) if (x[1][rows] + values).max() <= 1 + _TOLERANCE)
            if (run := next(fitting, None)) is None:
                runs.append(([], np.zeros(X.shape[0])))
                run = runs[-1]
            run[0].append(j)
            run[1][rows] += values
    yield from (run for run, total in runs if total.max() >= 1 - _TOLERANCE)


def products(X: sparse.csc_array, term: np.ndarray) -> dict[int, set[int]]:
    """Return the columns below each that is a product of two others, whatever their origins and units."""
    if not 1 < X.shape[1] <= _MOST_SEARCHED:
        return {}
    below: dict[int, set[int]] = {}
    for j, a, b in sorted(
        _suspects(X), reverse=True
    ):  # Of columns that are products of each other, the last.
        lower = {a, b, *below.get(a, ()), *below.get(b, ())}
        if term[j] not in term[list(lower)] and _is_product(*X[:, [j, a, b]].toarray().T):
            for above in [j, *(i for i in below if j in below[i])]:
                below.setdefault(above, set()).update(lower)
    return below


def _suspects(X: sparse.csc_array) -> Iterator[tuple[int, int, int]]:
    """Yield each (j, a, b) for which a sketch of some rows has column j in the span of a, b and a·b."""
    rng = np.random.default_rng(0)
    rare = (X.indices[i : min(end, i + 10)] for i, end in zip(X.indptr, X.indptr[1:], strict=False))
    Z = _standard(X[np.unique(np.concatenate([rng.permutation(X.shape[0])[:_ROWS], *rare]))].toarray())
    sketch = rng.normal(size=(_SKETCH, len(Z)))
    sketch -= sketch.mean(axis=1, keepdims=True)
    columns, products = sketch @ Z, np.array([(Z.T * x) @ Z for x in sketch])
    a, b = np.transpose([*combinations_with_replacement(range(X.shape[1]), 2)])
    for part in np.array_split(np.arange(len(a)), len(a) // 1000 + 1):
        span = np.stack([columns[:, a[part]], columns[:, b[part]], products[:, a[part], b[part]]]).T
        left = np.linalg.norm(columns - span @ (np.linalg.pinv(span, 1e-9) @ columns), axis=1)
        for pair, j in zip(*np.nonzero(left < 1e-6 * np.linalg.norm(columns, axis=0)), strict=True):
            if j not in (found := (int(a[part[pair]]), int(b[part[pair]]))):
                yield int(j), *found


def _is_product(column: np.ndarray, a: np.ndarray, b: np.ndarray) -> bool:
    """Return whether the column is in the span of 1, a, b and a·b, and needs the last."""
    column, a, b = _standard(np.column_stack([column, a, b])).T
    span = _standard(np.column_stack([a, b, a * b]))
    without, within = (np.std(column - x @ np.linalg.lstsq(x, column, 1e-9)[0]) for x in (span[:, :2], span))
    return bool(within < _TOLERANCE * without and without > 1e-9)


def _standard(X: np.ndarray) -> np.ndarray:
    varies = np.ptp(X, axis=0) > 1e-13 * abs(X).max(axis=0)
    return (X - X.mean(axis=0)) * varies / np.where(varies, X.std(axis=0), 1)
