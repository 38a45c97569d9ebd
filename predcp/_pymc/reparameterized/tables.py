"""What the data say of each part, given the parts before it and with those after it integrated out.

In the pilot's units, and along the columns of `rotation`, they give an estimate of the part's effects. It is
linear in the earlier effects, and its noise is linear in the residual's and the later parts' variances.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from predcp._backend.ops import Refusal
from predcp._pymc.reparameterized.pilot import Pilot, scaled, solve
from predcp._pymc.reparameterized.reading import MOST_DENSE

_LEAST = 1e-10
"""The information of an effect that no row has."""
_COLLINEAR = 0.03
_SLIGHT = 0.03
"""A coupling or a share of the noise below this is not worth its place in every gradient."""
_FREE_ENTRIES = 5000
"""Tables may hold this many entries, or as many as the design. A dense entry counts as a quarter."""


class Slot(NamedTuple):
    """Where a part is in the vector of all effects."""

    members: np.ndarray
    fixed: bool
    """Whether its prior sds are known."""
    turns: bool
    """Whether one number scales all its sds, so that any rotation of it has the same prior."""


class Table(NamedTuple):
    rotation: np.ndarray | None
    estimate: np.ndarray
    """With the earlier parts at the pilot's mode."""
    slopes: dict[int, sparse.csr_array]
    """By earlier part, how the estimate falls as that rises."""
    residual: np.ndarray
    noise: dict[int, np.ndarray]
    """By later part, at the pilot's sds."""
    wide: np.ndarray | None = None
    """A direction in which the residuals' sd is not 1, but 1 plus its squared length."""


def tables(pilot: Pilot, slots: list[Slot], entries: int) -> list[Table]:
    """`entries` is the size of the design, which sets how much work a gradient may be given."""
    found, room = [], MOST_DENSE
    for k, slot in enumerate(slots):
        size = len(slot.members)
        own = pilot.information[slot.members][:, slot.members]
        if not slot.turns and own.nnz > size**2 / 2:
            _check_not_collinear(own)
        affordable = size**2 <= 4 * max(_FREE_ENTRIES, entries) and size <= room
        dense = slot.turns and (affordable or (own.nnz > size**2 / 2 and size <= MOST_DENSE))
        room -= size * dense
        found.append((_dense if dense else _elementwise)(pilot, slots, k))
    return _affordable(found, max(_FREE_ENTRIES, entries))


def _check_not_collinear(information: sparse.csr_array) -> None:
    """A block that cannot be rotated is taken element by element, which needs columns that differ."""
    if (size := information.shape[0]) <= MOST_DENSE:
        posterior = scaled(information + sparse.eye_array(size), 1 / np.sqrt(information.diagonal() + 1))
        if np.linalg.eigvalsh(posterior.toarray())[0] > _COLLINEAR:
            return
    raise Refusal("a block has an sd for each column, and its columns are too many or nearly collinear")


def _dense(pilot: Pilot, slots: list[Slot], k: int) -> Table:
    """Exact at the pilot, and for any sd of the part itself."""
    H, own, later = pilot.information, slots[k].members, _members(slots[k + 1 :])
    # Generalised least squares: the later effects' response to a unit of each of these.
    C = np.zeros((H.shape[0], len(own)))
    C[own] = np.eye(len(own))
    if len(later):
        C[later] = -solve(H[later][:, later], H[later][:, own].toarray())
    G = H @ C
    P = (G[own] + G[own].T) / 2
    unit = 1 / np.sqrt(np.maximum(np.diag(P), 0) + 1)
    posterior, rotation = (P + np.eye(len(own))) * np.outer(unit, unit), None
    if np.linalg.cond(posterior) > 1.5:
        # Where a fixed prior is idle any whitening will do, so take one that parts the two kinds of noise.
        target = C.T @ G - 100 * np.eye(len(own)) if slots[k].fixed else P
        rotation = unit[:, None] * linalg.eigh(target * np.outer(unit, unit), posterior)[1]
        rotation /= np.linalg.norm(rotation, axis=0)
        C, G, P = C @ rotation, G @ rotation, rotation.T @ P @ rotation

    information = np.maximum(np.diag(P), _LEAST)
    noise = {m: np.sum(C[slots[m].members] ** 2, axis=0) / information**2 for m in range(k + 1, len(slots))}
    residual = np.maximum(1 / information - sum(noise.values()), 1e-4 / information)
    response = G.T / information[:, None]
    if rotation is None:  # Earlier effects move far, so here the slight correlations do count.
        response = np.linalg.solve(P + np.eye(len(own)), G.T) * (1 + 1 / information[:, None])
    slopes = {m: sparse.csr_array(response[:, slots[m].members]) for m in range(k)}
    mode = pilot.mode[own] if rotation is None else np.linalg.solve(rotation, pilot.mode[own])
    return Table(rotation, mode * (1 + 1 / information), slopes, residual, noise)


