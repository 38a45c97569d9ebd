"""Choose the quantities whose sensitivity is reported, and the priors that are scaled to find it."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from itertools import product
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from predcp._backend.graphs import substitute
from predcp._priors.scale_kinds import is_log, to_log_sd
from predcp._pymc.budget import budgets_in
from predcp._pymc.covariances import with_sds_apart
from predcp._pymc.lkj import sds_and_vine
from predcp._pymc.roles import Role, conditions, horseshoes, is_ours
from predcp._report.draws import flat
from predcp._report.log_priors import AtDraws, draws_of, log_prior, values_of
from predcp._report.shares import parted

MOST_ELEMENTS = 200
"""A larger variable has rows only if it is named."""


def checked_names(var_names: Any) -> list[str]:
    names = [var_names] if isinstance(var_names, str) else [] if var_names is None else var_names
    names = list(names) if isinstance(names, Iterable) else [names]
    if not all(isinstance(x, str) for x in names):
        raise TypeError(f"var_names must be a name or a list of names, not {var_names!r}.")
    return names


def named(
    names: Iterable[str], stored: xr.Dataset, model: pm.Model | None, sampled: xr.Dataset
) -> dict[str, xr.DataArray]:
    """Return the draws of each quantity. A deterministic that was not stored is computed from the model."""
    found: dict[str, xr.DataArray] = {}
    for name in names:
        if own := [str(x) for x in stored if x == name or str(x).startswith(f"{name}[")]:
            found |= {x: stored[x] for x in own}
        elif model is not None and model.named_vars.get(name) in model.deterministics:
            found[name] = _computed(model, name, sampled)
        else:
            near = get_close_matches(name, [*map(str, stored)], 3)
            raise ValueError(
                f"var_names: {name!r} is neither in idata's posterior nor a deterministic of the model. "
                + (f"Did you mean {' or '.join(map(repr, near))}? " if near else "")
                + f"To report on a quantity of your own, first set idata.posterior[{name!r}] to its draws."
            )
    for name, x in found.items():
        if not {"chain", "draw"} <= set(x.dims) or x.dtype.kind not in "biuf" or not np.isfinite(x).all():
            raise ValueError(
                f"var_names: {name!r} must have finite numbers at each chain and draw. Mend those."
            )
    return found


def of_model(
    model: pm.Model, roles: Mapping[str, Role], stored: xr.Dataset, sampled: xr.Dataset
) -> tuple[dict[str, xr.DataArray], set[str]]:
    """Return the draws of all but the hierarchical effects, and the names of those with our priors."""
    found, ours = dict[str, xr.DataArray](), set[str]()
    packed = [name for name, x in roles.items() if x.kind == "covariance"]
    sds, locals_ = with_sds_apart(model, packed)[1], {f"{x}_local": x for x in horseshoes(model)}
    for x in model.free_RVs:
        if (name := x.name) in locals_:
            found |= named([locals_[name]], stored, model, sampled)
        elif name in sds:
            values = sds_and_vine(flat(sampled, name))[0].reshape(*sampled[name].shape[:2], -1)
            found[name := sds[name]] = xr.DataArray(values, dims=["chain", "draw", "sd"])
        elif roles[name].kind not in ("effects", "missing"):
            found[name] = stored[name] if name in stored else sampled[name]
        ours |= {name} if is_ours(x) else set()
    draws = stored.sizes["chain"] * stored.sizes["draw"]
    return {name: x for name, x in found.items() if x.size <= MOST_ELEMENTS * draws}, ours


def top_log_prior(model: pm.Model, roles: Mapping[str, Role], sampled: xr.Dataset) -> np.ndarray:
    """Return the log density of the top-level priors, by chain and draw.

    The density of effects given their scale is part of the model's structure, and is not scaled (Kallioinen
    et al. 2024). A covariance counts as its sds and its partial correlations, and a budget as its sds.
    """
    lower = {name for name, x in roles.items() if x.kind in ("effects", "missing")}
    lower |= {f"{x}_local" for x in horseshoes(model)}
    for x in model.free_RVs:
        is_centred_on_others = roles[x.name].kind in ("intercept", "cutpoints") and hasattr(
            x.tag, "regression"
        )
        if conditions(x) and not is_ours(x) and not is_centred_on_others:
            lower.add(x.name)
    model, sampled = parted(model, sampled, [name for name in roles if name not in lower])
    values, draws = values_of(model), draws_of(model, sampled)
    total = log_prior(model, [name for name in draws if name not in lower], values)
    for output, x in (pair for free in budgets_in(model).values() for pair in free.items()):
        log_x = 0.0 if is_log(output.on) else pt.log(values[x.name])
        total += pt.sum(log_x - to_log_sd(values[x.name], output.on))
    return AtDraws(total, values, draws)(draws).reshape(sampled.sizes["chain"], -1)


def by_label(
    found: Mapping[str, xr.DataArray], marked: Collection[str], first: int = 0
) -> tuple[dict[str, np.ndarray], set[str]]:
    """Return each element's draws, and the labels of the marked variables. Positions count from `first`."""
    draws, of_marked = dict[str, np.ndarray](), set[str]()
    for name, x in found.items():
        x = x.transpose("chain", "draw", ...)
        axes: list[Any] = [x[dim].to_numpy().tolist() for dim in x.dims[2:]]
        for i, y in enumerate(axes):
            if y == [*range(len(y))] or len(set(y)) < len(y):
                axes[i] = range(first, first + len(y))
        labels = [f"{name}[{', '.join(map(str, at))}]" for at in product(*axes)]
        labels = [name] if len(labels) == 1 else labels
        draws.update(
            zip(labels, np.moveaxis(x.to_numpy().reshape(*x.shape[:2], -1), 2, 0) * 1.0, strict=True)
        )
        of_marked.update(labels if name in marked else ())
    return draws, of_marked


def _computed(model: pm.Model, name: str, sampled: xr.Dataset) -> xr.DataArray:
    values, draws = values_of(model), draws_of(model, sampled)
    graph = substitute(model[name], {x: values[x.name] for x in model.basic_RVs}.get)
    found = AtDraws(graph, values, draws)(draws)
    dims = model.named_vars_to_dims.get(name) or [None] * (found.ndim - 1)
    dims = [dim or f"axis {i}" for i, dim in enumerate(dims)]
    coords = {dim: list(labels) for dim in dims if (labels := model.coords.get(dim)) is not None}
    return xr.DataArray(
        found.reshape(sampled.sizes["chain"], -1, *found.shape[1:]), coords, ["chain", "draw", *dims]
    )
