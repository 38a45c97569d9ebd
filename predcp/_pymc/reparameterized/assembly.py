"""Go from a linearised predictor, through the pilot and its tables, to a map for each variable."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate
from predcp._backend.ops import Refusal, at_centre, known
from predcp._coordinates import grouped
from predcp._coordinates.linear_algebra import StackedDesign
from predcp._coordinates.maps import EffectsMap, GroupMap, Map, PartMap
from predcp._coordinates.tables import PartLayout, PartTable, Pilot, tables
from predcp._kernel import times
from predcp._pymc.reparameterized.linearised import Effect, Linearised, Part, ordered
from predcp._pymc.reparameterized.pilot import fit
from predcp._pymc.reparameterized.system import last_read
from predcp._pymc.reparameterized.working_rows import WorkingRows, working_rows

_CORRELATED = 0.3
"""If the pilot finds a correlation above this, it is fitted again with it."""


def maps_of(linearised: Linearised) -> Iterator[tuple[TensorVariable, Map]]:
    """Yield each variable that gets new coordinates, with a map that reads only what comes before it."""
    predictors = working_rows(linearised.likelihoods, linearised.offsets)
    effects = ordered([*_locations(predictors), *linearised.effects], linearised.likelihoods)
    design, layouts, pilot = _fitted(effects, predictors)
    if (decorrelated := [*_decorrelated(effects, layouts, pilot)]) != effects:
        design, layouts, pilot = _fitted(effects := decorrelated, predictors)
    found = tables(pilot, layouts, design.entries)
    if not all(np.isfinite(x).all() for table in found for x in _numbers(table)):
        raise Refusal("the pilot fit failed")

    factors = [rows.noise_factor() for rows in predictors]
    graphs, first = _Graphs(effects, layouts, pilot, factors), 0
    for position, effect in enumerate(effects):
        own = range(first, first := first + len(effect.parts))
        if effect.moves:
            factor = factors[_most_informative(effect, pilot)]
            parts = tuple(graphs.part_map(k, found[k], own[0], position, factor) for k in own)
            sd = pilot.sd[np.sort(np.concatenate([layouts[k].members for k in own]))]
            yield effect.variable, _map(effect, parts, found[own[0]], sd)


def _locations(predictors: list[WorkingRows]) -> Iterator[Effect]:
    """To raise all the cutpoints is to lower η, so their mean is an intercept that keeps its coordinates."""
    for rows in predictors:
        if (cutpoints := rows.nuisance.cutpoints) is not None:
            column = np.concatenate([np.full(len(x.y), -1.0 * (x is rows)) for x in predictors])
            yield Effect.intercept(pt.sum(rows.nuisance.location * cutpoints), column)


def _fitted(
    effects: list[Effect], predictors: list[WorkingRows]
) -> tuple[StackedDesign, list[PartLayout], Pilot]:
    layouts, pattern = list[PartLayout](), np.zeros(0)
    for effect in effects:
        own = np.zeros(np.prod(effect.shape, dtype=int))
        for part in effect.parts:
            own[part.elements] = np.inf if effect.sd is None else _pattern(part)
            together = len(effect.parts) if effect.mixing and part is effect.parts[0] else 1
            is_fixed, can_rotate = not xp.is_symbolic(part.spread), np.ndim(part.spread) == 0
            layouts.append(PartLayout(len(pattern) + part.elements, is_fixed, can_rotate, together))
        pattern = np.append(pattern, own)
    design = StackedDesign([effect.design for effect in effects], [effect.basis for effect in effects])
    return design, layouts, fit(design, predictors, pattern, [x.members for x in layouts if not x.is_fixed])


def _decorrelated(effects: list[Effect], layouts: list[PartLayout], pilot: Pilot) -> Iterator[Effect]:
    """The pilot and the other effects' tables take a group's effects as independent. Make them nearly so."""
    remaining = iter(layouts)
    for effect in effects:
        members = [next(remaining).members for _ in effect.parts]
        if effect.mixing:
            covariance = grouped.covariance(pilot.information, pilot.mode, np.array(members))
            root = np.linalg.cholesky(covariance)
            if np.abs(np.tril(root, -1) / np.sqrt(np.diag(covariance))[:, None]).max() > _CORRELATED:
                root *= pilot.sd[[x[0] for x in members], None]
                effect = effect.in_basis(root / np.diag(root))
        yield effect


def _most_informative(effect: Effect, pilot: Pilot) -> int:
    """Return the number of the predictor that says most about the effect."""
    squares = np.split(effect.design.power(2).sum(axis=1), np.cumsum([len(x) for x in pilot.weights])[:-1])
    return int(np.argmax([w @ x for w, x in zip(pilot.weights, squares, strict=True)]))


class _Graphs:
    """This holds the random quantities that the tables multiply, by part."""

    def __init__(
        self, effects: list[Effect], layouts: list[PartLayout], pilot: Pilot, noise_factors: list[Array]
    ) -> None:
        self.parts = [part for effect in effects for part in effect.parts]
        order = np.concatenate([x.members for x in layouts])
        self.mode, self.sd = pilot.mode[order], pilot.sd[order]
        self.ends = np.cumsum([0, *(len(x.members) for x in layouts)])
        values = (x[part.elements] for effect in effects for x in [effect.values()] for part in effect.parts)
        self.up_to = list(accumulate(values, lambda earlier, x: pt.concatenate([earlier, x])))
        """These are the effects of each part, joined to those of the parts before it."""
        self.spreads = [_spread(*pair, pilot) for pair in zip(self.parts, layouts, strict=True)]
        self.variances = [x * x for x in self.spreads]
        self.mean_variances = [x.mean() if np.ndim(x) else x for x in self.variances]
        graphs = [x for x in (*self.variances, *self.mean_variances, *noise_factors) if xp.is_symbolic(x)]
        self.last_read = last_read(graphs, [effect.variable for effect in effects])

    def part_map(self, k: int, table: PartTable, first: int, position: int, noise_factor: Array) -> PartMap:
        """The part belongs to the effect at this `position`, whose `first` part has that number."""
        estimate, start = table.estimate + table.slopes @ self.mode[: table.slopes.shape[1]], self.ends[first]
        if (earlier := table.slopes[:, :start]).nnz:
            estimate = estimate + times(earlier / -self.sd[:start], self.up_to[first - 1])
        within = (table.slopes[:, self.ends[m] : self.ends[m + 1]] for m in range(first, k))
        slopes = tuple((m, x) for m, x in enumerate(within) if x.nnz)
        noise = self._noise(k, table, position, noise_factor)
        return PartMap(
            self.parts[k].elements, self.spreads[k], estimate, noise, table.rotation, slopes, table.wide
        )

    def _noise(self, k: int, table: PartTable, position: int, noise_factor: Array) -> Array:
        """Whatever reads this effect or a later one stays at the pilot's value, which is 1 in its units."""
        used = np.flatnonzero(table.noise.any(axis=1))
        factors = [noise_factor, *(self.variances[m] if m == k else self.mean_variances[m] for m in used)]
        terms = [_one_if_alike(x) for x in (table.residual, *table.noise[used])]
        noise, columns, numbers = 0.0, [], []
        for term, x in zip(terms, factors, strict=True):
            if not xp.is_symbolic(x) or self.last_read[x] >= position:
                noise = noise + term
            elif x.ndim:
                noise = noise + term * x
            else:
                columns.append(term)
                numbers.append(x.astype("float64"))
        return (
            noise + times(np.column_stack(np.broadcast_arrays(*columns)), pt.stack(numbers))
            if numbers
            else noise
        )


