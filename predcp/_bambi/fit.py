"""Read a Bambi fit as the PyMC model and draws behind it."""

import sys
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr


def is_model(model: Any) -> bool:
    return "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model)


def as_sampled(model: Any, posterior: xr.Dataset) -> tuple[pm.Model, xr.Dataset]:
    """Return the PyMC model, and the draws as it made them, before Bambi tidied them."""
    if not model.built:
        raise ValueError(
            "model has changed since it was fitted, or was never fitted. Call model.fit() first."
        )
    inner, posterior = model.backend.model, posterior.copy()
    for built in model.backend.distributional_components.values():
        X, component = built.design_matrix_without_intercept, built.component
        if X is not None:
            slopes = [
                posterior[term.alias or term.name].to_numpy() for term in component.common_terms.values()
            ]
            name = component.intercept_term.alias or component.intercept_term.name
            posterior[name] = posterior[name] + np.dstack(slopes) @ X.mean(axis=0)
        for term in component.group_specific_terms.values():
            name = term.alias or term.name
            if f"{name}_offset" in inner and f"{name}_offset" not in posterior:
                sd = posterior[f"{name}_{term.hyperprior_alias.get('sigma', 'sigma')}"]
                posterior[f"{name}_offset"] = posterior[name] / sd
    for name, dims in inner.named_vars_to_dims.items():
        if name in posterior:
            posterior[name] = posterior[name].transpose("chain", "draw", *dims)
    return inner, posterior
