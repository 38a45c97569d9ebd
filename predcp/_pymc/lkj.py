"""Relate the packed Cholesky factor L of an n × n covariance matrix to its sds and its correlations."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable


def sds_of(packed: TensorVariable, n: int) -> TensorVariable:
    """Return the length of each row of L. Each is summed by itself, so a small one keeps its digits."""
    in_row = np.arange(n)[:, None] == np.tril_indices(n)[0]
    return pt.sqrt(pt.sum(in_row * pt.sqr(packed)[..., None, :], axis=-1))


def log_density_given_sds(
    packed: TensorVariable, sds: TensorVariable, eta: TensorVariable, n: int
) -> TensorVariable:
    """Return the log density of L less that of its sds, where the correlations have an LKJ(η) prior.

    It is Σ (n − i + 2η − 2)·log(L_ii / sd_i) − i·log sd_i over the rows i ≥ 1, less the log of LKJ's
    constant, the product over partial correlations of 2^(2β − 1)·B(β, β), with β from `vine_shapes`.
    """
    i, beta = np.arange(1, n), vine_shapes(eta.astype("float64"), n)
    constant = pt.sum((2 * beta - 1) * np.log(2) + 2 * pt.gammaln(beta) - pt.gammaln(2 * beta))
    diagonal, power = packed[..., i * (i + 3) // 2], n - i + 2 * eta - 2
    log_diagonal = pt.where(diagonal > 0, pt.log(diagonal), -np.inf)
    return pt.sum(power * log_diagonal - (power + i) * pt.log(sds[..., 1:]), axis=-1) - constant


def vine_shapes(eta: TensorVariable, n: int) -> TensorVariable:
    """Return β for each partial correlation r of a C-vine, the last of which has β = η.

    Under LKJ(η), the (1 + r)/2 are independent Beta(β, β) variables (Lewandowski, Kurowicka and Joe 2009).
    """
    return eta + (n - 2 - np.tril_indices(n, -1)[1]) / 2


def sds_and_vine(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sds, and (1 + r)/2 for each partial correlation r, of factors along the last axis."""
    n = int(np.sqrt(2 * packed.shape[-1]))
    chol, below = np.zeros((*packed.shape[:-1], n, n)), np.tril_indices(n, -1)
    chol[..., *np.tril_indices(n)] = packed
    remaining = np.sqrt(np.cumsum(chol[..., ::-1] ** 2, axis=-1))[..., ::-1]
    return remaining[..., 0], (1 + chol[..., *below] / remaining[..., *below]) / 2
