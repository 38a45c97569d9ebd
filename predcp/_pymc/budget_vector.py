"""Say what a value for a budget's vector of sds means. The vector is computed from the scales."""

import copy
import sys
from collections.abc import Iterator
from functools import wraps
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorType

from predcp._backend.ops import shape_of
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.covariances import prior_of
from predcp._storage import Stored


class RefuseValues(Stored):
    """This makes `pm.do` and `pm.observe` refuse a budget's vector of sds, which would not set its scales.

    Both pass the user's value to the `filter_variable` of the variable's type, so it stands in for that.
    PyTensor calls the same method as it rewrites a graph, and only the caller tells the two apart.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def on(self, plain: TensorType) -> TensorType:
        """Return an equal type that refuses the user's values."""
        self.plain, guarded = plain, copy.copy(plain)
        guarded.filter_variable = self
        return guarded

    def __call__(self, value: Any, allow_convert: bool = True) -> Variable:
        if sys._getframe(1).f_globals["__name__"] == pm.do.__module__:
            raise ValueError(
                f"{self.name!r} is computed from the budget's scales, so setting it would not set them. Give "
                "pm.do or pm.observe the scales themselves, by their own names."
            )
        return self.plain.filter_variable(value, allow_convert)


@wraps(_pymcs_own := pm.initial_point.convert_str_to_rv_dict)
def _initial_values(model: pm.Model, start: Any) -> dict[Variable, Any]:
    """Every sampler's `initvals` pass through here. A scale's own value comes before the vector's."""
    given = _pymcs_own(model, start)
    return dict(_starts_from_vectors(model, given)) | given


pm.initial_point.convert_str_to_rv_dict = _initial_values


def _starts_from_vectors(model: pm.Model, given: dict[Variable, Any]) -> Iterator[tuple[Variable, Any]]:
    """Yield a start for each variable of a budget whose vector has one. A covariance starts as diagonal."""
    for x in model.free_RVs if given else ():
        if not isinstance(op := (scale := prior_of(x)).owner.op, BudgetRV) or op.layout.is_joined:
            continue
        if (sds := given.get(model.named_vars.get(op.layout.name))) is None:
            continue
        if not isinstance(sds, str):  # Text, such as "prior", says how to find a start.
            if shape_of(sds) != (len(labels := op.template.labels),):
                raise ValueError(f"initvals[{op.layout.name!r}] must have an sd for each of {list(labels)}.")
            sds = op.layout.split(pt.as_tensor(sds))[scale.index - 1]
            sds = sds if scale is x else pt.diag(sds)[np.tril_indices(shape_of(scale)[0])]
        yield x, sds
