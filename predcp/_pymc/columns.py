"""Find the columns that a scale's effects multiply, and say which are flat or far from centred."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorConstant
from scipy import sparse

from predcp._backend import xp
from predcp._backend.graphs import evaluate, freeze
from predcp._backend.ops import known
from predcp._blocks.independent import Independent
from predcp._description import Description, HierarchicalScale, LinearMap, ScaledEffects
from predcp._pymc.names import element_names
from predcp._pymc.read import read
from predcp._reference.design import ROUNDING, is_constant, is_zero, off_centre

ZERO = "is zero in every row, to rounding (if those are real values, give them larger units)"
CANCELS = "is zero in every row, or they are the same for every class and so cancel in the softmax"
CONSTANT = "has no variance"

_FAR, _VERY_FAR = 3.0, 10.0
"""A slope's column is far from centred if its mean is this many sds from zero. A column that starts at zero,
as time does, stays under the first. The second is for the non-zero rows alone, as in an interaction."""


class Column(NamedTuple):
    """A predictor multiplies the effects of one element of a scale by these numbers, and by zeros."""

    rows: np.ndarray
    effects: np.ndarray
    values: np.ndarray
    of: ScaledEffects

    @property
    def is_grouped(self) -> bool:
        """Say whether each row takes at most one of several effects, which are shared or correlated."""
        is_one_each = len(self.rows) <= self.of.likelihood.rows and len(set(self.rows)) == len(self.rows)
        return is_one_each and 1 < len(np.unique(self.effects)) < len(self.rows) + (not self.is_plain)

    @property
    def is_plain(self) -> bool:
        return all(type(x.block) is Independent for x in self.of.maps)

    def without_intercepts(self) -> "Column":
        """Leave out the effects that are only ever multiplied by 1, which may share the slopes' sd."""
        kept = np.isin(self.effects, self.effects[self.values != 1])
        return Column(self.rows[kept], self.effects[kept], self.values[kept], self.of)

    def by_observation(self) -> np.ndarray:
        """Return the column of one coefficient, or of one for each class."""
        likelihood = self.of.likelihood
        return np.bincount(self.rows, self.values, likelihood.rows).reshape(likelihood.observations, -1)


def flat_columns(
    model: pm.Model, description: Description, coefficients: Collection[str] = ()
) -> dict[str, dict[int, str]]:
    """Return what is wrong with each flat column, by scale and element.

    The scales in `coefficients` are those of single coefficients, for which a constant is no column at all.
    """
    # The reader gives no size to a scale with a column of exact zeros, and so leaves it out.
    unsized = [name for name, why in description.reasons("scale").items() if why.endswith("it has no effect")]
    scales = {**description.scales, **(read(model, unsized, jointly=False).scales if unsized else {})}
    columns = {name: _columns(x) for name, x in scales.items()}
    intercepts = {_grouping(x) for each in columns.values() for xs in each for x in xs if _is_ones(x)} - {
        None
    }

    def flaw(column: Column, is_coefficient: bool) -> str:
        if is_zero(column.values):
            return ZERO if column.of.likelihood.family.rows_per_observation == 1 else CANCELS
        if is_coefficient:
            return CONSTANT * is_constant(column.by_observation())
        # Alone, or times a single number, effects are varying intercepts in other units.
        repeats = is_constant(column.values) and not _is_ones(column) and _grouping(column) in intercepts
        return CONSTANT * (repeats and _is_in_data(column))

    found: dict[str, dict[int, str]] = {}
    for name, scale in scales.items():
        for i, each in enumerate(columns[name]):
            if all(flaws := [flaw(x, name in coefficients) for x in each]):
                found.setdefault(name, {})[i] = flaws[0]
        for i in _without_information(scale, model):
            found.setdefault(name, {})[i] = ZERO
    return found


def why_flat(model: pm.Model, scale: str, flaws: Mapping[int, str]) -> str:
    (i, flaw), labels = min(flaws.items()), element_names(model, scale)
    effects = f"the effects of {labels[i]!r}" if len(labels) > 1 else "its effects"
    return f"the column that {effects} multiply {flaw}"


def uncentred_coefficients(model: pm.Model, scale: HierarchicalScale, name: str) -> Iterator[str]:
    """Yield the label of each coefficient whose column is far from centred. `scale` holds their sds."""
    for label, each in zip(element_names(model, scale.name), _columns(scale), strict=False):
        if len(off_centre(each[0].by_observation())):
            yield name + label.removeprefix(scale.name)


def uncentred_slopes(model: pm.Model, scale: HierarchicalScale) -> Iterator[str]:
    """Yield a warning for each element of a scale that is the sd of slopes on such a column."""
    for label, each in zip(element_names(model, scale.name), _columns(scale), strict=False):
        for x in (x.without_intercepts() for x in each if len(x.rows) <= 2 * x.of.likelihood.rows):
            if is_far_from_centred(x.values, x.of.likelihood.observations) and x.is_grouped:
                yield slope_warning(label, _name_of(x.values, model), x.values)
                break


