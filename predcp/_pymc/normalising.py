"""Complete the density of an `ICAR`, so that a prior on its sigma means what it says."""

from collections.abc import Iterable

import pymc as pm
from pymc.distributions.multivariate import ICARRV
from pytensor.tensor import TensorVariable

from predcp._backend import inputs
from predcp._backend.graphs import parents
from predcp._backend.ops import dist_params
from predcp._blocks.icar import NormalisedICARRV
from predcp._pymc.editing import Free, redefined


def icars(model: pm.Model) -> dict[TensorVariable, set[str]]:
    """Return each of PyMC's own ICAR variables, with the names of the variables that set its sigma."""
    found = (x for x in model.free_RVs if type(x.owner.op) is ICARRV)
    return {x: {y.name for y in parents([dist_params(x)[1]])} for x in found}


def with_icars_normalised(model: pm.Model, names: Iterable[str]) -> pm.Model:
    """Normalise each ICAR whose sigma reads a named variable. Its distribution given sigma stays."""
    names = {model.name_for(name) for name in names}
    new = {
        x: Free(NormalisedICARRV().make_node(*x.owner.inputs).outputs[x.index], model.rvs_to_transforms[x])
        for x, sigmas in icars(model).items()
        if sigmas & names
    }
    return redefined(model, new) if new else model


def warn_of_normalised(before: pm.Model, after: pm.Model) -> None:
    for x in after.free_RVs:
        if isinstance(x.owner.op, NormalisedICARRV) and type(before[x.name].owner.op) is ICARRV:
            inputs.warn(
                f"PyMC's density for the ICAR variable {x.name!r} lacks its factor 1/sigmaⁿ⁻¹, which "
                "multiplies any prior on sigma by sigmaⁿ⁻¹. The new model has the factor. To mend the "
                "original too, leave sigma at 1, and multiply the variable by the scale."
            )
