"""From a linearised predictor, through the pilot and its tables, to a transform for each variable."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import resolve_shapes
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, is_fixed, parents
from predcp._backend.ops import Refusal, at_centre, known, shape_of
from predcp._pymc.editing import Free
from predcp._pymc.reparameterized import groups
from predcp._pymc.reparameterized.matrices import Stacked
from predcp._pymc.reparameterized.pilot import Pilot, fit
from predcp._pymc.reparameterized.reading import Effect, Linearised, Part, ordered
from predcp._pymc.reparameterized.rows import Rows, rows_of
from predcp._pymc.reparameterized.tables import Slot, Table, tables
from predcp._pymc.reparameterized.transform import Carrier, Conditional, GroupResiduals, Residuals, times

_CORRELATED = 0.3
"""If the pilot finds a correlation above this, it is fitted again with it."""


def definitions(model: pm.Model, linearised: Linearised) -> Iterator[tuple[TensorVariable, Free]]:
    predictors = rows_of(linearised.likelihoods, linearised.offsets)
    effects = ordered([*_locations(predictors), *linearised.effects], linearised.likelihoods)
    design, slots, pilot = _fitted(effects, predictors)
    if (turned := [*_decorrelated(effects, slots, pilot)]) != effects:
        design, slots, pilot = _fitted(effects := turned, predictors)
    found = tables(pilot, slots, design.entries)
    if not all(np.isfinite(x).all() for table in found for x in _numbers(table)):
        raise Refusal("the pilot fit failed")

    parts = [(effect, part) for effect in effects for part in effect.parts]
    factors = [rows.noise_factor() for rows in predictors]
    graphs = _Graphs(parts, slots, pilot, {x: factors[_chief(x, pilot)] for x in effects})
    for position, effect in enumerate(effects):
        if effect.moves:
            barred = {x.variable for x in effects[position:]}
            own = [k for k, (owner, _) in enumerate(parts) if owner is effect]
            conditionals = tuple(graphs.conditional(k, found[k], own[0], barred) for k in own)
            sd = pilot.sd[np.sort(np.concatenate([slots[k].members for k in own]))]
            yield (
                effect.variable,
                _carried(model, effect, _residuals(effect, conditionals, found[own[0]], sd)),
            )


def _locations(predictors: list[Rows]) -> Iterator[Effect]:
    """To raise all the cutpoints is to lower η, so their mean is an intercept that keeps its coordinates."""
    for rows in predictors:
        if (cutpoints := rows.nuisance.cutpoints) is not None:
            column = np.concatenate([np.full(len(x.y), -1.0 * (x is rows)) for x in predictors])
            yield Effect.intercept(pt.sum(rows.nuisance.location * cutpoints), column)


def _fitted(effects: list[Effect], predictors: list[Rows]) -> tuple[Stacked, list[Slot], Pilot]:
    slots, pattern = list[Slot](), np.zeros(0)
    for effect in effects:
        own = np.zeros(np.prod(effect.form.shape, dtype=int))
        for part in effect.parts:
            own[part.elements] = np.inf if effect.form.sd is None else _pattern(part)
            together = len(effect.parts) if effect.mixing and part is effect.parts[0] else 1
            fixed, turns = not xp.is_symbolic(part.spread), np.ndim(part.spread) == 0
            slots.append(Slot(len(pattern) + part.elements, fixed, turns, together))
        pattern = np.append(pattern, own)
    design = Stacked([effect.design for effect in effects], [effect.basis for effect in effects])
    return design, slots, fit(design, predictors, pattern, [x.members for x in slots if not x.fixed])


def _decorrelated(effects: list[Effect], slots: list[Slot], pilot: Pilot) -> Iterator[Effect]:
    """The pilot and the other effects' tables take a group's effects as independent. Make them nearly so."""
    remaining = iter(slots)
    for effect in effects:
        members = [next(remaining).members for _ in effect.parts]
        if effect.mixing:
            covariance = groups.covariance(pilot.information, pilot.mode, np.array(members))
            root = np.linalg.cholesky(covariance)
            if np.abs(np.tril(root, -1) / np.sqrt(np.diag(covariance))[:, None]).max() > _CORRELATED:
                root *= pilot.sd[[x[0] for x in members], None]
                effect = effect.turned(root / np.diag(root))
        yield effect


def _chief(effect: Effect, pilot: Pilot) -> int:
    """The number of the predictor that says most about it."""
    squares = np.split(effect.design.power(2).sum(axis=1), np.cumsum([len(x) for x in pilot.weights])[:-1])
    return int(np.argmax([w @ x for w, x in zip(pilot.weights, squares, strict=True)]))


class _Graphs:
    """The live quantities that the tables multiply, in the pilot's units."""

    def __init__(
        self,
        parts: list[tuple[Effect, Part]],
        slots: list[Slot],
        pilot: Pilot,
        noise_factors: dict[Effect, Array],
    ) -> None:
        self.parts, self.slots, self.pilot, self.noise_factors = parts, slots, pilot, noise_factors
        self.values = {effect: effect.values() for effect, _ in parts}
        self.spreads = [self._spread(k) for k in range(len(parts))]

    def conditional(self, k: int, table: Table, first: int, barred: set[TensorVariable]) -> Conditional:
        """Whatever reads a `barred` variable, which comes later, stays at the pilot's value."""

        def allowed(x: Array) -> Array:
            return x if not xp.is_symbolic(x) or barred.isdisjoint(ancestors([x])) else 1.0

        variances = {m: allowed(self.spreads[m]) ** 2 for m in table.noise}
        terms = [
            _one_if_alike(table.noise[m]) * (x.mean() if np.ndim(x) and m != k else x)
            for m, x in variances.items()
        ]
        residual = _one_if_alike(table.residual) * allowed(self.noise_factors[self.parts[k][0]])
        noise = sum(sorted([residual, *terms], key=xp.is_symbolic))
        estimate = table.estimate + sum(
            x @ self.pilot.mode[self.slots[m].members] for m, x in table.slopes.items()
        )
        for group in _products({m: x for m, x in sorted(table.slopes.items()) if m < first}):
            matrix = sparse.hstack(
                [x / self.pilot.sd[self.slots[m].members] for m, x in group.items()], format="csr"
            )
            values = [self._values(m) for m in group]
            estimate = estimate - times(matrix, pt.concatenate(values) if len(values) > 1 else values[0])
        within = tuple((m - first, x) for m, x in table.slopes.items() if m >= first)
        return Conditional(
            self.parts[k][1].elements, self.spreads[k], estimate, noise, table.rotation, within, table.wide
        )

    def _spread(self, k: int) -> Array:
        (_, part), slot = self.parts[k], self.slots[k]
        if slot.fixed:
            return 1.0
        unit = part.pattern / self.pilot.sd[slot.members]
        return part.spread * (unit[0] if slot.turns else unit)

    def _values(self, k: int) -> TensorVariable:
        effect, part = self.parts[k]
        return self.values[effect] if len(effect.parts) == 1 else self.values[effect][part.elements]


