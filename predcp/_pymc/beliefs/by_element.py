"""Define a distribution in which each element follows one of several others."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, support_point
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable

from predcp._backend import private_api
from predcp._pymc import supports
from predcp._storage import Stored


class ByElementRV(Stored, SymbolicRandomVariable):
    """Its inputs are an array of positions, and then the distributions, each with the shape of the result."""

    name = "ByElement"
    _print_name = ("ByElement", "\\operatorname{ByElement}")

    @classmethod
    def rv_op(cls, which: Any, *dists: TensorVariable) -> TensorVariable:
        inner = [x.type() for x in (pt.as_tensor(which), *dists)]
        signature = f"{','.join(['()'] * len(inner))}->()"
        return cls(inputs=inner, outputs=[_chosen(*inner)], extended_signature=signature)(which, *dists)


def _chosen(which: TensorVariable, first: TensorVariable, *others: TensorVariable) -> TensorVariable:
    for i, x in enumerate(others, 1):
        first = pt.where(pt.eq(which, i), x, first)
    return first


@private_api.logp_of.register(ByElementRV)
def _logp(op: ByElementRV, values: Any, which: Any, *dists: Any, **kwargs: Any) -> TensorVariable:
    return _chosen(which, *(pm.logp(x, values[0], warn_rvs=False) for x in dists))


@private_api.support_point_of.register(ByElementRV)
def _start(op: ByElementRV, rv: TensorVariable, which: Any, *dists: Any) -> TensorVariable:
    return _chosen(which, *map(support_point, dists))


@private_api.transform_of.register(ByElementRV)
def _transform(op: ByElementRV, rv: TensorVariable) -> Any:
    """Return the log if no element can be negative."""
    is_positive = all(supports.is_positive(x) for x in rv.owner.inputs[1:])
    return pm.distributions.transforms.log if is_positive else None


@private_api.resized.register(ByElementRV)
def _resized(op: ByElementRV, rv: TensorVariable, new_size: Any, expand: bool) -> TensorVariable:
    which, *dists = rv.owner.inputs
    return op.rv_op(which, *(change_dist_size(x, new_size, expand) for x in dists))
