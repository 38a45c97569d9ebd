"""What the data say of each part, given the parts before it and with those after it integrated out.

In the pilot's units, and along the columns of `rotation`, they give an estimate of the part's effects. It is
linear in the earlier effects, and its noise is linear in the residual's and the later parts' variances.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from predcp._backend.ops import Refusal
from predcp._backend.sparse_maps import selection
from predcp._pymc.reparameterized import groups
from predcp._pymc.reparameterized.matrices import SMALL, Precision, scaled
from predcp._pymc.reparameterized.pilot import Pilot

_LEAST = 1e-10
"""The information of an effect that no row has."""
_WALL = np.pi / 2 - 1
"""A noise of this many prior variances leaves an effect the variance of a half-normal."""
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
    together: int = 1
    """How many parts, from this one on, hold the correlated effects of the same groups."""


class Table(NamedTuple):
    rotation: np.ndarray | None
    estimate: np.ndarray
    """With the earlier parts at the pilot's mode."""
    slopes: dict[int, sparse.csr_array]
    """By earlier part, how the estimate falls as that rises."""
    residual: np.ndarray
    noise: dict[int, np.ndarray]
    """By part, this one or a later one, at the pilot's sds."""
    wide: np.ndarray | None = None
    """A direction in which the residuals' sd is not 1, but 1 plus its squared length."""
    joint: "Joint | None" = None


class Joint(NamedTuple):
    """For correlated effects. Their tables hold each group's score, and its noise over the pilot's."""

    root: np.ndarray
    """Of each group's information."""
    wide: tuple[np.ndarray, ...]


def tables(pilot: Pilot, slots: list[Slot], entries: int) -> list[Table]:
    """`entries` is the size of the design, which sets how much work a gradient may be given."""
    order, ends = np.concatenate([x.members for x in slots]), np.cumsum([0, *(len(x.members) for x in slots)])
    H = pilot.information if (np.diff(order) == 1).all() else pilot.information[order][:, order]
    whole = _Whole(H, Precision(H, often=True), pilot.mode[order], [*map(slice, ends, ends[1:])], slots)
    found, room = list[Table](), SMALL
    for k, (slot, at) in enumerate(zip(slots, whole.places, strict=True)):
        if slot.together > 1:
            first, *rest = _by_group(whole, k)
            found += [_with_walls(first, k, pilot.one_sided[slot.members]), *rest]
        if k < len(found):
            continue
        size, own = len(slot.members), H[at, at]
        full = own.nnz > size**2 / 2
        if full and not slot.turns:
            _check_not_collinear(own)
        affordable = size**2 <= 4 * max(_FREE_ENTRIES, entries) and size <= room
        dense = slot.turns and (affordable or (full and size <= SMALL))
        room -= size * dense
        table = (_dense if dense else _elementwise)(whole, k)
        found.append(table if slot.fixed else _with_walls(table, k, pilot.one_sided[slot.members]))
    return [x if x.joint is None else _as_score(x) for x in _affordable(found, max(_FREE_ENTRIES, entries))]


class _Whole(NamedTuple):
    """The pilot, with its effects in the order of the parts."""

    information: sparse.csr_array
    precision: Precision
    mode: np.ndarray
    places: list[slice]
    slots: list[Slot]


def _with_walls(table: Table, k: int, one_sided: np.ndarray) -> Table:
    """However large its sd, a one-sided effect keeps a half-normal's share of it. So its noise grows."""
    share = one_sided if table.rotation is None else one_sided @ table.rotation**2
    own = np.minimum(share * _WALL, table.residual / 2)
    return table._replace(residual=table.residual - own, noise=table.noise | {k: own})


def _check_not_collinear(information: sparse.csr_array) -> None:
    """A block that cannot be rotated is taken element by element, which needs columns that differ."""
    if (size := information.shape[0]) <= SMALL:
        posterior = scaled(information + sparse.eye_array(size), 1 / np.sqrt(information.diagonal() + 1))
        if np.linalg.eigvalsh(posterior.toarray())[0] > _COLLINEAR:
            return
    raise Refusal("a block has an sd for each column, and its columns are too many or nearly collinear")


