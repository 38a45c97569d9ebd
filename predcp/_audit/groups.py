"""A model's scales, in the groups to which `auto_prior` would give one budget each."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._audit.measure import Member
from predcp._audit.observed import Observed
from predcp._backend import Array
from predcp._backend.ops import Refusal
from predcp._pymc.budget import BudgetRV, with_budgets_joined
from predcp._pymc.covariances import with_sds_apart
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.editing import moved
from predcp._pymc.names import element_names
from predcp._pymc.normalising import icars, with_icars_normalised
from predcp._pymc.plans import Plan, by_simulation, from_graph
from predcp._pymc.reader.likelihood import upstream
from predcp._pymc.reader.predictor import Part, Predictor, by_row
from predcp._pymc.reader.survey import scale_names, survey
from predcp._pymc.reparameterized import readable
from predcp._pymc.simulated import reference_point
from predcp._reference.component import Component
from predcp._reference.pooled import STANDARD
from predcp._reference.typical import typical
from predcp._report.blanks import reason_of


class Group(NamedTuple):
    label: str
    members: list[Member]
    reference: Component
    divergence: str
    predictors: list[Observed]
    """Empty, if the information is simulated."""
    adds_up: bool
    """Whether the components have the same units, so that their sum has an sd."""


@dataclass(frozen=True)
class Scales:
    """In the variables of `model`, which is the user's as `auto_prior` prepares it."""

    model: pm.Model
    copy: pm.Model
    """The survey's, which has stand-ins for the priors."""
    seed: int
    labels: dict[str, list[str]]
    covariances: set[str]
    icars: dict[str, set[str]]
    """For each of PyMC's own, the variables that set its sigma."""
    groups: list[Group]
    unread: dict[str, str]

    @classmethod
    def of(cls, model: pm.Model, seed: int) -> "Scales":
        model, renamed = with_sds_apart(model := with_budgets_joined(readable(model)), scale_names(model))
        sigmas = {x.name: names for x, names in icars(model).items()}
        model = with_icars_normalised(model, set().union(*sigmas.values()))
        ops, others = {x.name: x.owner.op for x in model.free_RVs}, scale_names(model)
        names = [x for x, op in ops.items() if x in others or isinstance(op, BudgetRV | PredCPRV)]
        found, known_as = survey(model, names).without_shapes(), {name: name for name in names}
        # A PredCP prior states its own κ, so its reason is made final.
        stated = {x: str(reason) for x, reason in found.unread.items() if isinstance(ops[x], PredCPRV)}
        simulated, unread = by_simulation(found._replace(unread=found.unread | stated), known_as, seed)
        self = cls(model, found.model, seed, _labels(model, names), {*renamed.values()}, sigmas, [], unread)
        for predictor in found.predictors:
            try:
                plan = from_graph(predictor, {}, self._divergence(predictor), known_as)
                self._add(plan, ", ".join(predictor.parts), [*map(self._observed, predictor.parts.values())])
            except (Refusal, ValueError) as error:
                unread |= {x.scale.name: reason_of(error) for x in predictor.readings}
        for plan in simulated:
            self._add(plan, ", ".join(self.outcomes([x.scale for x in plan.members])), [])
        return self

    def outcomes(self, names: list[str]) -> list[str]:
        """The observed variables that some scales reach."""
        scales = {self.copy[name] for name in names}
        return [y.name for y in self.copy.observed_RVs if scales & upstream(y, self.copy)]

    @cached_property
    def fit(self) -> dict[str, np.ndarray]:
        """The mode of the model without its hierarchical effects. Empty if none is found."""
        return reference_point(self.copy, seed=self.seed)

    def _divergence(self, predictor: Predictor) -> str:
        for x in predictor.readings:
            if isinstance(op := self.model[x.scale.name].owner.op, BudgetRV):
                return str(op.template.divergence)
        family = (reference := predictor.reference()).family
        # Under a ceiling, every large sd would have nearly the same κ.
        return "fisher" if reference is STANDARD or family.uses_information or family.bounded else "kl"

    def _add(self, plan: Plan, label: str, predictors: list[Observed]) -> None:
        members = [
            Member(
                self.model[x.scale],
                x.on,
                self._size(size),
                self.labels[x.scale],
                x.method,
                x.error,
                x.scale in self.covariances,
                [name for name, sigmas in self.icars.items() if x.scale in sigmas],
            )
            for x, size in zip(plan.members, plan.sizes, strict=True)
        ]
        reference, adds_up = moved(plan.reference, self.copy, self.model), plan.reference is not STANDARD
        self.groups.append(Group(label, members, reference, str(plan.divergence), predictors, adds_up))

    def _observed(self, part: Part) -> Observed:
        first, rows = part[0][0], by_row(part)
        rows, usual = (moved(x, self.copy, self.model) for x in (rows, typical(rows)))
        sizes = {x.scale.name: self._size(size) for x, size in part}
        return Observed(first.likelihood.name, first.observed(), rows, usual, sizes)

    def _size(self, size: Array) -> TensorVariable:
        return pt.as_tensor(moved(size, self.copy, self.model))


def _labels(model: pm.Model, names: list[str]) -> dict[str, list[str]]:
    """A budget's elements go by their keys, unless another scale has the same."""
    keys = {x: model[x].owner.op.template.labels for x in names if isinstance(model[x].owner.op, BudgetRV)}
    labels = {name: list(keys.get(name) or element_names(model, name)) for name in names}
    uses = Counter(label for group in labels.values() for label in group)
    clashing = [name for name in keys if any(uses[label] > 1 for label in keys[name])]
    return labels | {name: [f"{name}[{key}]" for key in keys[name]] for name in clashing}