def is_far_from_centred(values: np.ndarray, rows: int) -> bool:
    """Judge a slope's column by its non-zero values. An indicator has only one, and needs no centring."""
    if is_constant(values := values[values != 0]) or is_zero(values):
        return False
    whole = np.pad(values, (0, max(rows - len(values), 0)))
    return bool(abs(whole.mean()) > _FAR * whole.std() or abs(values.mean()) > _VERY_FAR * values.std())


def slope_warning(scale: str, column: str | None, values: np.ndarray, how: str = "") -> str:
    mean, sd = (values := values[values != 0]).mean(), values.std()
    which = f"the column {column!r}, which" if column else "a column that"
    return (
        f"{scale!r} scales slopes on {which} is far from centred: its values have a mean of {mean:.5g} and "
        f"an sd of {sd:.2g}. The slopes move the predictions mostly through that mean, so the prior holds "
        f"them {math.hypot(1, mean / sd):,.0f} times tighter than it otherwise would. You should centre the "
        f"column{how}, and build the model again."
    )


def _columns(scale: HierarchicalScale) -> list[list[Column]]:
    """Return the columns by element of the scale, and then by predictor. A simulated scale has none."""
    return [list(each) for each in zip(*map(_by_element, scale.effects), strict=True)]


def _by_element(effects: ScaledEffects) -> Iterator[Column]:
    maps, entries = effects.maps, sparse.hstack([x.matrix for x in effects.maps], format="coo")
    starts = np.cumsum([0, *(x.block.size for x in maps)])
    effect = np.concatenate([x.columns[:, 0] + start for x, start in zip(maps, starts, strict=False)])
    pairs = zip(maps, effects.elements, strict=True)
    element = np.concatenate([np.broadcast_to(at, len(x.columns)) for x, at in pairs])[entries.col]
    values = entries.data * np.concatenate([*map(_fixed_factors, maps)])[entries.col]
    order = np.argsort(element, kind="stable")
    for at in np.split(order, np.cumsum(np.bincount(element, minlength=effects.count))[:-1]):
        at = at[values[at] != 0]
        yield Column(entries.row[at], effect[entries.col[at]], values[at], effects)


def _fixed_factors(x: LinearMap) -> np.ndarray:
    factors = enumerate(map(known, x.factors), 1)
    fixed = (np.ravel(y)[x.columns[:, i]] for i, y in factors if not xp.is_symbolic(y))
    return math.prod(fixed, start=np.ones(len(x.columns)))


def _is_ones(column: Column) -> bool:
    return bool((abs(column.values) == 1).all())


def _is_in_data(column: Column) -> bool:
    """Say whether a constant column's value is written out for every row, as data are."""
    rows = len(column.rows)
    arrays = (x.data for x in graph_inputs([column.of.likelihood.predictor]) if isinstance(x, TensorConstant))
    tables = (x.reshape(rows, -1) for x in arrays if x.shape[:1] == (rows,))
    return any(np.isclose(x, column.values[0], rtol=1e-9, atol=0).all(axis=0).any() for x in tables)


def _grouping(column: Column) -> tuple[str, bytes] | None:
    """Return what two sets of plain, independent effects have in common if they group the rows alike."""
    if not column.is_plain or len(column.rows) != column.of.likelihood.rows or not column.is_grouped:
        return None
    _, first, group = np.unique(column.effects[np.argsort(column.rows)], True, True)
    return column.of.likelihood.label, first[group].tobytes()


def _without_information(scale: HierarchicalScale, model: pm.Model) -> list[int]:
    """Return the simulated elements whose information is that of rounding errors, in any units of y."""
    if not (found := scale.simulated):
        return []
    variance = max(1.0, *(np.nanvar(evaluate(freeze(model.rvs_to_values[model[y]]))) for y in found.observed))
    return np.flatnonzero(found.information * variance < ROUNDING**2).tolist()


def _name_of(values: np.ndarray, model: pm.Model) -> str | None:
    """Return the name of the data container, or of its column, that has these values in some units."""
    relative = (sizes := np.unique(abs(values))) / sizes[-1]
    for x in model.data_vars:
        if x.ndim in (1, 2):
            data, dims = np.asarray(evaluate(x), float), model.named_vars_to_dims.get(x.name, [None])
            labels = model.coords.get(dims[-1]) or range(data.shape[-1])
            named = (
                [(x.name, data)]
                if x.ndim == 1
                else zip((f"{x.name}[{y}]" for y in labels), data.T, strict=True)
            )
            for name, column in named:
                own = np.unique(abs(column))
                if np.isin(sizes, own).all() or (
                    len(own) == len(sizes) and np.allclose(own, relative * own[-1], 1e-9, 0)
                ):
                    return str(name)
    return None