def _dense(whole: _Whole, k: int) -> Table:
    """Exact at the pilot, and for any sd of the part itself."""
    H, precision, mode, places, slots = whole
    own, identity = places[k], np.eye(len(slots[k].members))
    # Generalised least squares: the later effects' response to a unit of each of these.
    C = np.zeros((H.shape[0], len(identity)))
    C[own] = identity
    if own.stop < H.shape[0]:
        C[own.stop :] = -precision.solve(H[own, own.stop :].toarray().T)
    G = np.vstack([H[: own.stop] @ C, -C[own.stop :]])  # H @ C
    P = (G[own] + G[own].T) / 2
    unit = 1 / np.sqrt(np.maximum(np.diag(P), 0) + 1)
    posterior, rotation = (P + identity) * np.outer(unit, unit), None
    if np.linalg.cond(posterior) > 1.5:
        # Where a fixed prior is idle any whitening will do, so take one that parts the two kinds of noise.
        target = C.T @ G - 100 * identity if slots[k].fixed else P
        rotation = unit[:, None] * linalg.eigh(target * np.outer(unit, unit), posterior)[1]
        rotation /= np.linalg.norm(rotation, axis=0)
        C, G, P = C @ rotation, G @ rotation, rotation.T @ P @ rotation

    information = np.maximum(np.diag(P), _LEAST)
    noise = {m: np.sum(C[places[m]] ** 2, axis=0) / information**2 for m in range(k + 1, len(places))}
    residual = np.maximum(1 / information - sum(noise.values()), 1e-4 / information)
    response = G[: own.start].T / information[:, None]
    if rotation is None:  # Earlier effects move far, so here the slight correlations do count.
        response = np.linalg.solve(P + identity, G[: own.start].T) * (1 + 1 / information[:, None])
    slopes = {m: sparse.csr_array(response[:, places[m]]) for m in range(k)}
    turned = mode[own] if rotation is None else np.linalg.solve(rotation, mode[own])
    return Table(rotation, turned * (1 + 1 / information), slopes, residual, noise)


def _elementwise(whole: _Whole, k: int) -> Table:
    """Sparse. Exact at the pilot for later effects that are nested in these; others count as noise."""
    H, precision, mode, places, slots = whole
    own, size, everyone = places[k], len(slots[k].members), H.shape[0]
    meets = H[own, own.stop :].T.tocsr()
    is_nested = np.diff(meets.indptr) == 1
    nested, meets, response = own.stop + np.flatnonzero(is_nested), meets[is_nested], np.zeros(0)
    if len(nested):
        among = H[nested][:, nested].tocoo()
        within = meets.indices[among.row] == meets.indices[among.col]
        among = sparse.csr_array((among.data[within], (among.row[within], among.col[within])), among.shape)
        response = -Precision(among).solve(meets.data)
    # As in `_dense`, but transposed.
    at = np.concatenate([np.arange(size), meets.indices]), np.concatenate([np.arange(everyone)[own], nested])
    C = sparse.csr_array((np.concatenate([np.ones(size), response]), at), (size, everyone))
    G = (C @ H).tocoo()
    information = np.maximum(G.diagonal(own.start), _LEAST)

    crossed = (G.col >= own.start) & (G.col != G.row + own.start) & ~np.isin(G.col, nested)
    squares, j, i = G.data[crossed] ** 2, G.row[crossed], G.col[crossed]
    # The variance that a crossed effect is left with by the rows of the other groups.
    left = 1 / np.maximum(precision.unit[i] ** -2 - squares / information[j], 1)
    to_parts = selection(np.searchsorted([x.stop for x in places], np.arange(everyone), "right"), len(places))
    of_crossed = sparse.csr_array((squares * left**2, (j, i)), G.shape)
    exact, of_priors = ((x @ to_parts).toarray().T / information**2 for x in (C.power(2), of_crossed))
    residual = np.maximum(1 / information - exact[k + 1 :].sum(axis=0), 1e-4 / information) + of_priors[k]
    residual += np.bincount(j, squares * left * (1 - left), size) / information**2
    noise = {m: exact[m] + of_priors[m] for m in range(k + 1, len(places))}
    total = residual + sum(noise.values())

    by_earlier = G.tocsc()
    slopes = {m: sparse.csr_array(by_earlier[:, places[m]] / information[:, None]) for m in range(k)}
    for m in (m for m in range(k) if slots[m].fixed and (i >= own.stop).any()):
        # Crossed effects take up their share of a shift that all rows have.
        shift = precision.solve(H[places[m], own.start :].toarray().T)
        slopes[m] = sparse.csr_array(shift[:size] * (1 + total[:, None]))
    wide = _widest(precision, np.sqrt(total / (1 + total)), everyone - own.stop) if len(i) else None
    return Table(None, mode[own] * (1 + total), slopes, residual, noise, wide)


