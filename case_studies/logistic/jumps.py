"""A Metropolis sampler for the regularised horseshoe that jumps between modes, as a check on NUTS.

On a wide set the posterior has a mode for each column that can explain y, and NUTS leaves one only every
few hundred draws. Exchanging two columns' λ and z leaves the prior as it was, and changes mode in one move.
"""

from typing import NamedTuple

import numba
import numpy as np

from case_studies.logistic.models import SLAB_DF, SLAB_SCALE, rival_scale

_BLOCKS, _PICKS, _EXCHANGES, _STEPS = 100, 6, 60, 10
"""A sweep redraws so many blocks from the prior. It then picks large coefficients, and moves each."""


class Draws(NamedTuple):
    beta: np.ndarray
    local: np.ndarray
    sd: np.ndarray


class _State(NamedTuple):
    signed: np.ndarray
    """X transposed, with each row of X signed by its label."""
    local: np.ndarray
    z: np.ndarray
    shared: np.ndarray
    """The global sd, and the slab's variance."""
    beta: np.ndarray
    margins: np.ndarray
    """beta @ signed."""


def chain(X: np.ndarray, y: np.ndarray, tune: int, draws: int, thin: int, rng: np.random.Generator) -> Draws:
    signed = np.ascontiguousarray(X.T * np.where(y, 1.0, -1.0))
    rank = np.argsort(np.argsort(-np.abs(signed.sum(axis=1))))
    appeal = 1 / (1 + rank) + 5 / len(rank)  # How often a column is offered an exchange.
    scale = rival_scale(*X.shape)
    local, z = np.abs(rng.standard_cauchy(len(rank))), rng.normal(size=len(rank))
    beta = _coefficient(local, z, shared := np.array([scale, SLAB_SCALE**2]))
    state, kept = _State(signed, local, z, shared, beta, beta @ signed), []
    for _ in range(tune + draws):
        for _ in range(thin):
            _move_shared(state, scale, rng)
            _redraw_blocks(state, rng.permutation(len(z)), rng)
            _move_large(state, appeal, rng)
        kept.append((beta.copy(), local.copy(), shared[0]))
    return Draws(*map(np.array, zip(*kept[tune:], strict=True)))


@numba.njit
def _coefficient(local: np.ndarray, z: np.ndarray, shared: np.ndarray) -> np.ndarray:
    return z / np.sqrt(1 / (shared[0] * local) ** 2 + 1 / shared[1])


@numba.njit
def _accept(margins: np.ndarray, new: np.ndarray, log_ratio: float, rng: np.random.Generator) -> bool:
    """Decide on a move, and update the margins. `log_ratio` holds all but the likelihood."""
    for i in range(len(new)):
        log_ratio += np.logaddexp(0.0, -margins[i]) - np.logaddexp(0.0, -new[i])
    if not np.log(rng.random()) < log_ratio:
        return False
    for i in range(len(new)):
        margins[i] = new[i]
    return True


@numba.njit
def _log_half_cauchy(x: float) -> float:
    """The density of log x, up to a constant."""
    return -np.log(x + 1 / x)


@numba.njit
def _move_shared(state: _State, scale: float, rng: np.random.Generator) -> None:
    signed, local, z, shared, beta, margins = state

    def log_prior(x: np.ndarray) -> float:
        return _log_half_cauchy(x[0] / scale) - SLAB_DF / 2 * (np.log(x[1]) + SLAB_SCALE**2 / x[1])

    for which in range(2):
        new = shared.copy()
        new[which] *= np.exp(rng.normal())
        new_beta = _coefficient(local, z, new)
        if _accept(margins, new_beta @ signed, log_prior(new) - log_prior(shared), rng):
            shared[which] = new[which]
            for d in range(len(beta)):
                beta[d] = new_beta[d]


@numba.njit
def _redraw_blocks(state: _State, order: np.ndarray, rng: np.random.Generator) -> None:
    signed, local, z, shared, beta, margins = state
    for first in range(min(_BLOCKS, len(z))):
        block, new = order[first::_BLOCKS], margins.copy()
        values = np.empty((len(block), 3))
        for k, d in enumerate(block):
            new_local, new_z = abs(rng.normal() / rng.normal()), rng.normal()
            values[k] = new_local, new_z, _coefficient(new_local, new_z, shared)
            for i in range(len(new)):
                new[i] += (values[k, 2] - beta[d]) * signed[d, i]
        if _accept(margins, new, 0.0, rng):
            for k, d in enumerate(block):
                local[d], z[d], beta[d] = values[k]


@numba.njit
def _move_large(state: _State, appeal: np.ndarray, rng: np.random.Generator) -> None:
    """A column is picked with probability β²/Σβ², so that factor joins the target while it is held."""
    signed, local, z, shared, beta, margins = state
    offers = np.cumsum(appeal)
    for _ in range(_PICKS):
        sizes = np.cumsum(beta**2)
        a, total = np.searchsorted(sizes, rng.random() * sizes[-1]), sizes[-1]
        for _ in range(_EXCHANGES):
            b, sign = np.searchsorted(offers, rng.random() * offers[-1]), np.sign(rng.normal())
            new = margins + (sign * beta[b] - beta[a]) * signed[a] + (sign * beta[a] - beta[b]) * signed[b]
            if a != b and _accept(margins, new, np.log(appeal[a] / appeal[b]), rng):
                local[a], z[a], beta[a], local[b], z[b], beta[b] = (
                    local[b], sign * z[b], sign * beta[b], local[a], sign * z[a], sign * beta[a],
                )  # fmt: skip
                a = b
        for _ in range(_STEPS):
            new_local, new_z = local[a] * np.exp(rng.normal()), z[a] + rng.normal() / 2
            new_beta = _coefficient(new_local, new_z, shared)
            new_total = total - beta[a] ** 2 + new_beta**2
            log_ratio = _log_half_cauchy(new_local) - _log_half_cauchy(local[a]) + (z[a] ** 2 - new_z**2) / 2
            log_ratio += np.log((new_beta / beta[a]) ** 2 * total / new_total)
            if _accept(margins, margins + (new_beta - beta[a]) * signed[a], log_ratio, rng):
                local[a], z[a], beta[a], total = new_local, new_z, new_beta, new_total