def _elementwise(pilot: Pilot, slots: list[Slot], k: int) -> Table:
    """Sparse. Exact at the pilot for later effects that are nested in these; others count as noise."""
    H, own, later = pilot.information, slots[k].members, _members(slots[k + 1 :])
    meets = H[later][:, own]
    is_nested = np.diff(meets.indptr) == 1
    nested, meets, response = later[is_nested], meets[is_nested], np.zeros(0)
    if len(nested):
        among = H[nested][:, nested].tocoo()
        within = meets.indices[among.row] == meets.indices[among.col]
        among = sparse.csr_array((among.data[within], (among.row[within], among.col[within])), among.shape)
        response = -solve(among, meets.data)
    places = np.concatenate([own, nested]), np.concatenate([np.arange(len(own)), meets.indices])
    C = sparse.csr_array((np.concatenate([np.ones(len(own)), response]), places), (H.shape[0], len(own)))
    G = sparse.csr_array(H @ C)
    information = np.maximum(G[own].diagonal(), _LEAST)

    residual, noise, diagonal = 1 / information, {}, H.diagonal()
    for m, members in enumerate((slot.members for slot in slots[k:]), k):
        exact = np.zeros(len(own)) if m == k else C[members].power(2).sum(axis=0) / information**2
        crossed = G[members].tocoo()
        kept = (crossed.row != crossed.col) if m == k else ~np.isin(members[crossed.row], nested)
        squares, i, j = crossed.data[kept] ** 2, members[crossed.row[kept]], crossed.col[kept]
        # The variance that a crossed effect is left with by the rows of the other groups.
        left = 1 / (1 + np.maximum(diagonal[i] - squares / information[j], 0))
        of_prior, of_data = (
            np.bincount(j, squares * left * x, len(own)) / information**2 for x in (left, 1 - left)
        )
        residual = np.maximum(residual - exact, 1e-4 * residual) + of_data + of_prior * (m == k)
        if m > k:
            noise[m] = exact + of_prior
    total = residual + sum(noise.values())

    slopes = {m: sparse.csr_array(G[slots[m].members].T / information[:, None]) for m in range(k)}
    onward = np.concatenate([own, later])
    ahead, wide = H[onward][:, onward], None
    if G[onward].nnz > len(own) + len(nested):
        wide = _widest(ahead, np.sqrt(total / (1 + total)))
    for m in (m for m in range(k) if slots[m].fixed and len(later) > len(nested)):
        # Crossed effects take up their share of a shift that all rows have.
        shift = solve(ahead, H[onward][:, slots[m].members].toarray())
        slopes[m] = sparse.csr_array(shift[: len(own)] * (1 + total[:, None]))
    return Table(None, pilot.mode[own] * (1 + total), slopes, residual, noise, wide)


def _widest(information: sparse.csr_array, sd: np.ndarray) -> np.ndarray | None:
    """By power iteration. Crossed blocks can trade their means, which no table by element knows."""
    direction, variance = sd / np.linalg.norm(sd), 1.0
    for _ in range(3):
        image = (
            solve(information, np.pad(direction / sd, (0, information.shape[0] - len(sd))))[: len(sd)] / sd
        )
        direction, variance = image / np.linalg.norm(image), direction @ image
    return direction * np.sqrt(np.sqrt(variance) - 1) if variance > 1.5 else None


def _members(slots: list[Slot]) -> np.ndarray:
    return np.concatenate([np.zeros(0, dtype=int), *(slot.members for slot in slots)])


def _affordable(found: list[Table], entries: float) -> list[Table]:
    """Keep the couplings that remove most correlation for their cost. The rest stay as at the pilot."""
    totals = [table.residual + sum(table.noise.values()) for table in found]
    sds = [
        np.sqrt(x / (1 + x) if t.rotation is None else t.rotation**2 @ (x / (1 + x)))
        for t, x in zip(found, totals, strict=True)
    ]
    candidates = []
    for k, (table, total) in enumerate(zip(found, totals, strict=True)):
        for m, slope in table.slopes.items():
            strength = abs(slope * sds[m] / np.sqrt(total * (1 + total))[:, None]).tocsr()
            strength.data[strength.data < 1e-6] = 0
            slope = sparse.csr_array(slope * (strength > 0))
            slope.eliminate_zeros()
            bound = np.sqrt(strength.sum(axis=0).max() * strength.sum(axis=1).max())  # On the spectral norm.
            if bound > _SLIGHT:
                candidates.append((min(slope.nnz, np.prod(slope.shape) / 4), bound, k, m, slope))
    kept: list[dict[int, sparse.csr_array]] = [{} for _ in found]
    for cost, _, k, m, slope in sorted(candidates, key=lambda x: x[0] / x[1]):
        if cost <= entries:
            entries, kept[k][m] = entries - cost, slope

    result = []
    for table, total, slopes in zip(found, totals, kept, strict=True):
        noise = {m: x for m, x in table.noise.items() if (x / total / (1 + total)).max() > _SLIGHT / 10}
        result.append(table._replace(slopes=slopes, noise=noise, residual=total - sum(noise.values())))
    return result
