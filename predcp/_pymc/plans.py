"""Sort a description's scales into the groups that share a budget, and plan what each budget is to hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from predcp._backend import Array
from predcp._description import Description, HierarchicalScale, Likelihood
from predcp._likelihood.links import IDENTITY
from predcp._priors.budget import DEFAULTS
from predcp._priors.kappa import KappaPrior
from predcp._reference.component import Component
from predcp._reference.pooled import STANDARD, check_divergence, pooled, share_a_curve, slope
from predcp._reference.typical import typical


class Member(NamedTuple):
    """This is one variable of a budget."""

    name: str
    """The user knows it by this name, which is that of a scale, or of coefficients that were given one."""
    scale: str
    on: str
    method: str
    """It is "kl" or another divergence, "information" or "simulated"."""
    error: np.ndarray
    """This is the relative standard error of each element's information."""


class Plan(NamedTuple):
    """A budget's total κ is that of the reference, at a variance of Σ size · sd²."""

    label: str
    members: list[Member]
    reference: Component
    sizes: list[Array]
    kappa_prior: KappaPrior | None
    """This is the default, where the reference does not imply it."""
    divergence: str | None


@dataclass(frozen=True)
class ScaleGroup:
    """These scales add up in one linear predictor, or in several that have a scale in common."""

    scales: list[HierarchicalScale]
    likelihoods: dict[str, Likelihood | None]
    """They go by label, and their families read no scale's effects. It is None if there is no family."""

    @property
    def label(self) -> str:
        return next(iter(self.likelihoods))

    @property
    def predictors(self) -> dict[str, Likelihood]:
        """Return the likelihoods, or nothing if the information is simulated."""
        return {label: x for label, x in self.likelihoods.items() if x and not self.scales[0].simulated}

    def sizes_in(self, label: str) -> dict[str, Array]:
        """Return the mean of v over the trials of a predictor, for each scale that reaches it."""
        return {x.name: y.sizes for x in self.scales for y in x.effects if y.likelihood.label == label}

    def by_row(self, label: str, offset: Any = None) -> Component:
        """Return a predictor's rows with v = 1. By default the offset is all but the scales' effects."""
        likelihood = self.predictors[label]
        return likelihood.component(likelihood.offset(self.scales, offset))

    def plan(self, offsets: Mapping[str, Any], divergence: str | None, known_as: Mapping[str, str]) -> Plan:
        """Plan the budget. `known_as` has the user's names for the scales that were added to the model."""
        if self.predictors:
            reference, sizes = self._from_graph(offsets, divergence)
            method = str(divergence or DEFAULTS[reference.family.link][0]).lower()
            is_exact = reference is not STANDARD or all(x.family.quadratic for x in self.predictors.values())
            if method == "fisher" or reference.family.uses_information or not is_exact:
                method = "information"
        else:
            reference, sizes, method, divergence = STANDARD, self._from_simulation(), "simulated", "fisher"
        members = [
            Member(known_as.get(x.name, x.name), x.name, x.on, method, _errors(x)) for x in self.scales
        ]
        # The identity link's default is the one that rules out least, so it serves if the links disagree.
        usual, *others = {DEFAULTS[x.family.link if x else IDENTITY][1] for x in self.likelihoods.values()}
        default = None if reference is not STANDARD else DEFAULTS[IDENTITY][1] if others else usual
        return Plan(self.label, members, reference, sizes, default, divergence)

    def _from_graph(
        self, offsets: Mapping[str, Any], divergence: str | None
    ) -> tuple[Component, list[Array]]:
        """Return the typical row, pooled over the predictors, and each scale's sizes."""
        references = [typical(self.by_row(label, offsets.get(label))) for label in self.predictors]
        if len(references) == 1:
            return references[0], list(self.sizes_in(self.label).values())
        check_divergence(references, divergence)
        each = [(x.component(0.0).family.per_trial()[1], x.observations) for x in self.predictors.values()]
        trials = np.array([np.mean(per_row) * rows for per_row, rows in each])
        shares = trials / trials.sum()
        if share_a_curve(references):
            reference, factors = pooled(references, shares), list(shares)
        else:  # Their predictors have different units, which the information takes out.
            reference, factors = STANDARD, [2 * a * slope(x) for a, x in zip(shares, references, strict=True)]
        weight = dict(zip(self.predictors, factors, strict=True))
        return reference, [sum(weight[y.likelihood.label] * y.sizes for y in x.effects) for x in self.scales]

    def _from_simulation(self) -> list[Array]:
        results = [x.simulated for x in self.scales if x.simulated]
        rows = sum({name: count for x in results for name, count in x.observed.items()}.values())
        return [2 * x.information * sum(x.observed.values()) / rows for x in results]


def scale_groups(description: Description) -> list[ScaleGroup]:
    """Return the groups of proved scales, and then those of simulated ones. None reads another's effects."""
    proved = [x for x in description.scales.values() if x.effects]
    groups = []
    for scales in proved, [x for x in description.scales.values() if x.simulated]:
        labels = {x: [y.likelihood.label for y in x.effects] or list(x.reaches) for x in scales}
        linked = DisjointSet(label for these in labels.values() for label in these)
        for first, *others in labels.values():
            for label in others:
                linked.merge(label, first)
        for subset in linked.subsets():
            found = {label: description.likelihoods.get(label) for label in linked if label in subset}
            if scales is proved:
                found = {label: x and x.apart_from(proved, typical=True) for label, x in found.items()}
            groups.append(ScaleGroup([x for x in scales if labels[x][0] in subset], found))
    return groups


def _errors(scale: HierarchicalScale) -> np.ndarray:
    return x.error / x.information if (x := scale.simulated) else np.zeros(prod(scale.shape))
