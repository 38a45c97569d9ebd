"""The scales that share a budget, and the reference that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predcp._backend import Array, xp
from predcp._backend.ops import Refusal
from predcp._pymc.reader.scale import Reading
from predcp._reference.component import Component
from predcp._reference.design import Design
from predcp._reference.pooled import STANDARD, check_divergence, pooled, share_a_curve, slope
from predcp._reference.typical import per_trial, typical

type Part = list[tuple[Reading, Array]]
"""The scales of one linear predictor, each with the mean of v over the trials for each of its elements."""


@dataclass(frozen=True)
class Predictor:
    """The scales whose components add up in a linear predictor, or in several that a scale has in common."""

    parts: dict[str, Part]
    """By the likelihood's label."""
    readings: list[Reading]
    """One for each scale, in the model's order."""

    @property
    def label(self) -> str:
        return next(iter(self.parts))

    @property
    def observed(self) -> str:
        return self.parts[self.label][0][0].likelihood.name

    @property
    def sizes(self) -> list[Array]:
        return self._usual[1]

    def reference(self) -> Component:
        return self._usual[0]

    def at(
        self, offsets: Mapping[str, Array], divergence: str | None = "fisher"
    ) -> tuple[Component, list[Array]]:
        """The typical row, and each scale's sizes. The default offset is the rest of the predictor."""
        references = [typical(by_row(part, offsets.get(label))) for label, part in self.parts.items()]
        if len(references) == 1:
            return references[0], [size for _, size in self.parts[self.label]]
        check_divergence(references, divergence)
        trials = np.array([_count_trials(part[0][0]) for part in self.parts.values()])
        shares = trials / trials.sum()
        if share_a_curve(references):
            reference, factors = pooled(references, shares), list(shares)
        else:  # Their predictors have different units, which the information takes out.
            reference, factors = STANDARD, [2 * a * slope(x) for a, x in zip(shares, references, strict=True)]
        weighted = [
            (x.scale, a * size)
            for a, part in zip(factors, self.parts.values(), strict=True)
            for x, size in part
        ]
        return reference, [sum(size for scale, size in weighted if scale is x.scale) for x in self.readings]

    @cached_property
    def _usual(self) -> tuple[Component, list[Array]]:
        return self.at({})


def trial_shares(reading: Reading) -> np.ndarray:
    """Each row's share of the trials."""
    weights = per_trial(rows := _rows(reading, 0.0)).weights
    if xp.is_symbolic(weights):
        raise Refusal("the number of trials is random")
    size = int(np.prod(reading.likelihood.shape))
    return np.broadcast_to(weights, size) * len(rows.weights) / size


def _count_trials(reading: Reading) -> float:
    return float(np.mean(_rows(reading, 0.0).family.per_trial()[1]) * reading.likelihood.observations)


def by_row(part: Part, offset: Array = None) -> Component:
    """The family and the offset of each row, with v = 1."""
    first, *others = (reading for reading, _ in part)
    if offset is None:
        return _rows(first, first.offset([x.scale for x in others]))
    return _rows(first, first.likelihood.given_offset(offset))


def _rows(reading: Reading, offset: Array) -> Component:
    return reading.component(Design(np.ones(int(np.prod(reading.likelihood.shape)))), offset)
