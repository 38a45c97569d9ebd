"""Compute the log-likelihood of each observation at each draw."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.logprob.basic import transformed_conditional_logp
from pymc.variational.minibatch_rv import MinibatchRandomVariable

from predcp._backend.graphs import INTERPRETED
from predcp._backend.ops import shape_of
from predcp._report.blanks import blank_on_failure
from predcp._report.draws import flat

_MOST_VALUES = 200_000_000


def log_likelihood(
    stored: xr.Dataset, posterior: xr.Dataset, model: pm.Model | None, warnings: list[str]
) -> np.ndarray:
    """Return the log-likelihood by chain, draw and observation, using whatever the fit has stored."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    observed = [] if model is None else model.observed_RVs
    in_batches = any(isinstance(y.owner.op, MinibatchRandomVariable) for y in observed)
    if model is not None and observed and model.potentials:
        names = ", ".join(repr(x.name) for x in model.potentials)
        warnings.append(f"LOO and the sensitivity to the likelihood take no Potential ({names}) as data.")
    if model is None or not observed:
        if not stored and model is not None:
            raise ValueError("the model has no observed variable, and a Potential has no rows to leave out")
        if not stored:
            raise ValueError("there is no log-likelihood. In Stan, generate it as log_lik")
    elif not stored or (not in_batches and _is_stale(stored, posterior, model, warnings)):
        rows = sum(math.prod(shape_of(model.rvs_to_values[y])) for y in observed if not in_batches)
        if in_batches or math.prod(shape) * rows > _MOST_VALUES:
            raise ValueError("the data are in minibatches or too many. Add a log_likelihood group to idata")
        joined = (np.concatenate([*map(np.ravel, terms)]) for terms in _computed(model, posterior))
        first = next(joined)
        return np.fromiter(chain([first], joined), (float, first.shape), math.prod(shape)).reshape(*shape, -1)
    return np.concatenate([flat(stored, str(name)).reshape(*shape, -1) for name in stored], axis=-1)


def _is_stale(stored: xr.Dataset, posterior: xr.Dataset, model: pm.Model, warnings: list[str]) -> bool:
    with blank_on_failure("The log_likelihood in idata could not be checked", warnings):
        computed = next(_computed(model, posterior, mode=INTERPRETED))
        for y, values in zip(model.observed_RVs, computed, strict=True):
            if y.name in stored and not np.isclose(flat(stored, y.name)[0].sum(), values.sum(), 1e-4):
                warnings.append(
                    f"LOO does not use the log_likelihood in idata, because the model gives another for "
                    f"{y.name!r}. To use one of your own, store it under another name."
                )
                return True
    return False


def _computed(model: pm.Model, posterior: xr.Dataset, **options: Any) -> Iterator[list[np.ndarray]]:
    """Compute each observed variable's terms at each draw. PyMC's own function fails beside an `LKJCorr`."""
    values = {x: x.type() for x in model.free_RVs}
    terms = transformed_conditional_logp(
        model.observed_RVs,
        rvs_to_values=model.rvs_to_values | values,
        rvs_to_transforms=dict.fromkeys(model.basic_RVs),
    )
    with model:
        function = pm.compile(
            list(values.values()), terms, on_unused_input="ignore", allow_input_downcast=True, **options
        )
    return map(function, *(flat(posterior, x.name) for x in values))
