"""Keep the shrinkage of the other terms from biasing a coefficient that keeps its own prior.

If confounders are shrunk and a treatment is not, its coefficient takes up what they lose. So their prior is
put on what they predict in all, directly and through the treatment (Hahn et al. 2018). With γ the regression
of its column on theirs, and α its coefficient, their coefficients are centred at −α·γ.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from predcp._priors.regression.terms import products

RESIDUAL = 0.25
"""γ is a posterior mean, under a prior like the coefficients' own. This is the variance that it takes to be
unexplained, over that explained. Least squares would leave α unidentified with more columns than rows."""


class Confounders(NamedTuple):
    """Every array has an entry for each of the design's columns."""

    X: sparse.csr_array
    gram: np.ndarray
    """These are the columns' second moments, about their means if there is an intercept."""
    M: np.ndarray
    """Its columns are the standardised directions of the terms that are set, as `term` numbers them."""
    term: np.ndarray
    is_kept: np.ndarray


def centres(x: Confounders, trials: float, width: int) -> np.ndarray:
    """Return the matrix that takes the kept coefficients to the centres of the others."""
    found, is_used = np.zeros_like(x.gram), x.term >= 0
    if not (is_kept := x.is_kept & (x.gram.diagonal() > 0)).any() or not is_used.any():
        return found
    if width == 1:
        is_used &= ~np.isin(x.term, x.term[_interactions(x.X, np.flatnonzero(is_used | is_kept), is_kept)])
    M = x.M[:, is_used]
    precision = M.T @ x.gram @ M + RESIDUAL / trials * np.eye(M.shape[1])
    found[:, is_kept] = -M @ np.linalg.solve(precision, M.T @ x.gram[:, is_kept])
    return found


def _interactions(X: sparse.csr_array, at: np.ndarray, is_kept: np.ndarray) -> list[int]:
    """Return the columns that are products of a kept one. They are its effects, not its causes."""
    (X := sparse.csc_array(X[:, at])).eliminate_zeros()
    return [at[j] for j, below in products(X, at).items() if is_kept[at[list(below)]].any()]
