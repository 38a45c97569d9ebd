"""Read the family and the linear predictor off an observed variable."""

from dataclasses import dataclass

import pymc as pm
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.ops import Refusal, describe, freeze_with_shapes, shape_of
from predcp._blocks.base import dist_params
from predcp._families import FAMILIES, Family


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
        return cls.of(reached[0], model)

    @classmethod
    def of(cls, y: TensorVariable, model: pm.Model) -> "Likelihood":
        refuse_dims(y)
        value = model.rvs_to_values[y]
        if isinstance(y.owner.op, MinibatchRandomVariable):
            y = y.owner.inputs[0]
        for family in FAMILIES.values():
            if isinstance(y.owner.op, family.pymc):
                response = family.response(y.owner.op, freeze_with_shapes(value))
                return cls(*family.read(*dist_params(y)), response)
        known = ", ".join(name for name, family in FAMILIES.items() if family.pymc)
        raise Refusal(f"the likelihood is {describe(y)}, and not of a family that can be read ({known})")

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.observed)


def refuse_dims(variable: TensorVariable) -> None:
    if any(hasattr(x.type, "dims") for x in ancestors([variable])):
        raise Refusal(
            "the model is written with pymc.dims, whose graphs cannot be read (a prior written by hand "
            "enters such a model through pymc.dims.as_xtensor)"
        )
