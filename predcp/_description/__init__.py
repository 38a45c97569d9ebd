"""Describe a model: its likelihoods, its terms, its scales, and what could not be read.

`predcp._pymc.read` makes a description. Priors, coordinates, the audit and the report are functions of it.
Its graphs hold the data as they were when it was made, and stand-ins for the model's variables, with their
names. So it fits any copy of the model, and `predcp._pymc.editing.moved` puts its graphs into one.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from predcp._backend.ops import Refusal
from predcp._description.likelihood import Likelihood
from predcp._description.linear_map import LinearMap
from predcp._description.scale import (
    HierarchicalScale,
    ScaledEffects,
    SimulatedInformation,
    SimulatedVariance,
)
from predcp._description.term import Term

__all__ = [
    "Description",
    "HierarchicalScale",
    "Likelihood",
    "LinearMap",
    "ScaledEffects",
    "SimulatedInformation",
    "SimulatedVariance",
    "Term",
    "Unread",
]

type Kind = Literal["likelihood", "term", "scale"]


class Unread(NamedTuple):
    """A variable could not be read as a likelihood, a term or a scale. The reason continues "…, because"."""

    name: str
    kind: Kind
    reason: str
    reaches: tuple[str, ...]
    """The reason concerns these observed variables."""
    predictors: tuple[str, ...] = ()
    """These are the labels of their predictors that it is in."""
    variables: frozenset[str] = frozenset()
    """A scale seems to multiply these effects, or to set their spread."""


@dataclass(frozen=True, eq=False)
class Description:
    """Everything is in the model's order. Likelihoods go by label, and terms and scales by name."""

    likelihoods: Mapping[str, Likelihood]
    terms: Mapping[str, Term]
    scales: Mapping[str, HierarchicalScale]
    unread: tuple[Unread, ...]

    def scale(self, name: str) -> HierarchicalScale:
        """Return a scale that was asked for, or raise a `Refusal` with the reason why it is unread."""
        if name not in self.scales:
            raise Refusal(self.reasons("scale")[name])
        return self.scales[name]

    def reasons(self, kind: Kind, labels: Collection[str] | None = None) -> dict[str, str]:
        """Return the reason for each variable that was not read as this kind, in any or some predictors."""
        found = (x for x in self.unread if labels is None or not set(x.predictors).isdisjoint(labels))
        return {x.name: x.reason for x in found if x.kind == kind}
