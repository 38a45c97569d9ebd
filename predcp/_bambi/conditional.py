"""Give the variables that are marked for it a PredCP prior each, from the graph that Bambi built."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend.ops import Refusal, shape_of
from predcp._bambi.marks import InBudget, OwnPrior
from predcp._priors.density import Density
from predcp._priors.elementwise import MOST_ELEMENTS, Elementwise
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.editing import Free, redefined
from predcp._pymc.reader.scale import Reading
from predcp._reference.component import Component


def with_own_priors(model: pm.Model, marks: dict[str, Any]) -> pm.Model:
    """Return the model with those priors. None reads the components of a later one, or of a budget."""
    budgeted = [model[name] for name, x in marks.items() if isinstance(x, InBudget) and not x.coefficient]
    own = [name for name, mark in marks.items() if isinstance(mark, OwnPrior)]
    priors = {}
    for i, name in enumerate(own):
        with explained(name):
            later = [*map(model.__getitem__, own[i + 1 :]), *budgeted]
            priors[model[name]] = Free(_prior(model, name, marks[name], later))
    return redefined(model, priors) if priors else model


def components(reading: Reading, offset: Any, later: list[TensorVariable]) -> list[Component]:
    """Return a component for each element of the scale."""
    reading = reading.apart_from(later)
    if offset is None:
        offset = reading.offset(later) if reading.likelihood.family.needs_offset else 0.0
    return [reading.component(design, offset) for design in reading.designs()]


@contextmanager
def explained(name: str, what: str = "") -> Iterator[None]:
    try:
        yield
    except Refusal as reason:
        raise ValueError(
            f"Cannot replace the prior on {what}{name!r}, because {reason}. Leave it out of terms. "
            "predcp.auto_prior takes more, since it can simulate what it cannot read."
        ) from None


def _prior(model: pm.Model, name: str, mark: OwnPrior, later: list[TensorVariable]) -> TensorVariable:
    (reading,) = Reading.all_of(model, model[name])
    if len(each := components(reading, mark.offset, later)) > MOST_ELEMENTS:
        raise Refusal(f"it has more than {MOST_ELEMENTS} elements, each of which would need its own curve")
    densities = tuple(Density.of(x, reading.on, mark.kappa_prior, mark.divergence) for x in each)
    return PredCPRV.rv_op(
        Elementwise(densities) if len(each) > 1 else densities[0], size=shape_of(model[name])
    )
