"""Say what the data tell of each part of the effects, given the earlier and with the later integrated out.

A part is a set of effects with one random sd. In the pilot's units, and along the columns of a rotation, the
data give an estimate of its effects. The estimate is linear in the earlier effects, and the variance of its
noise is linear in the residual variance and in the variances of the later parts.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from predcp._backend.ops import Refusal
from predcp._backend.sparse_maps import selection
from predcp._coordinates import grouped
from predcp._coordinates.linear_algebra import SMALL, Precision, scaled

_LEAST = 1e-10
"""This is the information of an effect that no row has."""
_HALF_NORMAL = np.pi / 2 - 1
"""A noise of this many prior variances leaves an effect the variance of a half-normal."""
_COLLINEAR = 0.03
_SLIGHT = 0.03
"""A slope or a share of the noise below this is not worth its place in every gradient."""
_FREE_ENTRIES = 5000
"""Tables may hold this many entries, or as many as the design. A dense entry counts as a quarter."""


class Pilot(NamedTuple):
    """In the units of this penalised fit each effect has prior sd 1, and the precision is information + I."""

    sd: np.ndarray
    information: sparse.csr_array
    mode: np.ndarray
    one_sided: np.ndarray
    """This says whether the data bound an effect from one side only, as when all its outcomes are alike."""
    weights: list[np.ndarray]
    """These are the information of each row, by predictor."""


class PartLayout(NamedTuple):
    """This says where a part is in the vector of all effects, and what may be done with it."""

    members: np.ndarray
    is_fixed: bool
    """This says whether its prior sds are known."""
    can_rotate: bool
    """This says whether one number scales all its sds, so that any rotation of it has the same prior."""
    together: int = 1
    """This many parts, from this one on, hold the correlated effects of the same groups."""


class Correlations(NamedTuple):
    """Correlated effects need these. Their tables hold a group's score, and its noise over the pilot's."""

    information_root: np.ndarray
    wide: tuple[np.ndarray, ...]


class PartTable(NamedTuple):
    """The data's estimate is `estimate` − slopes·(earlier effects − their modes)."""

    rotation: np.ndarray | None
    estimate: np.ndarray
    slopes: sparse.csr_array
    """This has a column for each earlier effect, in the order of the parts."""
    residual: np.ndarray
    noise: np.ndarray
    """This has a row for each part: what its variance adds, at the pilot's sds."""
    wide: np.ndarray | None = None
    """Along this direction the posterior sd of z would not be 1, but 1 plus its squared length."""
    correlations: Correlations | None = None

    @property
    def total_noise(self) -> np.ndarray:
        return self.residual + self.noise.sum(axis=0)


class _Ordered(NamedTuple):
    """This is the pilot, with its effects in the order of the parts."""

    information: sparse.csr_array
    precision: Precision
    mode: np.ndarray
    places: list[slice]
    parts: list[PartLayout]
    part_of: np.ndarray
    """This gives the number of each effect's part."""

    def through_crossed(
        self, slopes: sparse.csr_array, own: slice, precision: sparse.sparray
    ) -> sparse.csr_array:
        """Redo the slopes on fixed effects, since crossed effects take their share of a shift in all rows.

        `precision` turns the shift in the posterior mean of the `own` effects into one in their estimate.
        """
        is_fixed = np.array([x.is_fixed for x in self.parts])[self.part_of[: own.start]]
        if not len(fixed := np.flatnonzero(is_fixed)):
            return slopes
        shift = self.precision.solve(self.information[fixed][:, own.start :].toarray().T)
        redone = sparse.csr_array(precision @ shift[: own.stop - own.start]) @ selection(fixed, own.start)
        return sparse.csr_array(slopes * ~is_fixed + redone)


def tables(pilot: Pilot, parts: list[PartLayout], entries: int) -> list[PartTable]:
    """Return a table for each part. The design's number of `entries` sets how much work a gradient may do."""
    sizes, order = [len(x.members) for x in parts], np.concatenate([x.members for x in parts])
    H = pilot.information if (np.diff(order) == 1).all() else pilot.information[order][:, order]
    ends, part_of = np.cumsum([0, *sizes]), np.repeat(np.arange(len(parts)), sizes)
    whole = _Ordered(
        H, Precision(H, often=True), pilot.mode[order], [*map(slice, ends, ends[1:])], parts, part_of
    )
    found, room = list[PartTable](), SMALL
    for k, (part, at, size) in enumerate(zip(parts, whole.places, sizes, strict=True)):
        if part.together > 1:
            first, *rest = _by_group(whole, k)
            found += [_with_one_sided(first, k, pilot.one_sided[part.members]), *rest]
        if k < len(found):
            continue
        full = (own := H[at, at]).nnz > size**2 / 2
        if full and not part.can_rotate:
            _check_not_collinear(own)
        affordable = size**2 <= 4 * max(_FREE_ENTRIES, entries) and size <= room
        dense = part.can_rotate and (affordable or (full and size <= SMALL))
        room -= size * dense
        table = (_dense if dense else _elementwise)(whole, k)
        found.append(table if part.is_fixed else _with_one_sided(table, k, pilot.one_sided[part.members]))
    found = _affordable(found, whole, max(_FREE_ENTRIES, entries))
    return [x if x.correlations is None else _as_score(x) for x in found]


