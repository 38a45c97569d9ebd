"""Define the reference of a budget: a component with v = 1, at the offset of a typical row."""

from dataclasses import replace

import numpy as np
import pytensor.scalar as ps

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import is_elemwise
from predcp._backend.row_means import finite_logs, fixed_and_random, weighted_sum
from predcp._families.class_pairs import ClassPairs
from predcp._numerics.condense import few_points
from predcp._reference.component import Component
from predcp._reference.design import Design


def per_trial(component: Component) -> Component:
    """Return the same component with each trial as a row, and weights that add up to 1."""
    family, trials = component.family.per_trial()
    weights = component.weights * trials
    return replace(component, family=family, weights=weights / xp.total(weights))


def typical(component: Component) -> Component:
    """What is fixed in each row stays, and the rest of the offset gives way to its mean over rows.

    Rows that then differ only in the fixed part are condensed to a few. A family whose own parameters differ
    by row may condense those first.
    """
    component = per_trial(component)
    weights, fixed, shift = component.weights, component.offset, 0.0
    family = component.family.mapped(_squeezed)
    if not family.needs_offset:
        fixed = 0.0
    elif xp.is_symbolic(fixed):
        fixed, shift = fixed_and_random(offset_of(component))
        shift = finite_logs(shift)
    if isinstance(family, ClassPairs):
        weights, offset = family.typical_rows(weights, fixed, shift)
        return Component(family, Design(np.float64(1)), offset, weights)
    if np.ndim(shift):
        shift = weighted_sum(shift, weights)
    fixed = _squeezed(fixed)
    if condensed := getattr(family, "condensed", None):
        family, weights, fixed = condensed(weights, fixed)
    if not any(map(np.ndim, family.parameters.values())):
        if not np.ndim(fixed):
            weights = np.ones(1)
        elif not xp.is_symbolic(weights):
            weights, points = few_points(weights, fixed * family.link.sharpness)
            fixed = points / family.link.sharpness
    return Component(family, Design(np.float64(1)), fixed + shift, weights)


def offset_of(component: Component) -> Array:
    """Return the offset without the switch by which a component sets it to 1 while no row can move."""
    if xp.is_symbolic(x := component.offset) and is_elemwise(x, ps.Switch):
        moves, given, otherwise = x.owner.inputs
        if all(moves.broadcastable) and is_fixed(otherwise) and (evaluate(otherwise) == 1).all():
            return given
    return x


def _squeezed(values: Array) -> Array:
    return values if xp.is_symbolic(values) or (np.ravel(values) != (x := np.ravel(values)[0])).any() else x
