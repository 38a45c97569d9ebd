"""What a predictor's κ is conditional on: each part is drawn from its prior, or held where the data are."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._audit.draws import blocks
from predcp._audit.observed import Observed, starting_values, values_that_move
from predcp._backend import xp
from predcp._backend.graphs import substitute
from predcp._reference.component import Component

_VAGUE = 10.0
"""The width of a 90% interval, on the link's scale or in logs, past which a prior says nothing."""


class Condition(NamedTuple):
    """The offset, or a parameter of the family, where that is random."""

    what: str
    values: dict[TensorVariable, np.ndarray]
    """Of the variables that it reads."""
    where: str
    """Those values, in words."""
    quantiles: np.ndarray | None
    """The 5%, 50% and 95% points of its prior, in logs for a parameter. None if that is vague or improper."""

    @property
    def names(self) -> str:
        return ", ".join(sorted(repr(x.name) for x in self.values))


def conditions(reference: Component, observed: Observed, rng: np.random.Generator) -> list[Condition]:
    found: list[Condition] = []
    for what, value in {**reference.family.parameters, "offset": reference.offset}.items():
        if xp.is_symbolic(value):
            graph = pt.max(value) if what == "offset" else pt.mean(pt.log(value))
            if what == "offset":  # A negative binomial's reads its shape, twice, and that cancels.
                known = {x: pt.constant(v, dtype=x.dtype) for part in found for x, v in part.values.items()}
                graph = substitute(graph, known.get)
            values, where = _matched(what, graph, observed)
            if not values:
                values, where = starting_values(graph), "the start of sampling"
            found.append(Condition(what, values, where, _quantiles(graph, rng)))
    return found


def _matched(what: str, graph: TensorVariable, observed: Observed) -> tuple[dict | None, str]:
    if what == "offset":
        return values_that_move(graph, lambda _: observed.gap_to_mean()), f"the mean of {observed.name!r}"
    if what == "sigma":
        values = values_that_move(graph, lambda start: np.log(observed.spread) - start)
        return values, f"the spread of {observed.name!r}"
    return None, ""


def _quantiles(graph: TensorVariable, rng: np.random.Generator) -> np.ndarray | None:
    with suppress(Exception):  # Each distribution that has no draws says so in its own way.
        draws = [value for _, (value,) in blocks([], [graph], {}, rng)]
        quantiles = np.quantile(draws, [0.05, 0.5, 0.95])
        return quantiles if np.ptp(quantiles) < _VAGUE and np.isfinite(draws).all() else None
    return None