def _with_one_sided(table: PartTable, k: int, one_sided: np.ndarray) -> PartTable:
    """However large its sd, a one-sided effect keeps a half-normal's share of it. So its noise grows."""
    share = one_sided if table.rotation is None else one_sided @ table.rotation**2
    table.noise[k] = np.minimum(share * _HALF_NORMAL, table.residual / 2)
    return table._replace(residual=table.residual - table.noise[k])


def _check_not_collinear(information: sparse.csr_array) -> None:
    """A block that cannot be rotated is taken element by element, which needs columns that differ."""
    if (size := information.shape[0]) <= SMALL:
        posterior = scaled(information + sparse.eye_array(size), 1 / np.sqrt(information.diagonal() + 1))
        if np.linalg.eigvalsh(posterior.toarray())[0] > _COLLINEAR:
            return
    raise Refusal("a block has an sd for each column, and its columns are too many or nearly collinear")


def _dense(whole: _Ordered, k: int) -> PartTable:
    """Use generalised least squares, which is exact at the pilot, and for any sd of the part itself.

    With H the information, a unit of each of the part's effects moves the later ones by −(H_later + I)⁻¹·H.
    C holds those moves, and P = (H·C)_own is the information that is left about the part.
    """
    H, precision, mode, places, parts, _ = whole
    own, identity = places[k], np.eye(len(parts[k].members))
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
        target = C.T @ G - 100 * identity if parts[k].is_fixed else P
        rotation = unit[:, None] * linalg.eigh(target * np.outer(unit, unit), posterior)[1]
        rotation /= np.linalg.norm(rotation, axis=0)
        C, G, P = C @ rotation, G @ rotation, rotation.T @ P @ rotation

    information = np.maximum(np.diag(P), _LEAST)
    noise = np.add.reduceat(C**2, [x.start for x in places]) / information**2
    noise[: k + 1] = 0
    residual = np.maximum(1 / information - noise.sum(axis=0), 1e-4 / information)
    slopes = G[: own.start].T / information[:, None]
    if rotation is None:  # Earlier effects move far, so here the slight correlations do count.
        slopes = np.linalg.solve(P + identity, G[: own.start].T) * (1 + 1 / information[:, None])
    rotated = mode[own] if rotation is None else np.linalg.solve(rotation, mode[own])
    return PartTable(rotation, rotated * (1 + 1 / information), sparse.csr_array(slopes), residual, noise)


def _elementwise(whole: _Ordered, k: int) -> PartTable:
    """Take each effect alone. That is exact at the pilot for later effects nested in it; others are noise."""
    H, precision, mode, places, parts, part_of = whole
    own, size, everyone = places[k], len(parts[k].members), H.shape[0]
    meets = H[own, own.stop :].T.tocsr()
    is_nested = np.diff(meets.indptr) == 1
    nested, meets, response = own.stop + np.flatnonzero(is_nested), meets[is_nested], np.zeros(0)
    if len(nested):
        among = H[nested][:, nested].tocoo()
        within = meets.indices[among.row] == meets.indices[among.col]
        among = sparse.csr_array((among.data[within], (among.row[within], among.col[within])), among.shape)
        response = -Precision(among).solve(meets.data)
    # C and G are as in `_dense`, but transposed.
    at = np.concatenate([np.arange(size), meets.indices]), np.concatenate([np.arange(everyone)[own], nested])
    C = sparse.csr_array((np.concatenate([np.ones(size), response]), at), (size, everyone))
    G = (C @ H).tocoo()
    information = np.maximum(G.diagonal(own.start), _LEAST)

    crossed = (G.col >= own.start) & (G.col != G.row + own.start) & ~np.isin(G.col, nested)
    squares, j, i = G.data[crossed] ** 2, G.row[crossed], G.col[crossed]
    # This is the variance that a crossed effect is left with by the rows of the other groups.
    left = 1 / np.maximum(precision.unit[i] ** -2 - squares / information[j], 1)
    of_crossed, to_parts = (
        sparse.csr_array((squares * left**2, (j, i)), G.shape),
        selection(part_of, len(parts)),
    )
    exact, of_priors = ((x @ to_parts).toarray().T / information**2 for x in (C.power(2), of_crossed))
    residual = np.maximum(1 / information - exact[k + 1 :].sum(axis=0), 1e-4 / information) + of_priors[k]
    residual += np.bincount(j, squares * left * (1 - left), size) / information**2
    noise = exact + of_priors
    noise[: k + 1] = 0
    total = residual + noise.sum(axis=0)

    slopes = sparse.csr_array(G.tocsc()[:, : own.start] / information[:, None])
    if (i >= own.stop).any():
        slopes = whole.through_crossed(slopes, own, sparse.diags_array(1 + total))
    wide = _widest(precision, np.sqrt(total / (1 + total)), everyone - own.stop) if len(i) else None
    return PartTable(None, mode[own] * (1 + total), slopes, residual, noise, wide)


