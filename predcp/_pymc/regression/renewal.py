"""Recognise the priors that an earlier call gave a regression, and take them away for a new call."""

from collections.abc import Collection

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend.ops import shape_of
from predcp._pymc.editing import Free, redefine
from predcp._pymc.regression.distributions import CoefficientsRV, CutpointsRV


def mark(priors: Collection[TensorVariable], scales: Collection[TensorVariable]) -> None:
    """The marks follow the variables into a copy or a pickle."""
    for x in priors:
        x.tag.of_regression = True
    for x in scales:
        x.tag.of_coefficients = True


def is_marked(x: TensorVariable) -> bool:
    return hasattr(x.tag, "of_regression")


def coefficient_scales(model: pm.Model) -> list[str]:
    return [x.name for x in model.free_RVs if hasattr(x.tag, "of_coefficients")]


def has_regression(model: pm.Model) -> bool:
    return any(map(is_marked, model.free_RVs))


def forget(model: pm.Model, kept: Collection[str]) -> None:
    """Give each marked variable a plain prior with the same support, in place, so that it is read anew."""
    new = {}
    for x in filter(is_marked, model.free_RVs):
        op, transform, shape = x.owner.op, model.rvs_to_transforms[x], shape_of(x)
        has_kept = isinstance(op, CoefficientsRV) and op.template.is_kept.any()
        if has_kept or any(name.partition("[")[0] == x.name for name in kept):
            raise ValueError(
                f"{x.name!r} has its prior from an earlier auto_prior, so what you wrote for it cannot be "
                "kept. Call auto_prior on the original model."
            )
        if isinstance(op, pm.ZeroSumNormal):
            new[x] = Free(pm.ZeroSumNormal.dist(n_zerosum_axes=op.ndim_supp, shape=shape))
        elif isinstance(op, pm.TruncatedNormal):
            lower, upper = x.owner.inputs[-2:]
            new[x] = Free(pm.TruncatedNormal.dist(0, 1, lower=lower, upper=upper, shape=shape))
        elif isinstance(op, CutpointsRV):
            new[x] = Free(pm.Normal.dist(np.arange(shape[0])), transform)
        else:
            new[x] = Free((pm.Flat if transform is None else pm.HalfFlat).dist(shape=shape))
    redefine(model, new)
    mark([x.variable for x in new.values()], [])
