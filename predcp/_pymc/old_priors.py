"""Keep the priors that `auto_prior` replaced, so that a report can say what they would have given."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import freeze, substitute
from predcp._blocks.icar import NormalisedICARRV
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.covariances import prior_of
from predcp._pymc.regression.renewal import is_marked
from predcp._pymc.roles import conditions
from predcp._storage import Stored


@dataclass(frozen=True, eq=False)
class OldPrior(Stored):
    """This is a distribution with named placeholders for its conditions, so it keeps no model alive."""

    distribution: TensorVariable
    conditions: tuple[TensorVariable, ...]
    transform: Any

    @classmethod
    def of(cls, x: TensorVariable, model: pm.Model) -> "OldPrior":
        stand_ins = {model[name]: model[name].type(name=name) for name in conditions(x)}
        inputs = (substitute(y, stand_ins.get, stop=lambda _: False) for y in x.owner.inputs)
        node = x.owner.clone()
        node.inputs = [freeze(y, stop=lambda _: False) for y in inputs]
        (distribution := node.outputs[x.index]).name = None
        distribution.tag.clear()
        return cls(distribution, tuple(stand_ins.values()), model.rvs_to_transforms[x])

    def log_density(self, value: TensorVariable, values: Mapping[str, TensorVariable]) -> TensorVariable:
        """Return it at a value, given those of the other variables by name. A transform may bound it."""
        total = pm.logp(self.distribution, value, warn_rvs=False).sum()
        if isinstance(self.transform, pm.distributions.transforms.IntervalTransform):
            is_outside = pt.isnan(self.transform.forward(value, *self.distribution.owner.inputs))
            total = pt.where(is_outside.any(), -float("inf"), total)
        given: dict[Variable, Variable] = {y: values[y.name] for y in self.conditions}
        return substitute(total, given.get, stop=lambda _: False)


type OldPriors = dict[str, OldPrior | None]
"""They go by the name of each variable that was changed. It is None for one that was added."""


def old_priors(before: pm.Model, names: Iterable[str]) -> OldPriors:
    free = {x.name for x in before.free_RVs}
    return {name: OldPrior.of(before[name], before) if name in free else None for name in names}


def remember(new: pm.Model, before: pm.Model) -> None:
    """Keep, for all that `auto_prior` has set, the prior that its author wrote, even after several calls.

    Every free variable is tagged with all of them, since PyMC's transformations drop the tags of some.
    """
    earlier = remembered(before)
    if any(x.name not in earlier for x in before.free_RVs if _is_automatic(x)):
        return  # An earlier release made it, and kept no old priors.
    changed = [x.name for x in new.free_RVs if x.name not in earlier and was_set(x, before)]
    found = earlier | old_priors(before, changed)
    for x in new.free_RVs:
        x.tag.old_priors = found


def remembered(model: pm.Model) -> OldPriors:
    found: OldPriors = next((x.tag.old_priors for x in model.free_RVs if hasattr(x.tag, "old_priors")), {})
    return {name: x for name, x in found.items() if x or name in model.named_vars}


def was_set(x: TensorVariable, before: pm.Model) -> bool:
    """Say whether `auto_prior` gave this variable its prior, in a model that it made from `before`."""
    if x.name not in before.named_vars or before[x.name] not in before.rvs_to_initial_values:
        return True
    is_normalised = (
        isinstance(x.owner.op, NormalisedICARRV) and type(before[x.name].owner.op) is not NormalisedICARRV
    )
    is_believed = any(y is not None for y in getattr(x.tag, "wishes", {}).values())
    return _is_automatic(x) or is_normalised or is_believed or hasattr(x.tag, "given_sds")


def _is_automatic(x: TensorVariable) -> bool:
    return is_marked(x) or (isinstance(op := prior_of(x).owner.op, BudgetRV) and op.layout.automatic)