def _one_if_alike(values: np.ndarray) -> Array:
    """In a balanced design one number serves, and the graph is then mostly scalars."""
    return values.mean() if np.ptp(values) < 0.01 * values.mean() else values


def _products(slopes: dict[int, sparse.csr_array]) -> list[dict[int, sparse.csr_array]]:
    """The dense tables go into one product."""
    dense = {m: x for m, x in slopes.items() if np.diff(x.indptr).max() > 1 and 4 * x.nnz > np.prod(x.shape)}
    columns = {m: x for m, x in slopes.items() if x.shape[1] == 1}
    dense |= columns if dense or len(columns) > 3 else {}
    return [dense] * bool(dense) + [{m: x} for m, x in slopes.items() if m not in dense]


def _residuals(
    effect: Effect, parts: tuple[Conditional, ...], table: Table, pilot_sd: np.ndarray
) -> Residuals | GroupResiduals:
    form, mixing, joint = effect.form, effect.mixing, table.joint
    if mixing is None or joint is None:
        sd = pilot_sd.reshape(form.shape) if form.sd is None else known(form.sd)
        return Residuals(known(form.mean), sd, form.shape, form.lift, parts)
    return GroupResiduals(
        known(form.mean),
        known(mixing.root),
        form.shape,
        mixing.groups,
        mixing.loading / pilot_sd.reshape(mixing.groups.shape)[:, :1],
        tuple(part.estimate for part in parts),
        joint.root,
        parts[0].noise,
        joint.wide,
    )


def _carried(model: pm.Model, effect: Effect, residuals: Residuals | GroupResiduals) -> Free:
    x = effect.variable
    lengths = [
        (y.shape[i], n) for y in (x, *parents(residuals._symbols())) for i, n in enumerate(shape_of(y))
    ]
    now = resolve_shapes([length for length, _ in lengths]) if lengths else []
    changeable = [pt.eq(a, n) for a, (_, n) in zip(now, lengths, strict=True) if not is_fixed(a)]
    carrier = Carrier.of(
        x, model.rvs_to_transforms[x], residuals, pt.all(changeable) if changeable else np.True_
    )
    return Free(carrier, carrier.owner.op.transform)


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


def _numbers(table: Table) -> list[np.ndarray]:
    turn = [] if table.rotation is None else [np.linalg.slogdet(table.rotation)[1]]
    joint = [] if table.joint is None else [table.joint.root, *table.joint.wide]
    noises = [np.log(table.residual), *(np.sqrt(x) for x in table.noise.values())]
    return [table.estimate, *noises, *(x.data for x in table.slopes.values()), *turn, *joint]
