"""Assemble a report."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.variational.minibatch_rv import MinibatchRandomVariable

from predcp._backend.graphs import known_shape, parents
from predcp._backend.ops import Refusal, shape_of
from predcp._bambi import fit as _bambi
from predcp._priors.layerwise.network import Network
from predcp._priors.prior import Prior
from predcp._pymc.distribution import PredCPRV
from predcp._report import depth
from predcp._report.draws import Scale, conditional_density, flat, scales_of
from predcp._report.simulation import kappa_ratios

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LOG_LIKELIHOODS = 200_000_000
_NO_LOO = dict.fromkeys(["elpd_loo", "elpd_loo_se", "p_loo", "pareto_k_max"], np.nan)


class Report:
    """`summary` has a row for each PredCP variable, and `warnings` is a list of sentences."""

    def __init__(self, table: pd.DataFrame, warnings: list[str], scales: list[Scale]) -> None:
        self.summary, self.warnings, self._scales = table, warnings, scales

    @property
    def layers(self) -> pd.DataFrame:
        """A row for each layer that `resnet` built, which says whether the data use it."""
        return depth.table(self._scales)

    @property
    def kappa(self) -> dict[str, np.ndarray]:
        """For each row of `summary`, the posterior draws of κ, by chain and draw."""
        return {scale.name: np.exp(scale.log_kappa) for scale in self._scales}

    def __repr__(self) -> str:
        table = self.summary.T.map(lambda x: f"{x:.4g}" if isinstance(x, float) else x)
        tables = [
            table.to_string(),
            *([] if self.layers.empty else [self.layers.to_string(float_format="%.3g")]),
        ]
        return "\n\n".join([*tables, "\n".join(self.warnings or ["No warnings."])])

    def plot(self) -> "Figure":
        """Draw each variable's prior and posterior, on κ and on its own scale, and return the figure.

        A network gets one row of panels for all its layers.
        """
        import matplotlib.pyplot as plt  # Matplotlib is slow to import.

        from predcp._report.figure import draw

        return draw(plt.figure(), self._scales)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one page that needs no other file and no network."""
        from predcp._report.page import page

        Path(path).write_text(page(self._repr_html_()), encoding="utf-8")

    def _repr_html_(self) -> str:
        from matplotlib.figure import Figure

        from predcp._report.figure import draw
        from predcp._report.page import fragment

        return fragment(self.summary, self.layers, self.warnings, draw(Figure(), self._scales))


def report(
    idata: Any, model: Any = None, *, priors: Mapping[str, Prior] | None = None, seed: Any = None
) -> Report:
    """Show what each PredCP prior did to a fit, and check that it is the prior that was meant.

    Parameters
    ----------
    idata : an ArviZ `DataTree`, or a CmdStanPy fit
        It is not changed. If it lacks the pointwise log-likelihood, that is computed from the model.
    model : a PyMC or Bambi model
        With the data that it was fitted to. The default is the model in context.
    priors : {name: Prior}
        In place of a model, for a Stan fit. With no model there is no check by simulation.
    seed
        For the prior draws and the simulation.
    """
    from predcp._report import summary  # ArviZ is slow to import.

    idata, rng = _as_idata(idata), np.random.default_rng(seed)
    posterior = idata["posterior"].to_dataset()
    if priors is not None and model is not None:
        raise ValueError("Pass model or priors, not both: a model already holds its priors.")
    if priors is None:
        model, posterior = _as_model(model, posterior)
    with np.errstate(all="ignore"):
        found = _from_model(model, posterior, rng) if priors is None else _from_priors(priors, posterior, rng)
        scales, ratios, warnings = found
        pointwise = _log_likelihood(idata, posterior, model, warnings)
        loo, loo_warnings = (_NO_LOO, []) if pointwise is None else summary.leave_one_out(pointwise)
        total = None if pointwise is None else pointwise.sum(axis=-1)
        rows = [summary.describe(scale, total) for scale in scales]

    table = pd.DataFrame(rows, index=pd.Index([scale.name for scale in scales], name="variable"))
    table[["kappa_ratio", "kappa_ratio_se"]] = ratios
    table = table.assign(divergences=(divergences := summary.divergences(idata)), **loo)
    said = [
        text
        for name, row in table.iterrows()
        for text in summary.scale_warnings(name, row, posterior.sizes["chain"])
    ]
    if divergences > 0:
        said.append(
            f"The sampler diverged {divergences} time(s). Raise target_accept, or non-centre the effects."
        )
    return Report(table, said + warnings + loo_warnings, scales)


