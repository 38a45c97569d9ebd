"""Read the family and the linear predictor off an observed variable."""

import math
from dataclasses import dataclass
from typing import Any

import pymc as pm
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import has_named_axes, substitute
from predcp._backend.ops import Refusal, describe, freeze_with_shapes, shape_of, with_inputs
from predcp._families import Family
from predcp._likelihood.family import readings_of
from predcp._pymc.budget import BudgetRV
from predcp._pymc.distribution import PredCPRV


class NoScale(Refusal):
    """A reason that simulation cannot overrule: it is no scale, or has more to its prior than it shows."""


@dataclass(frozen=True)
class Likelihood:
    predictor: TensorVariable
    family: Family
    """Its parameters, like the predictor, are graphs that broadcast to the shape of the observations."""
    observed: TensorVariable
    name: str
    """That of the observed variable."""

    @classmethod
    def reached_by(cls, scale: TensorVariable, model: pm.Model) -> list["Likelihood"]:
        """For each observed variable that depends on the scale, the predictor through which it does."""
        reached = [cls.all_of(y, model) for y in model.observed_RVs if scale in upstream(y, model)]
        if not reached:
            for potential in (x for x in model.potentials if scale in ancestors([x])):
                raise NoScale(
                    f"it reaches the data only through the Potential {potential.name!r}, which has no family "
                    "to read and cannot be drawn from"
                )
            raise NoScale("no observed variable depends on it")
        # One predictor's prior may be conditional on another's effects, which does not put them in it.
        priors = [x for x in model.free_RVs if isinstance(x.owner.op, PredCPRV | BudgetRV)]
        return [max(found, key=lambda x: scale in ancestors([x.predictor], priors)) for found in reached]

    @classmethod
    def of(cls, y: TensorVariable, model: pm.Model) -> "Likelihood":
        """That of the main predictor."""
        return cls.all_of(y, model)[0]

    @classmethod
    def all_of(cls, y: TensorVariable, model: pm.Model) -> list["Likelihood"]:
        """One for each predictor: the main one, and then those of second parameters."""
        refuse_dims(y)
        name, value = y.name, freeze_with_shapes(model.rvs_to_values[y])
        if isinstance(y.owner.op, MinibatchRandomVariable):
            y = y.owner.inputs[0]
        found: dict[str | None, Likelihood] = {}
        for predictor, family in readings_of(_given_the_others(y, model)):
            found.setdefault(
                family.predicts, cls(predictor, family, family.response(y.owner.op, value), name)
            )
        if not found:
            raise Refusal(f"the likelihood is {describe(y)}, whose family cannot be read")
        return list(found.values())

    @property
    def label(self) -> str:
        """Tells apart the predictors of one observed variable."""
        return f"{self.name}_{self.family.predicts}" if self.family.predicts else self.name

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.observed)

    @property
    def observations(self) -> int:
        return math.prod(self.shape) // self.family.rows_per_observation

    def given_offset(self, offset: Any) -> Any:
        return self.family.given_offset(offset, math.prod(self.shape))


def _given_the_others(y: TensorVariable, model: pm.Model) -> TensorVariable:
    """Another outcome that it reads counts as data. A prior that read it would be redrawn in prediction."""

    def data(x: TensorVariable) -> TensorVariable | None:
        return freeze_with_shapes(model.rvs_to_values[x]) if x in model.observed_RVs else None

    def is_named(x: TensorVariable) -> bool:
        return x in model.free_RVs

    if upstream(y, model).isdisjoint(model.observed_RVs):
        return y
    return with_inputs(y, [substitute(x, data, stop=is_named) for x in y.owner.inputs])


def upstream(y: TensorVariable, model: pm.Model) -> set[TensorVariable]:
    """What an observed variable depends on, given the others."""
    return set(ancestors(y.owner.inputs, blockers=model.observed_RVs))


def refuse_dims(variable: TensorVariable) -> None:
    if has_named_axes([variable]):
        raise NoScale(
            "the model has a pymc.dims variable with no plain form, such as a CustomDist or one with a "
            "transform of its own (write that one with pymc, and wrap it in pymc.dims.as_xtensor)"
        )
