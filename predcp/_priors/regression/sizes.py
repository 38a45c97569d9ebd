"""Guess how large each term is, beside the others. The prior never reads this: it only serves the sampler.

A Student-t term is a normal one whose variance has a random factor. The coordinates take that factor as
fixed, and one large effect among null ones is slow to sample unless they have it about right.
"""

import numpy as np

from predcp._priors.regression.standardising import NU

_STEPS = 40


def relative_sds(
    gram: np.ndarray, products: np.ndarray, total: float, rows: int, term: np.ndarray
) -> np.ndarray:
    """Return each element's sd over the common scale, from a linear regression fitted by EM.

    The first three arguments are the means over the rows of x·xᵀ, x·y and y², all about their own means.
    """
    term = np.unique(term, return_inverse=True)[1]
    counts, factors, noise, common = np.bincount(term), np.ones(len(term)), total / 2, total / 2
    for _ in range(_STEPS):
        covariance = np.linalg.inv(gram * rows / noise + np.diag(1 / (common * factors)))
        mean = covariance @ products * rows / noise
        squares = np.bincount(term, mean**2 + covariance.diagonal())
        factors = ((NU - 2 + squares / common) / (NU + counts))[term]
        # MacKay's updates are quicker than EM's. One imaginary row of each kind keeps them from zero.
        fitted = len(term) - np.sum(covariance.diagonal() / (common * factors))
        residual = max(total - 2 * mean @ products + mean @ gram @ mean, 1e-12 * total)
        noise = (rows * residual + noise) / max(rows - fitted + 1, 1)
        common = (np.sum(mean**2 / factors) + noise * len(term) / rows) / (fitted + 1)
    return np.sqrt(factors)
