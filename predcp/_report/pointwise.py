"""The log-likelihood of each observation at each draw."""

import math
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.variational.minibatch_rv import MinibatchRandomVariable

from predcp._backend.graphs import INTERPRETED, initial_values_aside
from predcp._backend.ops import shape_of
from predcp._report.blanks import blank_on_failure
from predcp._report.draws import flat

_MOST_VALUES = 200_000_000


def log_likelihood(
    stored: xr.Dataset, posterior: xr.Dataset, model: pm.Model | None, warnings: list[str]
) -> np.ndarray:
    """By chain, draw and observation, over all the observed variables. What is stored is used."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    observed = [] if model is None else model.observed_RVs
    in_batches = any(isinstance(y.owner.op, MinibatchRandomVariable) for y in observed)
    if model is None or not observed:
        if not stored:
            raise ValueError("there is no log-likelihood. In Stan, generate it as log_lik")
    elif not stored:
        rows = sum(math.prod(shape_of(model.rvs_to_values[y])) for y in observed if not in_batches)
        if in_batches or math.prod(shape) * rows > _MOST_VALUES:
            raise ValueError("the data are in minibatches or too many. Add a log_likelihood group to idata")
        stored = _compute(model, posterior)
    elif not in_batches:
        with blank_on_failure("LOO uses the log_likelihood in idata, which may be wrong", warnings):
            first = {"chain": [0], "draw": [0]}
            for name, values in _compute(model, posterior.isel(first), mode=INTERPRETED).items():
                if name in stored and not np.isclose(stored[name].isel(first).sum(), values.sum(), 1e-4):
                    raise ValueError(f"the model gives another for {name!r}. Delete it to use the model's")
    return np.concatenate([flat(stored, str(name)).reshape(*shape, -1) for name in stored], axis=-1)


def _compute(model: pm.Model, posterior: xr.Dataset, **options: Any) -> xr.Dataset:
    fit = xr.DataTree.from_dict({"posterior": posterior})
    with initial_values_aside(model):
        return pm.compute_log_likelihood(
            fit, model=model, extend_inferencedata=False, progressbar=False, compile_kwargs=options
        )
