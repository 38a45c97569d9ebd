"""Say which sd a new prior implies, since a statement about κ can mean more or less than it seems to."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, parents
from predcp._backend.ops import at_centre
from predcp._backend.tree import SymbolicTree
from predcp._numerics.condense import sample_rows
from predcp._priors.density import Density
from predcp._priors.kappa import KappaPrior
from predcp._reference.component import Component
from predcp._reference.design import Design

_ROWS = 200
"""More rows than this are sampled, to keep the call quick."""


def implied_sd(component: Component, prior: KappaPrior, divergence: str, y: np.ndarray) -> str:
    """Describe the sd's prior, at the centre of what it is conditional on and at the mean response."""
    if not (given := parents(component._symbols() + prior._symbols())):
        return Density.of(component, "sd", prior, divergence).implied_sd()
    in_offset = parents([component.offset]) if xp.is_symbolic(component.offset) else []
    # A variable may have no centre, or one at which there is no prior. That must not cost the user the model.
    with suppress(Exception), np.errstate(all="ignore"):
        at, places = _centred(component), [_place(x) for x in given if x not in in_offset]
        if in_offset:
            at = replace(at, offset=at.family.matching_offset(y, at.offset))
            places.append("the mean response")
        sd = Density(_sample_rows(at).curve(divergence), _centred(prior), "sd").implied_sd()
        return sd and f"{sd}, at {' and '.join(places)}"
    return ""


def _centred[T: SymbolicTree](tree: T) -> T:
    return tree._bind(evaluate(at_centre(part)) for part in tree._symbols())


def _place(x: Array) -> str:
    return f"the centre of {x.name}" if x.ndim else f"{x.name} = {evaluate(at_centre(x)):.3g}"


def _sample_rows(component: Component) -> Component:
    """Return the component on a sample of rows, chosen half by their share of κ and half by weight."""
    v, weights = component.design.v(), component.weights
    if len(weights) <= _ROWS or component.family.rows_per_observation > 1:
        return replace(component, tabulate=False)
    offset = component.offset if np.ptp(component.offset) else np.ravel(component.offset)[0]
    share = weights * v * np.exp(component.family.log_information(offset))
    share, weights = share / share.sum(), weights / weights.sum()
    rows = sample_rows(share + weights, _ROWS)
    chance = share[rows] + weights[rows]
    bias = np.sum(share[rows] / chance) / np.sum(weights[rows] / chance)  # Of the sample's κ at small scales.

    def picked(values: Array) -> Array:
        return values[rows] if np.ndim(values) else values

    family = component.family.mapped(picked)
    return Component(family, Design(picked(v) / bias), picked(offset), weights[rows] / chance, tabulate=False)