def _by_group(whole: _Whole, first: int) -> list[Table]:
    """Each effect is estimated as if the others of its group were zero. Exact if no later part meets them."""
    H, precision, mode, places, slots = whole
    k = slots[first].together
    own = slice(places[first].start, places[first + k - 1].stop)
    members = np.arange(own.start, own.stop).reshape(k, -1)
    information, passed, shares = groups.grouped(H, members, places[first + k :])
    posterior = groups.from_blocks(information + np.eye(k))
    slopes = {m: groups.from_blocks(passed) @ H[own, places[m]] for m in range(first)}
    for m in (m for m in range(first) if slots[m].fixed and own.stop < H.shape[0]):
        shift = precision.solve(H[places[m], own.start :].toarray().T)
        slopes[m] = sparse.csr_array(posterior @ shift[: members.size])
    joint = Joint(
        groups.lower_root(information), groups.widest(precision, information, H.shape[0] - own.stop)
    )

    found, score = [], posterior @ mode[own]
    for c, rows in enumerate(members - own.start):
        total = 1 / np.maximum(information[:, c, c], _LEAST)
        noise = {m: x * total for m, x in enumerate(shares, first + k)}
        by_part = {m: sparse.csr_array(x[rows] * total[:, None]) for m, x in slopes.items()}
        found.append(
            Table(None, score[rows] * total, by_part, total - sum(noise.values()), noise, None, joint)
        )
    return found


def _as_score(table: Table) -> Table:
    """Multiply an estimate by the pilot's information."""
    by = 1 / (table.residual + sum(table.noise.values()))
    return table._replace(
        estimate=table.estimate * by,
        slopes={m: sparse.csr_array(x * by[:, None]) for m, x in table.slopes.items()},
        residual=table.residual * by,
        noise={m: x * by for m, x in table.noise.items()},
    )


def _widest(precision: Precision, sd: np.ndarray, later: int) -> np.ndarray | None:
    """By power iteration. Crossed blocks can trade their means, which no table by element knows."""
    direction, variance = sd / np.linalg.norm(sd), 1.0
    for _ in range(3):
        image = precision.solve(np.pad(direction / sd, (0, later)))[: len(sd)] / sd
        direction, variance = image / np.linalg.norm(image), direction @ image
    return direction * np.sqrt(np.sqrt(variance) - 1) if variance > 1.5 else None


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
            rows = np.repeat(np.arange(len(total)), np.diff(slope.indptr))
            strength = abs(slope.data) * sds[m][slope.indices] / np.sqrt(total * (1 + total))[rows]
            # A bound on the spectral norm.
            bound = np.sqrt(np.prod([np.bincount(x, strength, 1).max() for x in (rows, slope.indices)]))
            slope.data[strength < 1e-6] = 0
            slope.eliminate_zeros()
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
