"""Carry draws of a scale over to new features."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from predcp._backend import inputs
from predcp._priors.layerwise.joint import LayerwisePrior
from predcp._priors.prior import Prior


def transfer(x1: Any, prior1: Prior | LayerwisePrior, prior2: Prior | LayerwisePrior) -> Any:
    """Return κ₂⁻¹(κ₁(x₁)): what moves predictions as far under `prior2` as `x1` does under `prior1`.

    Only the two curves matter, not the priors on κ. Each x is on the scale that its prior's `on` names.
    For a `LayerwisePrior` the layers run along the last axis. xarray and pandas labels are kept.

    Examples
    --------
    >>> from predcp import GLM
    >>> metres, centimetres = (Prior(GLM(x, "bernoulli"), on="sd") for x in ([1, -2], [100, -200]))
    >>> transfer([0.5, 3.0], metres, centimetres).round(6)
    array([0.005, 0.03 ])
    """
    if not any(isinstance(prior1, kind) and isinstance(prior2, kind) for kind in (Prior, LayerwisePrior)):
        raise TypeError(
            "prior1 and prior2 must be two predcp.Prior or two predcp.LayerwisePrior, not a "
            f"{type(prior1).__name__} and a {type(prior2).__name__}."
        )
    values = inputs.array(x1, "x1")
    if not isinstance(values, np.ndarray) or (values <= 0).any():
        raise ValueError("x1 must hold positive numbers. Pass draws of the scale.")
    with np.errstate(all="ignore"):
        x2 = (
            _by_layer(values, prior1, prior2)
            if isinstance(prior1, LayerwisePrior)
            else _one(values, prior1, prior2)
        )
    if isinstance(x1, xr.DataArray):
        return x1.copy(data=x2)
    if isinstance(x1, pd.Series | pd.DataFrame):
        return x1.astype(float) * 0 + x2
    return x2[()]


def _one(x1: np.ndarray, prior1: Any, prior2: Any) -> np.ndarray:
    log_kappa = np.minimum(prior1._density.log_kappa(x1.ravel()), np.log(prior1.kappa_max))
    if (beyond := log_kappa >= np.log(prior2.kappa_max)).any():
        raise ValueError(
            f"{beyond.sum()} of the {beyond.size} values of x1 have a κ, up to "
            f"{np.exp(log_kappa.max()):.6g}, that prior2 cannot reach: its ceiling is "
            f"{prior2.kappa_max:.6g}. Refit with kappa_prior=predcp.FromDraws(prior1.kappa(x1)), which "
            "is truncated there."
        )
    return prior2._density.from_log_kappa(log_kappa).reshape(x1.shape)


def _by_layer(x1: np.ndarray, prior1: Any, prior2: Any) -> np.ndarray:
    if (first := prior1._network.depth) != (second := prior2._network.depth):
        raise ValueError(f"prior1 has {first} layers and prior2 has {second}. Give them the same depth.")
    return prior2._from_log_kappa(prior1._network.log_kappa(prior1._by_layer(x1, "x1")), None)
