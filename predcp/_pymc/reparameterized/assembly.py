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
from predcp._backend.ops import Refusal, at_centre, broadcast, shape_of
from predcp._families import Family
from predcp._pymc.editing import Free
from predcp._pymc.reader.likelihood import Likelihood
from predcp._pymc.reparameterized.matrices import Stacked
from predcp._pymc.reparameterized.pilot import Pilot, fit
from predcp._pymc.reparameterized.reading import Effect, Linearised, Part
from predcp._pymc.reparameterized.tables import Slot, Table, tables
from predcp._pymc.reparameterized.transform import Carrier, Conditional, Residuals, times

_ROWS = 16
"""How many rows stand for a parameter of the family that differs between them."""


def definitions(model: pm.Model, linearised: Linearised) -> Iterator[tuple[TensorVariable, Free]]:
    likelihood, offset, effects = linearised
    starts = np.cumsum([0, *(np.prod(effect.form.shape, dtype=int) for effect in effects)])
    parts = [(effect, part) for effect in effects for part in effect.parts]
    slots = [
        Slot(start + part.elements, not xp.is_symbolic(part.spread), np.ndim(part.spread) == 0)
        for start, effect in zip(starts, effects, strict=False)
        for part in effect.parts
    ]
    pattern = np.zeros(starts[-1])
    for (effect, part), slot in zip(parts, slots, strict=True):
        pattern[slot.members] = np.inf if effect.form.sd is None else _pattern(part)

    design = Stacked([effect.design for effect in effects], [effect.basis for effect in effects])
    family, dispersion = _starting_family(likelihood)
    y, unknown = np.ravel(evaluate(likelihood.observed)), [slot.members for slot in slots if not slot.fixed]
    pilot = fit(design, family, y.astype(float), offset, pattern, unknown, dispersion)
    found = tables(pilot, slots, design.entries)
    if not all(np.isfinite(x).all() for table in found for x in _numbers(table)):
        raise Refusal("the pilot fit failed")

    graphs = _Graphs(parts, slots, pilot, _noise_factor(likelihood, pilot))
    for position, effect in enumerate(effects):
        if effect.moves:
            barred = {x.variable for x in effects[position:]}
            own = [k for k, (owner, _) in enumerate(parts) if owner is effect]
            conditionals = tuple(graphs.conditional(k, found[k], own[0], barred) for k in own)
            yield (
                effect.variable,
                _carried(model, effect, conditionals, pilot.sd[starts[position] : starts[position + 1]]),
            )


class _Graphs:
    """The live quantities that the tables multiply, in the pilot's units."""

    def __init__(
        self, parts: list[tuple[Effect, Part]], slots: list[Slot], pilot: Pilot, noise_factor: Array
    ) -> None:
        self.parts, self.slots, self.pilot, self.noise_factor = parts, slots, pilot, noise_factor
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
        noise = sum(
            sorted([_one_if_alike(table.residual) * allowed(self.noise_factor), *terms], key=xp.is_symbolic)
        )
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


def _carried(model: pm.Model, effect: Effect, parts: tuple[Conditional, ...], pilot_sd: np.ndarray) -> Free:
    x, form = effect.variable, effect.form
    mean, sd = (evaluate(y) if y is not None and is_fixed(y) else y for y in (form.mean, form.sd))
    residuals = Residuals(
        mean, pilot_sd.reshape(form.shape) if sd is None else sd, form.shape, form.lift, parts
    )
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


def _starting_family(likelihood: Likelihood) -> tuple[Family, str | None]:
    """Its parameters at the centre of their priors, and the name of the last that is random."""
    parameters = likelihood.family.parameters
    values = {name: _by_row(evaluate(at_centre(x)), likelihood) for name, x in parameters.items()}
    values = {name: np.where(np.isfinite(x), x, 1.0) for name, x in values.items()}
    random = [name for name, x in parameters.items() if not is_fixed(x)]
    y = np.ravel(evaluate(likelihood.observed))
    return likelihood.family.with_parameters(values).at_start(y), random[-1] if random else None


def _by_row(x: np.ndarray, likelihood: Likelihood) -> Array:
    return (
        np.float64(np.ravel(x)[0]) if np.size(x) == 1 else np.broadcast_to(x, likelihood.shape).ravel() * 1.0
    )


def _noise_factor(likelihood: Likelihood, pilot: Pilot) -> Array:
    """The pilot's information about a typical row, over that at the family's present parameters."""
    parameters = likelihood.family.parameters
    if all(map(is_fixed, parameters.values())):
        return 1.0
    rows, eta = np.linspace(0, len(pilot.predictor) - 1, _ROWS).astype(int), np.median(pilot.predictor)

    def picked(x: TensorVariable) -> TensorVariable:
        x = x.reshape(()) if np.prod(shape_of(x)) == 1 else broadcast(x, likelihood.shape).ravel()[rows]
        return x.astype("float64")

    now = likelihood.family.mapped(picked)
    then = pilot.family.mapped(lambda x: x[rows] if np.ndim(x) else x)
    return pt.exp(pt.mean(then.log_information(eta) - now.log_information(eta)))


def _numbers(table: Table) -> list[np.ndarray]:
    turn = [] if table.rotation is None else [np.linalg.slogdet(table.rotation)[1]]
    noises = [np.log(table.residual), *(np.sqrt(x) for x in table.noise.values())]
    return [table.estimate, *noises, *(x.data for x in table.slopes.values()), *turn]
