"""Check a model against what a fit recorded of the model that made it."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from predcp._backend.graphs import initial_values_aside, interpreted, known_shape, substitute
from predcp._pymc.budget import budgets_in
from predcp._pymc.reparameterized import is_reparameterized
from predcp._report.blanks import blank_on_failure
from predcp._report.draws import flat, group

_DRAWS = 16
_KEEP_CONSTANTS = ("pymc", "nutpie", "numpyro", "blackjax")
_OTHER_STEPS = {"scaling", "nstep_out"}
"""Metropolis and slice steps record these. Like Gibbs steps, they move the draw after NUTS records it."""
_SLIGHT = 0.1
"""Rebuilding a `BlackBox` from another seed moves the log density by about so many nats."""


class Mismatch(NamedTuple):
    reason: str
    certain: bool = True


def sampled_log_density(idata: xr.DataTree, posterior: xr.Dataset) -> np.ndarray | None:
    """Return the sampler's log density at each draw, but not Stan's, which is in coordinates of its own."""
    stats = group(idata, "sample_stats", posterior)
    if "stan" not in stats.attrs.get("inference_library", "") and _OTHER_STEPS.isdisjoint(stats):
        for name in {"lp", "logp"} & set(stats):
            if stats[name].ndim == 2 and np.isfinite(stats[name]).all():
                return flat(stats, name)
    return None


def as_fitted(
    idata: xr.DataTree, model: pm.Model, readings: list[xr.Dataset], warnings: list[str]
) -> tuple[pm.Model, xr.Dataset]:
    """Return the model, or a copy with the fitted data, and the reading of the draws that it made."""
    # Prediction can overwrite the data in a fit too, so the model as it stands gets its turn.
    found, recorded = [], None if model.discrete_value_vars else sampled_log_density(idata, readings[0])
    if any(name.endswith("_vine") and name not in model.named_vars for name in map(str, readings[0])):
        recorded = None  # A stored fit sampled a covariance's parts, so its density is in other coordinates.
    may_be_overwritten = recorded is None and "posterior_predictive" in idata
    for candidate in dict.fromkeys([_with_fitted_data(idata, model), model]):
        for posterior in readings:
            mismatch = _mismatch(idata, candidate, posterior, recorded, warnings)
            if not mismatch and candidate is not model and may_be_overwritten:
                reason = "its data differ from those in idata, which were used but may be a prediction's"
                mismatch = Mismatch(reason, certain=False)
            if not mismatch:
                return candidate, posterior
            found.append((mismatch, candidate, posterior))
    mismatch, model, posterior = min(found, key=lambda entry: entry[0].certain)
    advice = "Pass the model as it was fitted, with the same data and priors; for Bambi, the Bambi model."
    if mismatch.certain:
        raise ValueError(f"idata is not a fit of this model: {mismatch.reason}. {advice}")
    warnings.append(f"This may not be the model that was fitted: {mismatch.reason}. {advice}")
    return model, posterior


def _changed_data(idata: xr.DataTree, model: pm.Model) -> dict[str, xr.DataArray]:
    """Return the fit's values of the observed variables and data containers that differ in the model."""
    stored = {**group(idata, "constant_data"), **group(idata, "observed_data")}
    present = find_constants(model) | find_observations(model)
    return {name: stored[name] for name, x in present.items() if name in stored and _differ(stored[name], x)}


def _with_fitted_data(idata: xr.DataTree, model: pm.Model) -> pm.Model:
    if not (changed := _changed_data(idata, model)):
        return model
    try:
        with initial_values_aside(model):
            copy = model.copy()
        for name, values in changed.items():
            coords = {dim: list(index) for dim, index in values.indexes.items()}
            (data,) = set(ancestors([copy.rvs_to_values.get(copy[name], copy[name])])) & set(copy.data_vars)
            copy.set_data(data.name, values.to_numpy().reshape(values.shape if data.ndim else ()), coords)
    except Exception:  # The data are not in one container, or cannot be set. `_mismatch` names them.
        return model
    return copy


