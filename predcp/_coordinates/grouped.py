"""Make the tables of correlated effects, a small matrix for each group, in the pilot's units."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from predcp._coordinates.linear_algebra import Precision


class Grouped(NamedTuple):
    """This is what the data say of each group's effects, with later effects integrated out."""

    information: np.ndarray
    """This is indexed by group, row and column."""
    passed: np.ndarray
    """This is the share of a group's score that later effects do not take up, indexed alike."""
    shares: list[np.ndarray]
    """Each later part has the share of each group's noise that is due to its prior variance."""


def blocks(H: sparse.csr_array, members: np.ndarray) -> np.ndarray:
    """Return the entries within each group. `members` has a column for each."""
    rows, columns = np.broadcast_arrays(members.T[:, :, None], members.T[:, None, :])
    return H[rows.ravel(), columns.ravel()].reshape(rows.shape)


def from_blocks(matrices: np.ndarray) -> sparse.csr_array:
    """Return the matrix that acts on all groups' first effects, then all their second ones, and so on."""
    k = range(matrices.shape[1])
    return sparse.block_array([[sparse.diags_array(matrices[:, c, d]) for d in k] for c in k], format="csr")


def lower_root(matrices: np.ndarray) -> np.ndarray:
    """Return the lower triangular R with RᵀR = each matrix, which may be singular."""
    values, vectors = np.linalg.eigh(matrices[:, ::-1, ::-1])
    R = np.linalg.qr(np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.mT, mode="r")[:, ::-1, ::-1]
    return R * np.where(np.diagonal(R, axis1=1, axis2=2) < 0, -1, 1)[:, :, None]


def given_later(H: sparse.csr_array, members: np.ndarray, later: list[slice]) -> Grouped:
    """A later effect is noise, with the variance that the rows of the other groups leave it."""
    own, diagonal = blocks(H, members), H.diagonal()
    sizes = np.maximum(np.diagonal(own, axis1=1, axis2=2), 1e-10)
    noise, of_priors = np.zeros_like(own), []
    for place in later:
        meets = [H[rows][:, place] for rows in members]
        left = sparse.csr_array(sum(x.power(2) for x in meets)).sqrt()
        elsewhere = 1 - left.data / np.maximum(left.sum(axis=0), 1e-300)[left.indices]
        left.data = 1 / (1 + diagonal[place][left.indices] * elsewhere)
        noise += np.transpose([[(x * y * left).sum(axis=1) for x in meets] for y in meets])
        of_priors.append(np.mean(np.transpose([(x * left).power(2).sum(axis=1) for x in meets]) / sizes, 1))
    total = 1 + np.mean(np.diagonal(noise, axis1=1, axis2=2) / sizes, axis=1)
    ridge = 1e-10 * (1 + sizes[:, :, None]) * np.eye(len(members))
    passed = np.linalg.solve(own + noise + ridge, own).mT
    information = passed @ own
    return Grouped((information + information.mT) / 2, passed, [x / total for x in of_priors])


def widest(precision: Precision, information: np.ndarray, later: int) -> tuple[np.ndarray, ...]:
    """Find by subspace iteration where crossed blocks trade their means, which no table by group knows."""
    count, k, _ = information.shape
    R = from_blocks(lower_root(information + np.eye(k)))
    image = R @ np.eye(k).repeat(count, axis=0)
    for _ in range(3):
        directions = np.linalg.qr(image)[0]
        image = R @ precision.solve(np.pad(R.T @ directions, [(0, later), (0, 0)]))[: k * count]
    variances, turn = np.linalg.eigh(directions.T @ image)
    return tuple(
        x * np.sqrt(np.sqrt(v) - 1) for x, v in zip((directions @ turn).T, variances, strict=True) if v > 1.5
    )


def covariance(H: sparse.csr_array, mode: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Estimate a group's covariance by EM. One imaginary group is uncorrelated, so weak data find that."""
    own, found = blocks(H, members), np.eye(len(members))
    score = (own + found) @ mode[members].T[:, :, None]
    for _ in range(30):
        posterior = np.linalg.inv(own + np.linalg.inv(found))
        means = posterior @ score
        total = np.sum(posterior + means * means.mT, axis=0)
        found = (total + np.diag(np.diag(total)) / len(own)) / (len(own) + 1)
    return found
