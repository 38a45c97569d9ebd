"""Open the models of format 2 that have coordinates, and give them the same ones as today's maps.

There, each variable's op was a `Carrier`, whose further inputs were what its map reads. Only a whole model
can be converted, so that is done when the model itself has been loaded.
"""

from functools import wraps
from typing import Any

import pymc as pm
from pymc.distributions.transforms import CholeskyCovPacked

from predcp._backend.graphs import evaluate, freeze
from predcp._coordinates.maps import CholeskyMap, EffectsMap, GroupMap, Map, PartMap
from predcp._pymc.reparameterized.transform import attach, set_transform
from predcp._storage import opens

opens(2, "Conditional")(PartMap)
opens(2, "Residuals")(EffectsMap)
opens(2, "GroupResiduals")(GroupMap)


@opens(2, "Carrier")
class _Carrier:
    base: Any
    count: int
    before: Any
    transform: Any


@opens(2, "Standardised")
class _Standardised:
    template: Any


@opens(2, "SdsAndCorrelations")
class _SdsAndCorrelations:
    order: int


@wraps(_pymcs_own := pm.Model.__setstate__)
def _set_state(model: pm.Model, state: dict[str, Any]) -> None:
    _pymcs_own(model, state)
    maps, fits = dict[Any, Map](), True
    for x, transform in list(model.rvs_to_transforms.items()):
        if isinstance(transform, _SdsAndCorrelations):
            maps[x] = CholeskyMap((transform.order * (transform.order + 1) // 2,))
            set_transform(model, x, CholeskyCovPacked(transform.order))
    for x in model.free_RVs:  # Each follows those that it reads.
        if isinstance(carrier := (node := x.owner).op, _Carrier):
            has_its_shape, *symbols = node.inputs[carrier.count :]
            node.op, node.inputs = carrier.base, node.inputs[: carrier.count]
            set_transform(model, x, carrier.before)
            maps[x], fits = (
                carrier.transform.template._bind(symbols),
                fits and evaluate(freeze(has_its_shape)),
            )
    if maps and fits:
        attach(model, maps)


pm.Model.__setstate__ = _set_state
