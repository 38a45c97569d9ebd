"""Read a Bambi fit as the PyMC model and draws behind it."""

import sys
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr


def is_model(model: Any) -> bool:
    return "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model)


def is_tidied(posterior: xr.Dataset) -> bool:
    """Say whether Bambi signed the draws, as it does on un-centring their intercepts, but not for VI."""
    return posterior.attrs.get("modeling_interface") == "bambi"


def as_sampled(model: Any, posterior: xr.Dataset, can_check: bool) -> tuple[pm.Model, list[xr.Dataset]]:
    """Return the PyMC model, and what its draws may have been before Bambi tidied them.

    If the caller can check them against the sampler's log density, it gets both readings to choose from.
    """
    if not model.built:
        raise ValueError(
            "model has changed since it was fitted, or was never fitted. Call model.fit() first."
        )
    inner, draws, centred = model.backend.model, posterior.copy(), dict[str, xr.DataArray]()
    for name, dims in inner.named_vars_to_dims.items():
        if name in draws:
            draws[name] = draws[name].transpose("chain", "draw", *dims, ..., missing_dims="ignore")
    for built in model.backend.distributional_components.values():
        component = built.component
        if built.design_matrix_without_intercept is not None:
            centred |= _centred_intercept(component, draws)
        for term in component.group_specific_terms.values():
            name = term.alias or term.name
            sd = f"{name}_{term.hyperprior_alias.get('sigma', 'sigma')}"
            if f"{name}_offset" in inner and f"{name}_offset" not in draws and {name, sd} <= set(draws):
                draws[f"{name}_offset"] = draws[name] / draws[sd]

    readings = [draws.assign(centred), draws][:: 1 if is_tidied(posterior) else -1]
    if centred and not (can_check or is_tidied(posterior) or "inference_library" in posterior.attrs):
        raise ValueError(
            "idata has lost the attributes that say whether Bambi un-centred its intercept. Pass the fit "
            "as Bambi returned it, or copy that fit's posterior.attrs."
        )
    return inner, readings if can_check and centred else readings[:1]


def _centred_intercept(component: Any, draws: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return the centred intercept's draws by name, or nothing if a term's are missing or misshapen."""
    if (name := component.intercept_term.alias or component.intercept_term.name) not in draws:
        return {}
    intercept = draws[name]
    for term in component.common_terms.values():
        if (slopes := draws.get(term.alias or term.name)) is None:
            return {}
        means = np.ravel(term.data.mean(axis=0))
        by_column = slopes.transpose(*intercept.dims, ..., missing_dims="ignore").to_numpy()
        if by_column.size != intercept.size * len(means):
            return {}
        intercept = intercept + by_column.reshape(*intercept.shape, -1) @ means
    return {name: intercept}