def _by_group(whole: _Ordered, first: int) -> list[PartTable]:
    """Take each effect as if the rest of its group were zero. That is exact unless later parts meet it."""
    H, precision, mode, places, parts, _ = whole
    k = parts[first].together
    own = slice(places[first].start, places[first + k - 1].stop)
    members = np.arange(own.start, own.stop).reshape(k, -1)
    information, passed, shares = grouped.given_later(H, members, places[first + k :])
    posterior = grouped.from_blocks(information + np.eye(k))
    slopes = grouped.from_blocks(passed) @ H[own, : own.start]
    if own.stop < H.shape[0]:
        slopes = whole.through_crossed(slopes, own, posterior)
    wide = grouped.widest(precision, information, H.shape[0] - own.stop)
    correlations = Correlations(grouped.lower_root(information), wide)

    found, score = [], posterior @ mode[own]
    for c, rows in enumerate(members - own.start):
        total = 1 / np.maximum(information[:, c, c], _LEAST)
        noise = np.vstack([np.zeros((first + k, len(rows))), *shares]) * total
        own_slopes = sparse.csr_array(slopes[rows] * total[:, None])
        found.append(
            PartTable(
                None, score[rows] * total, own_slopes, total - noise.sum(axis=0), noise, None, correlations
            )
        )
    return found


def _as_score(table: PartTable) -> PartTable:
    """Multiply an estimate by the pilot's information."""
    by = 1 / table.total_noise
    slopes = sparse.csr_array(table.slopes * by[:, None])
    return table._replace(
        estimate=table.estimate * by, slopes=slopes, residual=table.residual * by, noise=table.noise * by
    )


def _widest(precision: Precision, sd: np.ndarray, later: int) -> np.ndarray | None:
    """Find by power iteration where crossed blocks trade their means, which no table by element knows."""
    direction, variance = sd / np.linalg.norm(sd), 1.0
    for _ in range(3):
        image = precision.solve(np.pad(direction / sd, (0, later)))[: len(sd)] / sd
        direction, variance = image / np.linalg.norm(image), direction @ image
    return direction * np.sqrt(np.sqrt(variance) - 1) if variance > 1.5 else None


def _affordable(found: list[PartTable], whole: _Ordered, entries: float) -> list[PartTable]:
    """Keep the slopes that remove most correlation for their cost. The rest stay at the pilot."""
    totals, sizes = [table.total_noise for table in found], np.bincount(whole.part_of)
    variances = (
        x / (1 + x) if t.rotation is None else t.rotation**2 @ (x / (1 + x))
        for t, x in zip(found, totals, strict=True)
    )
    sds, slopes = np.sqrt(np.concatenate([*variances])), [table.slopes.tocoo() for table in found]
    bounds, costs = np.zeros((2, len(found), len(found)))
    for k, (slope, total) in enumerate(zip(slopes, totals, strict=True)):
        strength = abs(slope.data) * sds[slope.col] / np.sqrt(total * (1 + total))[slope.row]
        part, shape = whole.part_of[slope.col], (len(found), len(total))
        # The largest sums by row and by column bound the spectral norm of the slopes on each part.
        by_row = np.bincount(part * len(total) + slope.row, strength, np.prod(shape)).reshape(shape)
        by_column = np.maximum.reduceat(np.bincount(slope.col, strength, len(sds)), np.cumsum(sizes) - sizes)
        bounds[k] = np.sqrt(by_row.max(axis=1) * by_column)
        slope.data = np.where(strength < 1e-6, 0, slope.data)
        costs[k] = np.minimum(np.bincount(part, slope.data != 0, len(found)), len(total) * sizes / 4)
    kept, candidates = np.zeros(bounds.shape, bool), np.argwhere(bounds > _SLIGHT)
    for k, m in candidates[np.argsort((costs / bounds)[bounds > _SLIGHT], kind="stable")]:
        if costs[k, m] <= entries:
            entries, kept[k, m] = entries - costs[k, m], True

    result = []
    for table, total, slope, these in zip(found, totals, slopes, kept, strict=True):
        slope.data = slope.data * these[whole.part_of[slope.col]]
        slope.eliminate_zeros()
        noise = table.noise * ((table.noise / total / (1 + total)).max(axis=1, keepdims=True) > _SLIGHT / 10)
        result.append(table._replace(slopes=slope.tocsr(), noise=noise, residual=total - noise.sum(axis=0)))
    return result