def _spread(part: Part, layout: PartLayout, pilot: Pilot) -> Array:
    """Return the part's prior sd in the pilot's units."""
    if layout.is_fixed:
        return 1.0
    unit = part.pattern / pilot.sd[layout.members]
    return part.spread * (unit[0] if layout.can_rotate else unit)


def _one_if_alike(values: np.ndarray) -> Array:
    """In a balanced design one number serves for all the effects, which saves most of the arithmetic."""
    return values.mean() if np.ptp(values) < 0.01 * values.mean() else values


def _map(effect: Effect, parts: tuple[PartMap, ...], table: PartTable, pilot_sd: np.ndarray) -> Map:
    mixing, correlations = effect.mixing, table.correlations
    if mixing is None or correlations is None:
        sd = pilot_sd.reshape(effect.shape) if effect.sd is None else known(effect.sd)
        return EffectsMap(known(effect.mean), sd, effect.shape, effect.lift, parts)
    return GroupMap(
        known(effect.mean),
        known(mixing.root),
        effect.shape,
        mixing.groups,
        mixing.loading / pilot_sd.reshape(mixing.groups.shape)[:, :1],
        tuple(part.estimate for part in parts),
        correlations.information_root,
        parts[0].noise,
        correlations.wide,
    )


def _pattern(part: Part) -> np.ndarray:
    """If each element has its own sd, the pilot takes their proportions from their prior's centre."""
    if not np.ndim(part.spread):
        return part.pattern
    centre = abs(evaluate(at_centre(part.spread)))
    return (
        np.maximum(centre, 1e-8 * centre.max())
        if np.isfinite(centre).all() and centre.any()
        else part.pattern
    )


def _numbers(table: PartTable) -> list[np.ndarray]:
    """Return what must be finite for the map to be a bijection."""
    volume = [] if table.rotation is None else [np.linalg.slogdet(table.rotation)[1]]
    joint = (
        [] if table.correlations is None else [table.correlations.information_root, *table.correlations.wide]
    )
    return [table.estimate, np.log(table.residual), np.sqrt(table.noise), table.slopes.data, *volume, *joint]
