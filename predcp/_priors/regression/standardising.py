"""Write a predictor's coefficients as θ = M·e, where the elements of e are uncorrelated and have variance 1.

Each of the T terms then adds a variance of 1/T to the predictor, about its mean and beyond the terms that are
marginal to it. That is Zellner's g-prior within a term, so no recoding of the term changes it. A factor is
measured as if its levels were equally common, so a rare level gets no wider a prior than the others.

The remaining elements of e are the intercept's. It is measured at the means of the columns.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from predcp._priors.regression.moments import Moments
from predcp._priors.regression.terms import ColumnTerm

NU = 3.0
"""Each term is a Student-t with these degrees of freedom, so that one large effect is not shrunk with many
null ones."""
INTERCEPT, KEPT = -1, -2
"""These stand for a term's number in an element of the intercept, and in one that keeps its own prior."""
_NULL = 1e-11
"""A direction whose variance is this share of its columns' own is not seen by the data."""


class Standardisation(NamedTuple):
    """Element j of e belongs to the same variable as column j."""

    M: np.ndarray
    term: np.ndarray
    """This numbers the term of each element."""
    to_intercept: np.ndarray
    """This matrix takes a mean for each of an observation's rows to coefficients that give it."""
    terms: int
    """This is T."""


def intercepts(X: sparse.csc_array, moments: Moments, terms: list[ColumnTerm]) -> list[np.ndarray]:
    """Return, as columns, each term's directions that add 1 to every row. The smallest term goes first."""
    found, width = [np.zeros((X.shape[1], 0))] * len(terms), len(moments.means)
    taken = np.zeros((width, 0))
    for t in sorted(range(len(terms)), key=lambda t: len(terms[t].columns)):
        own = terms[t].columns
        if (null := _directions(X, moments, moments.covariance, ColumnTerm(own, own[:0]))[1]).size:
            means = moments.means @ null
            left, values, right = np.linalg.svd(means - taken @ (taken.T @ means), full_matrices=False)
            is_new = values > 1e-6 * np.linalg.norm(moments.sizes[:, None] * null, axis=0).max()
            found[t] = null @ right[is_new].T * (width**0.5 / values[is_new])
            taken = np.hstack([taken, left[:, is_new]])
    return found


def standardisation(
    X: sparse.csc_array,
    moments: Moments,
    terms: list[ColumnTerm],
    intercepts: list[np.ndarray],
    others: int,
    is_centred: bool,
) -> Standardisation:
    """`others` is the number of further terms. A column that is in no term keeps its own prior."""
    M, term, count = np.eye(X.shape[1]), np.full(X.shape[1], KEPT), others
    gram = moments.covariance if is_centred else moments.about_zero
    for t, (x, own) in enumerate(zip(terms, intercepts, strict=True)):
        seen, null = _directions(X, moments, gram, x)
        if own.size:
            sizes = moments.sizes[:, None]
            null = null @ linalg.null_space((sizes * own)[x.columns].T @ (sizes * null)[x.columns])
        M[:, x.columns] = np.hstack([own, seen, null])
        term[x.columns] = np.where(np.arange(len(x.columns)) < own.shape[1], INTERCEPT, t)
        count += bool(seen.size)
    M[:, term >= 0] /= np.sqrt(count := max(count, 1))
    intercept, slopes = M[:, term == INTERCEPT], M[:, term != INTERCEPT]
    to_intercept = intercept @ np.linalg.pinv(moments.means @ intercept)
    M[:, term != INTERCEPT] = slopes - to_intercept @ (moments.means @ slopes)
    return Standardisation(M, term, to_intercept, count)


def _directions(
    X: sparse.csc_array, moments: Moments, gram: np.ndarray, term: ColumnTerm
) -> tuple[np.ndarray, np.ndarray]:
    """Return, as columns, the directions that together add a variance of 1, and those that add none."""
    (own, lower), sd = term, moments.sizes.copy()
    if not (is_used := moments.about_zero.diagonal()[own] > 0).all() and is_used.any():
        sd[own[~is_used]] = np.median(sd[own[is_used]])  # A level that has no rows is like the others.
    B = np.zeros((len(gram), len(own)))
    B[own, range(len(own))], used = 1 / sd[own], [*lower, *own]
    if len(lower):
        correlations = gram[np.ix_(lower, used)] / sd[lower, None] / sd[used]
        among, across = np.hsplit(correlations, [len(lower)])
        B[lower] = -np.linalg.lstsq(among, across, _NULL)[0] / sd[lower, None]
    if not len(lower) and gram is moments.covariance and (levels := _levels(X[:, own], len(moments.means))):
        V = levels.covariance / sd[own] / sd[own, None]
    else:
        V = B[used].T @ gram[np.ix_(used, used)] @ B[used]
    values, vectors = np.linalg.eigh(V)
    is_seen = values > _NULL * max(values.max(), 1e-3)
    values = np.where(is_seen, values, np.median(values[is_seen]) if is_seen.any() else 1)
    directions = B @ vectors / np.sqrt(values * max(is_seen.sum(), 1))
    return directions[:, is_seen], directions[:, ~is_seen]


def _levels(X: sparse.csc_array, width: int) -> Moments | None:
    """Return the moments of a factor's levels, each counted once, or None if the columns are no factor."""
    rng, sizes, most = np.random.default_rng(0), abs(X).max(axis=0).toarray(), X.shape[1] + 1
    keys = X @ (rng.random(X.shape[1]) / np.where(sizes > 0, sizes, 1))
    keys = keys.reshape(-1, width) @ rng.random(width)
    if len(np.unique(keys[: 10 * most])) > most or len(first := np.unique(keys, True)[1]) > most:
        return None
    rows = (first[:, None] * width + np.arange(width)).ravel()
    return Moments.of(sparse.csr_array(X[rows]), np.full(len(first), 1 / len(first)), width)