type _Found = tuple[list[Scale], list[tuple[float, float]], list[str]]


def _from_model(model: pm.Model, posterior: xr.Dataset, rng: np.random.Generator) -> _Found:
    variables = [x for x in model.free_RVs if isinstance(x.owner.op, PredCPRV)]
    if not variables:
        raise ValueError("model has no PredCP variable. Pass the model that replace_prior returned.")
    for x in model.free_RVs:
        if flat(posterior, x.name).shape[1:] != known_shape(x):
            raise ValueError(f"{x.name!r} has another shape in idata than in model. Restore the fitted data.")
    scales: list[Scale] = []
    ratios, warnings = [], []
    for variable in variables:
        density = conditional_density(variable, posterior)
        names = [x.name for x in parents(variable.owner.inputs[2:])]
        if isinstance(variable.owner.op.template, Network):
            # `resnet` builds the network and its reference together, so there is no slip to simulate.
            scales += (layers := depth.layers_of(variable.name, posterior, density, names, rng))
            ratios += [(np.nan, np.nan)] * len(layers)
            continue
        scales += (elements := list(scales_of(variable.name, posterior, density, names, rng)))
        try:
            ratios += kappa_ratios(model, variable, posterior, density, rng)
        except Refusal as reason:
            ratios += [(np.nan, np.nan)] * len(elements)
            warnings.append(
                f"The κ of {variable.name} could not be simulated, because {reason}. "
                "Check its reference by hand."
            )
    return scales, ratios, warnings


def _from_priors(priors: Mapping[str, Prior], posterior: xr.Dataset, rng: np.random.Generator) -> _Found:
    if (
        not isinstance(priors, Mapping)
        or not priors
        or not all(isinstance(p, Prior) for p in priors.values())
    ):
        raise TypeError("priors must map each variable's name to a predcp.Prior, such as {'sd': prior}.")
    scales: list[Scale] = []
    for name, prior in priors.items():
        scales += scales_of(name, posterior, lambda _, density=prior._density: density, [], rng)  # type: ignore[misc]
    return scales, [(np.nan, np.nan)] * len(scales), []


def _as_idata(fit: Any) -> xr.DataTree:
    if type(fit).__name__ == "CmdStanMCMC":
        import arviz as az

        fit = az.from_cmdstanpy(
            fit, log_likelihood="log_lik" if "log_lik" in fit.metadata.stan_vars else None
        )
    if not isinstance(fit, xr.DataTree) or "posterior" not in fit:
        raise TypeError(
            "idata must be a fit with a posterior group, as pm.sample returns, or a CmdStanPy fit."
        )
    return fit


def _as_model(model: Any, posterior: xr.Dataset) -> tuple[pm.Model, xr.Dataset]:
    if _bambi.is_model(model):
        return _bambi.as_sampled(model, posterior)
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not isinstance(model, pm.Model):
        raise TypeError("model must be the PyMC or Bambi model that was fitted. For a Stan fit, pass priors.")
    return model, posterior


def _log_likelihood(
    idata: xr.DataTree, posterior: xr.Dataset, model: pm.Model | None, warnings: list[str]
) -> np.ndarray | None:
    """By chain, draw and observation, over all the observed variables."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    if "log_likelihood" in idata:
        groups = idata["log_likelihood"].to_dataset()
    elif model is None or not model.observed_RVs:
        warnings.append("There is no log-likelihood, so no LOO. In Stan, generate it as log_lik.")
        return None
    elif _is_too_costly(model, np.prod(shape)):
        warnings.append(
            "LOO was skipped, as the data are in minibatches or too many. "
            "Add a log_likelihood group to idata to get it."
        )
        return None
    else:
        fit = xr.DataTree.from_dict({"posterior": posterior})
        groups = pm.compute_log_likelihood(fit, model=model, extend_inferencedata=False, progressbar=False)
    return np.concatenate([flat(groups, str(name)).reshape(*shape, -1) for name in groups], axis=-1)


def _is_too_costly(model: pm.Model, draws: int) -> bool:
    observed = [model.rvs_to_values[y] for y in model.observed_RVs]
    in_batches = any(isinstance(y.owner.op, MinibatchRandomVariable) for y in model.observed_RVs)
    return in_batches or draws * sum(math.prod(shape_of(y)) for y in observed) > _MOST_LOG_LIKELIHOODS
