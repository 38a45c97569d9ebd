"""Make a variational fit's `state.std` the sd of each effect that has new coordinates.

PyMC passes the sd of the sampler's value through the variable's transform. That is the variable's own sd only
where there is no transform, as these effects had none in the user's model.
"""

from typing import Any

import numpy as np
import xarray as xr
from pymc.model.transform_values import constrain_values
from pymc.variational.opvi import Group

from predcp._backend.graphs import INTERPRETED
from predcp._pymc.reparameterized.transform import has_map

_DRAWS = 1000


def with_sds_of_effects(state: Any, group: Group) -> Any:
    """Return the state that PyMC made of the group, with those sds mended in place."""
    model = group.model
    names = [x.name for x in model.free_RVs if has_map(model, x) and model.rvs_to_transforms[x].own is None]
    if not names or state.std is None:
        return state
    steps = np.random.default_rng(0).normal(size=(_DRAWS, len(mean := group.mean.eval())))
    draws = mean + (steps @ group.L.eval().T if hasattr(group, "L") else steps * group.std.eval())
    values = {
        name: (["draw", *x.dims], draws[:, group.ordering[name][1]].reshape(_DRAWS, *x.shape))
        for name, x in group.mean_data.items()
    }
    options = {"sample_dims": ("draw",), "compile_kwargs": {"mode": INTERPRETED}}
    found = constrain_values(xr.Dataset(values), model=model, **options)
    for name in filter(state.std.__contains__, names):
        state.std[name].values = found[name].std("draw").values
    return state