def _mismatch(
    idata: xr.DataTree,
    model: pm.Model,
    posterior: xr.Dataset,
    recorded: np.ndarray | None,
    warnings: list[str],
) -> Mismatch | None:
    changed = ", ".join(map(repr, _changed_data(idata, model)))
    other_data = Mismatch(f"it was fitted to other values of {changed}") if changed else None
    for x in model.free_RVs:
        if flat(posterior, x.name).shape[1:] != known_shape(x):
            return other_data or Mismatch(f"{x.name!r} has another shape in idata than in model")
    at = np.linspace(0, posterior.sizes["chain"] * posterior.sizes["draw"] - 1, _DRAWS).astype(int)
    with blank_on_failure("The model could not be checked against the fit", warnings):
        if recorded is None:
            return other_data or _in_deterministics(model, posterior, at)
        mismatch = _in_log_density(model, posterior, at, recorded[at])
        return mismatch and (other_data or mismatch)
    return other_data


def _in_log_density(
    model: pm.Model, posterior: xr.Dataset, at: np.ndarray, recorded: np.ndarray
) -> Mismatch | None:
    values = {model.rvs_to_values[x]: _as_sampled(model, x) for x in model.free_RVs}
    draws = [flat(posterior, x.name)[at] for x in model.free_RVs]

    # Allow for what rounding, in the sampler or in storage, can do to the density and to the draws.
    floats = [x.dtype for x in (recorded, *draws, *posterior.values()) if x.dtype.kind == "f"]
    rounding = max(np.finfo(dtype).eps for dtype in (*floats, pytensor.config.floatX))
    nudged = [x * (1 + rounding) if x.dtype.kind == "f" else x for x in draws]
    keeps_constants, slight = posterior.attrs.get("inference_library") in _KEEP_CONSTANTS, False
    # Another release may have scaled our coordinates otherwise, which adds a constant.
    keeps_constants &= not (budgets_in(model) or is_reparameterized(model))
    for jacobian in (True, False):
        function = interpreted(model.free_RVs, [substitute(model.logp(jacobian=jacobian), values.get)])
        exact, moved = (np.array([*map(function, *points)]) for points in (draws, nudged))
        tolerance = 1e-5 + 20 * np.median(np.nan_to_num(abs(moved - exact) + rounding * abs(exact), posinf=0))
        gaps = exact + np.outer(recorded, [-1, 1])  # NumPyro's has the other sign.
        constant = 0 if keeps_constants else np.median(gaps, axis=0)
        # Not every draw has to agree: `HamiltonianMC` records the density of a proposal that it rejects.
        if (np.sum(abs(gaps - constant) <= tolerance, axis=0) > _DRAWS / 4).any():
            return None
        slight |= bool((np.median(abs(gaps), axis=0) < _SLIGHT).any())
    reason = "the sampler recorded another log density at these draws, so the data or a prior differ"
    return Mismatch(reason, certain=not slight)


def _as_sampled(model: pm.Model, x: TensorVariable) -> TensorVariable:
    transform = model.rvs_to_transforms[x]
    sampled = x if transform is None else transform.forward(x, *x.owner.inputs)
    return substitute(sampled, {y: model.rvs_to_values[y] for y in model.observed_RVs}.get)


def _in_deterministics(model: pm.Model, posterior: xr.Dataset, at: np.ndarray) -> Mismatch | None:
    stored = [x for x in model.deterministics if x.name in posterior and not _is_redrawn(model, x)]
    function = interpreted(model.free_RVs, stored)
    points = zip(*(flat(posterior, x.name)[at] for x in model.free_RVs), strict=True)
    for x, values in zip(stored, zip(*(function(*point) for point in points), strict=True), strict=True):
        if _differ(flat(posterior, x.name)[at], np.array(values), 1e-4):
            overwritten = "__obs__" in posterior[x.name].dims  # Bambi's `predict` writes over these.
            reason = f"the stored {x.name!r} is not what the model gives"
            return Mismatch(reason + overwritten * " (did predict overwrite it?)", certain=not overwritten)
    return None


def _is_redrawn(model: pm.Model, x: TensorVariable) -> bool:
    """Say whether x reads a minibatch, or anything else that is random given the draws."""
    return any(isinstance(y.type, RandomType) for y in ancestors([x], blockers=model.free_RVs))


def _differ(stored: xr.DataArray | np.ndarray, present: np.ndarray, tolerance: float = 1e-6) -> bool:
    """Say whether two arrays differ beyond a tolerance that is relative to the largest value."""
    a, b = (np.squeeze(np.asarray(x, dtype=float)) for x in (stored, present))
    reach = tolerance * abs(a[np.isfinite(a)]).max(initial=0)
    return a.shape != b.shape or not np.allclose(a, b, rtol=0, atol=reach, equal_nan=True)
