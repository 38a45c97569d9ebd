"""Find what a predictor's κ is conditional on. Each part is drawn from its prior, or held at the data."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._audit.scales.groups import AuditedModel
from predcp._audit.scales.observed import Observed, starting_values
from predcp._audit.scales.prior_draws import Held, blocks, refuse_if_not_drawn_as_fitted
from predcp._backend import xp
from predcp._backend.graphs import parents, substitute

_VAGUE = 10.0
"""A prior says nothing if its 90% interval is wider than this: on the link's scale, in spreads or in logs."""


@dataclass(frozen=True)
class Condition:
    """This is the offset, or a parameter of the family, where that is random."""

    what: str
    graph: TensorVariable
    observed: Observed
    scales: AuditedModel
    quantiles: np.ndarray | None
    """These are its prior's 5%, 50% and 95% points, in logs if it is positive, or None if it is held."""

    @cached_property
    def variables(self) -> list[TensorVariable]:
        return parents([self.graph])

    @property
    def names(self) -> str:
        return ", ".join(sorted(repr(x.name) for x in self.variables))

    @cached_property
    def at_data(self) -> tuple[Held, str]:
        """Return values of its variables that agree with the data, and those in words. A fit comes last."""
        observed, name = self.observed, self.observed.name
        matches = {
            "offset": ("mean", pt.max, lambda _: observed.gap_to_mean()),
            observed.residual: ("spread", lambda x: pt.log(x).mean(), lambda x: np.log(observed.spread) - x),
        }
        if observed.can_be_matched and self.what in matches:
            target, summary, gap = matches[self.what]
            if values := observed.values_that_move(summary(self.graph), gap):
                return values, f"the {target} of {name!r}"
        matters = self.quantiles is None or not observed.can_be_matched
        if matters and all(x.name in self.scales.fit for x in self.variables):
            return {x: self.scales.fit[x.name] for x in self.variables}, "a fit without the effects"
        return starting_values(self.graph), "the start of sampling"


def conditions(observed: Observed, scales: AuditedModel, rng: np.random.Generator) -> Iterator[Condition]:
    family, seen = observed.typical.family, dict[TensorVariable, TensorVariable]()
    by_row = {name: x for name, x in family.parameters.items() if xp.is_symbolic(x)}
    shared = [("shared", x) for x in family._symbols() if x not in by_row.values()]
    for what, graph in [*by_row.items(), *shared, ("offset", observed.typical.offset)]:
        if what == "offset" and xp.is_symbolic(
            graph
        ):  # A negative binomial's reads its shape, which cancels.
            graph = substitute(graph, seen.get)
        if xp.is_symbolic(graph) and parents([graph]):
            seen |= {x: pt.constant(v, dtype=x.dtype) for x, v in starting_values(graph).items()}
            quantiles = _quantiles(graph, what in by_row, scales, rng)
            width = _VAGUE * (observed.spread if what == "offset" else 1)
            is_vague = quantiles is None or not np.ptp(quantiles) < width
            yield Condition(what, graph, observed, scales, None if is_vague else quantiles)


def _quantiles(
    graph: TensorVariable, in_logs: bool, scales: AuditedModel, rng: np.random.Generator
) -> np.ndarray | None:
    with suppress(Exception):  # Each distribution that has no draws says so in its own way.
        refuse_if_not_drawn_as_fitted([graph], {}, scales.model, scales.description)
        summaries = [graph.min(), graph.max(), pt.log(graph).mean()]
        least, most, logs = np.transpose([values for _, values in blocks([], summaries, {}, rng)])
        draws = logs if in_logs and not (least < 0).any() else most
        return np.quantile(draws, [0.05, 0.5, 0.95]) if np.isfinite(draws).all() else None
    return None
