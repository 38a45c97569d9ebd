"""Read the family and the linear predictor off an observed variable."""

from dataclasses import dataclass

import pymc as pm
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.ops import Refusal, describe, freeze_with_shapes, shape_of
from predcp._families import Family
from predcp._families.base import readings_of


@dataclass(frozen=True)
class Likelihood:
    predictor: TensorVariable
    family: Family
    """Its parameters, like the predictor, are graphs that broadcast to the shape of the observations."""
    observed: TensorVariable

    @classmethod
    def reached_by(cls, scale: TensorVariable, model: pm.Model) -> "Likelihood":
        reached = [y for y in model.observed_RVs if scale in ancestors([y])]
        if not reached:
            raise Refusal("no observed variable depends on it")
        if len(reached) > 1:
            raise Refusal(f"several observed variables depend on it ({', '.join(y.name for y in reached)})")
        found = cls.all_of(reached[0], model)
        return next((x for x in found if scale in ancestors([x.predictor])), found[0])

    @classmethod
    def of(cls, y: TensorVariable, model: pm.Model) -> "Likelihood":
        """That of the main predictor."""
        return cls.all_of(y, model)[0]

    @classmethod
    def all_of(cls, y: TensorVariable, model: pm.Model) -> list["Likelihood"]:
        """One for each predictor: the main one, and then those of second parameters."""
        refuse_dims(y)
        value = freeze_with_shapes(model.rvs_to_values[y])
        if isinstance(y.owner.op, MinibatchRandomVariable):
            y = y.owner.inputs[0]
        found: dict[str | None, Likelihood] = {}
        for predictor, family in readings_of(y):
            found.setdefault(family.predicts, cls(predictor, family, family.response(y.owner.op, value)))
        if not found:
            raise Refusal(f"the likelihood is {describe(y)}, whose family cannot be read")
        return list(found.values())

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.observed)


def refuse_dims(variable: TensorVariable) -> None:
    if any(hasattr(x.type, "dims") for x in ancestors([variable])):
        raise Refusal(
            "the model is written with pymc.dims, whose graphs cannot be read (a prior written by hand "
            "enters such a model through pymc.dims.as_xtensor)"
        )
