"""Sort a model's scales into the groups to which `auto_prior` would give one budget each."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from predcp._audit.scales.measure import AuditedScale
from predcp._audit.scales.observed import Observed
from predcp._backend.ops import Refusal
from predcp._description import Description
from predcp._pymc.budget import BudgetRV, with_budgets_joined
from predcp._pymc.columns import ZERO, flat_columns, why_flat
from predcp._pymc.covariances import with_sds_apart
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.editing import moved
from predcp._pymc.names import element_names
from predcp._pymc.normalising import icars, with_icars_normalised
from predcp._pymc.plans import ScaleGroup, scale_groups
from predcp._pymc.read import fit_without_effects, read
from predcp._pymc.reparameterized import readable
from predcp._reference.component import Component
from predcp._reference.pooled import STANDARD
from predcp._reference.typical import typical
from predcp._report.blanks import reason_of


class AuditedGroup(NamedTuple):
    """The κ of these scales is that of one reference."""

    label: str
    members: list[AuditedScale]
    reference: Component
    divergence: str
    predictors: list[Observed]
    """There are none if the information is simulated."""
    adds_up: bool
    """It says whether the components have the same units, so that their sum has an sd."""


@dataclass(frozen=True)
class AuditedModel:
    """The groups are in the variables of `model`, which is the user's as `auto_prior` prepares it."""

    model: pm.Model
    description: Description
    seed: int
    labels: dict[str, list[str]]
    covariances: set[str]
    icars: dict[str, set[str]]
    """For each of PyMC's own, this names the variables that set its sigma."""
    groups: list[AuditedGroup]
    unread: dict[str, str]

    @classmethod
    def of(cls, model: pm.Model, seed: int) -> "AuditedModel":
        model, renamed = with_sds_apart(model := with_budgets_joined(readable(model)), model.named_vars)
        sigmas = {x.name: names for x, names in icars(model).items()}
        model = with_icars_normalised(model, model.named_vars)
        ours = [x.name for x in model.free_RVs if isinstance(x.owner.op, BudgetRV | PredCPRV)]
        stated = [x for x in ours if isinstance(model[x].owner.op, PredCPRV)]  # These know their own κ.
        description = read(model, ours, search=True, unsimulated=stated, seed=seed)
        unread, flat = description.reasons("scale"), flat_columns(model, description)
        unread |= {x: why_flat(model, x, flaws) for x, flaws in flat.items() if ZERO in flaws.values()}
        labels = _labels(model, list(dict.fromkeys([*description.scales, *unread])))
        self = cls(model, description, seed, labels, {*renamed.values()}, sigmas, [], unread)
        sized = {name: x for name, x in description.scales.items() if name not in unread}
        for group in scale_groups(replace(description, scales=sized)):
            try:
                self.groups.append(self._audited(group))
            except (Refusal, ValueError) as error:
                unread |= {x.name: reason_of(error) for x in group.scales}
        return self

    def outcomes(self, names: list[str]) -> list[str]:
        """Return the observed variables that some scales reach."""
        reached = {y for x in self.description.scales.values() if x.name in names for y in x.reaches}
        reached |= {y for x in self.description.unread if x.name in names for y in x.reaches}
        return [name for name in self.data if name in reached]

    @cached_property
    def data(self) -> list[str]:
        """Return the names of the observed variables, and of the Potentials that are likelihoods."""
        read = {x.name for x in self.description.likelihoods.values()} | {
            *self.description.reasons("likelihood")
        }
        return [y.name for y in (*self.model.observed_RVs, *self.model.potentials) if y.name in read]

    @cached_property
    def fit(self) -> dict[str, np.ndarray]:
        return fit_without_effects(self.model, self.description, self.seed)

    def _audited(self, group: ScaleGroup) -> AuditedGroup:
        plan = group.plan({}, self._divergence(group), {})
        members = [
            AuditedScale(
                self.model[x.scale],
                x.on,
                pt.as_tensor(moved(size, self.model)),
                self.labels[x.scale],
                x.method,
                x.error,
                x.scale in self.covariances,
                [name for name, sigmas in self.icars.items() if x.scale in sigmas],
            )
            for x, size in zip(plan.members, plan.sizes, strict=True)
        ]
        label = ", ".join(group.predictors or self.outcomes([x.name for x in group.scales]))
        predictors = [self._observed(group, x) for x in group.predictors]
        reference, adds_up = moved(plan.reference, self.model), plan.reference is not STANDARD
        return AuditedGroup(label, members, reference, str(plan.divergence), predictors, adds_up)

    def _divergence(self, group: ScaleGroup) -> str:
        """It does not depend on the priors, so that two audits of one model can be compared."""
        family = (reference := group.plan({}, "fisher", {}).reference).family
        # Under a ceiling, every large sd would have nearly the same κ.
        return "fisher" if reference is STANDARD or family.uses_information or family.bounded else "kl"

    def _observed(self, group: ScaleGroup, label: str) -> Observed:
        rows = group.by_row(label)
        rows, usual = (moved(x, self.model) for x in (rows, typical(rows)))
        sizes = {name: pt.as_tensor(moved(x, self.model)) for name, x in group.sizes_in(label).items()}
        return Observed(group.predictors[label], rows, usual, sizes, self.description.terms)


def _labels(model: pm.Model, names: list[str]) -> dict[str, list[str]]:
    """A budget's elements go by their keys, unless another scale has the same."""
    keys = {x: model[x].owner.op.template.labels for x in names if isinstance(model[x].owner.op, BudgetRV)}
    labels = {name: list(keys.get(name) or element_names(model, name)) for name in names}
    uses = Counter(label for group in labels.values() for label in group)
    clashing = [name for name in keys if any(uses[label] > 1 for label in keys[name])]
    return labels | {name: [f"{name}[{key}]" for key in keys[name]] for name in clashing}
