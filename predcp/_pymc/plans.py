"""Sort a description's scales into the groups that share a budget, and plan what each budget is to hold."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy.cluster.hierarchy import DisjointSet

from predcp._backend import Array, xp
from predcp._description import Description, HierarchicalScale, Likelihood
from predcp._description.spread import spread_in
from predcp._likelihood.links import IDENTITY
from predcp._priors.budget import Budget, usual_kappa_prior
from predcp._priors.kappa import KappaPrior
from predcp._reference.component import Component
from predcp._reference.pooled import STANDARD, check_divergence, pooled, share_a_curve, slope
from predcp._reference.spread import LIMITS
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


class Spread(NamedTuple):
    """The default prior measures the total sd, √(Σ size · sd²), against this value."""

    value: Array
    sizes: list[Array]
    name: str
    """It is shown in place of the value, unless it is empty."""
    prior: KappaPrior | None = None
    """This takes the place of the half-t."""
    source: str = "outcome"


class Plan(NamedTuple):
    """A budget's total κ is that of the reference, at a variance of Σ size · sd²."""

    label: str
    members: list[Member]
    reference: Component
    sizes: list[Array]
    kappa_prior: KappaPrior | None
    """This is the default, where the reference does not imply it."""
    divergence: str | None
    spread: Spread | None = None
    """It is None if the prior is on the reference's κ."""

    def prior(self, concentration: np.ndarray, labels: Collection[str], kappa_prior: Any) -> Budget:
        sizes, kappa_prior = _joined(self.sizes), kappa_prior or self.kappa_prior
        prior = Budget.of(self.reference, sizes, concentration, labels, kappa_prior, self.divergence)
        return (
            prior.against(x.value, _joined(x.sizes), x.name, x.prior, x.source)
            if (x := self.spread)
            else prior
        )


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
            method = str(divergence or "kl").lower()
            is_exact = reference is not STANDARD or all(x.family.quadratic for x in self.predictors.values())
            if method == "fisher" or reference.family.uses_information or not is_exact:
                method = "information"
        else:
            reference, sizes, method, divergence = STANDARD, self._from_simulation(), "simulated", "fisher"
        members = [
            Member(known_as.get(x.name, x.name), x.name, x.on, method, _errors(x)) for x in self.scales
        ]
        links = [x.family.link if x else IDENTITY for x in self.likelihoods.values()]
        default = usual_kappa_prior(links) if reference is STANDARD else None
        return Plan(self.label, members, reference, sizes, default, divergence)

    def reads_offset(self, offsets: Mapping[str, Any]) -> bool:
        """Return whether the user gave an offset that has a bearing on κ."""
        given = (x for label, x in self.predictors.items() if offsets.get(label) is not None)
        return any(x.family.needs_offset for x in given)

    def with_spread(self, plan: Plan) -> Plan:
        """Return the plan with what the default prior needs: the spread of y, and the sizes of the scales.

        With several predictors, each size is in squared spreads, averaged over the rows that it reaches.
        """
        spreads = {label: spread_in(x) for label, x in self.predictors.items()}
        rows = {label: _trials(x) for label, x in self.predictors.items()}
        sizes = [{y.likelihood.label: y.sizes for y in x.effects} for x in self.scales]
        members = list(plan.members)
        for k, found in enumerate(x.simulated.variances for x in self.scales if x.simulated):
            spreads = {x.label: x.spread for x in found} | spreads
            rows |= {x.label: x.rows for x in found}
            sizes[k] = {x.label: x.variance for x in found}
            error = np.max([x.error / np.where(x.variance > 0, x.variance, 1) for x in found], axis=0)
            members[k] = members[k]._replace(error=error)
        if len(spreads) == 1:
            ((label, spread),) = spreads.items()
            likelihood = self.likelihoods.get(label)
            at_limit = (
                likelihood and not xp.is_symbolic(spread) and spread == LIMITS.get(likelihood.family.link)
            )
            source = "link" if at_limit else "outcome"
            return plan._replace(
                members=members, spread=Spread(spread, [x[label] for x in sizes], "", None, source)
            )
        means = [
            sum(rows[label] * v / spreads[label] ** 2 for label, v in x.items())
            / sum(rows[label] * (xp.is_symbolic(v) or v > 0) for label, v in x.items())
            for x in sizes
        ]
        pooled_spread = Spread(np.float64(1), means, "one spread of each y", source="each outcome")
        return plan._replace(members=members, spread=pooled_spread)

    def _from_graph(
        self, offsets: Mapping[str, Any], divergence: str | None
    ) -> tuple[Component, list[Array]]:
        """Return the typical row, pooled over the predictors, and each scale's sizes."""
        references = [typical(self.by_row(label, offsets.get(label))) for label in self.predictors]
        if len(references) == 1:
            return references[0], list(self.sizes_in(self.label).values())
        check_divergence(references, divergence)
        trials = np.array([*map(_trials, self.predictors.values())])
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


def _joined(sizes: list[Array]) -> Array:
    return (pt if xp.is_symbolic(*sizes) else np).concatenate(sizes)


def _trials(likelihood: Likelihood) -> float:
    return np.mean(likelihood.component(0.0).family.per_trial()[1]) * likelihood.observations


def _errors(scale: HierarchicalScale) -> np.ndarray:
    return x.error / x.information if (x := scale.simulated) else np.zeros(prod(scale.shape))
