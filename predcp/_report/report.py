"""Assemble a report."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from predcp._backend.graphs import parents
from predcp._bambi import fit as _bambi
from predcp._display.text import as_text, printable
from predcp._priors.layerwise.network import Network
from predcp._priors.prior import Prior
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.covariances import prior_of
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.read import read
from predcp._pymc.reparameterized import readable
from predcp._report import depth, matching, shares
from predcp._report.advice import Advice
from predcp._report.blanks import blank_on_failure
from predcp._report.draws import Scale, conditional_density, element_name, group, scales_of
from predcp._report.pointwise import log_likelihood
from predcp._report.simulation import kappa_ratios, was_simulated
from predcp._storage import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NO_LOO = dict.fromkeys(["elpd_loo", "elpd_loo_se", "p_loo", "pareto_k_max"], np.nan)


class Report(Stored):
    """A report has a `summary`, with a row for each PredCP variable and budget, and a list of `warnings`."""

    _shares: pd.DataFrame | None = None  # As in a report that was stored before there were budgets.

    def __init__(
        self,
        table: pd.DataFrame,
        warnings: list[str],
        scales: list[Scale],
        by_share: pd.DataFrame | None = None,
    ) -> None:
        self.summary, self.warnings, self._scales, self._shares = table, warnings, scales, by_share

    @property
    def shares(self) -> pd.DataFrame:
        """This has a row for each budget's components, with the prior and posterior of share and sd."""
        return shares.table({}) if self._shares is None else self._shares

    @property
    def layers(self) -> pd.DataFrame:
        """This has a row for each layer that `resnet` built, which says whether the data use it."""
        return depth.table(self._scales)

    @property
    def kappa(self) -> dict[str, np.ndarray]:
        """This has the posterior draws of κ, by chain and draw, for each row of `summary`."""
        return {scale.name: np.exp(scale.log_kappa) for scale in self._scales}

    def __repr__(self) -> str:
        table = self.summary.T.map(lambda x: f"{x:.4g}" if isinstance(x, float) else x)
        others = self.layers, self.shares.filter(regex="^(prior_share_median|share_|sd_median|kappa_ratio$)")
        tables = [
            printable(table).to_string(),
            *(printable(x).to_string(float_format="%.3g", max_rows=60) for x in others if len(x)),
        ]
        return "\n\n".join([*tables, "\n".join(map(as_text, self.warnings or ["No warnings."]))])

    def plot(self) -> "Figure":
        """Draw each variable's prior and posterior, on κ and on its own scale, and return the figure.

        A network gets one row of panels for all its layers. A budget gets one for its total, and one for
        its components.
        """
        import matplotlib.pyplot as plt  # Matplotlib is slow to import.

        from predcp._report.figure import draw

        return draw(plt.figure(), self._scales)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one page that needs no other file and no network."""
        from predcp._display.html import page

        Path(path).write_text(page("PredCP report", self._repr_html_()), encoding="utf-8")

    def _repr_html_(self) -> str:
        from matplotlib.figure import Figure

        from predcp._report.figure import draw
        from predcp._report.page import fragment

        return fragment(self.summary, self.layers, self.shares, self.warnings, draw(Figure(), self._scales))


def report(
    idata: Any, model: Any = None, *, priors: Mapping[str, Prior] | None = None, seed: Any = None
) -> Report:
    """Show what each PredCP prior or budget did to a fit, and check that it is the prior that was meant.

    Parameters
    ----------
    idata : an ArviZ `DataTree`, or a CmdStanPy fit
        It is not changed. If it lacks the pointwise log-likelihood, that is computed from the model.
    model : a PyMC or Bambi model
        The one that was fitted, which is checked against the fit. If `pm.set_data` has changed it since, a
        copy with the fitted data is used. The default is the model in context.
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
    said, warnings = list[str](), list[str]()  # The first are about the fit, and the others about the report.
    stored = group(idata, "log_likelihood", posterior)
    if _bambi.is_model(model) and not _bambi.is_tidied(posterior):
        stored = xr.Dataset()  # Bambi computes it as if it had un-centred the intercept.
    with np.errstate(all="ignore"):
        if priors is None:
            model, posterior = _as_fitted(idata, model, said)
            advice = Advice(model)
            model = readable(model)  # Only the sampler's log density depends on its coordinates.
            scales, ratios = _from_model(*shares.as_vectors(model, posterior), rng, warnings)
        else:
            scales, ratios, advice = _from_priors(priors, posterior, rng, warnings), {}, Advice(None)
        total, loo = None, _NO_LOO
        with blank_on_failure("There is no LOO, and no sensitivity to the likelihood", warnings):
            pointwise = log_likelihood(stored, posterior, model, warnings)
            total = pointwise.sum(axis=-1)
        if total is not None:
            with blank_on_failure("There is no LOO", warnings):
                loo, unreliable = summary.leave_one_out(pointwise)
                warnings += unreliable
        rows = [summary.describe(scale, total, warnings) for scale in scales]
        budgets = [scale for scale in scales if isinstance(scale, shares.BudgetScale)]
        by_share = shares.table(
            {
                (budget.name, budget.labels[k]): row | _ratio(ratios, element_name(budget.name, (k,)))
                for budget in budgets
                for k, row in enumerate(summary.describe_shares(budget, warnings))
            }
        )
        said += [text for x in budgets for text in summary.share_warnings(x, by_share.loc[x.name])]
        rows = [row | _ratio(ratios, scale.name) for row, scale in zip(rows, scales, strict=True)]
        as_r2 = [summary.as_r2(scale) for scale in scales]

    table = pd.DataFrame(rows, index=pd.Index([scale.name for scale in scales], name="variable"))
    divergences = summary.divergences(stats := group(idata, "sample_stats", posterior))
    table = table.assign(divergences=divergences, **loo).join(pd.DataFrame(as_r2, table.index))
    said += [
        text for scale in scales for text in summary.scale_warnings(scale, table.loc[scale.name], advice)
    ]
    if divergences > 0:
        said.append(f"The sampler diverged {divergences} time(s). {advice.on_divergences(stats)}")
    return Report(table, said + warnings, scales, by_share)


def _ratio(ratios: dict[str, tuple[float, float]], name: str) -> dict[str, float]:
    return dict(zip(["kappa_ratio", "kappa_ratio_se"], ratios.get(name, (np.nan, np.nan)), strict=True))


def _from_model(
    model: pm.Model, posterior: xr.Dataset, rng: np.random.Generator, warnings: list[str]
) -> tuple[list[Scale], dict[str, tuple[float, float]]]:
    scales: list[Scale] = []
    ratios: dict[str, tuple[float, float]] = {}
    variables = [x for x in model.free_RVs if isinstance(x.owner.op, PredCPRV | BudgetRV)]
    describe = cache(lambda: read(model, [x.name for x in variables], jointly=False))
    for variable in variables:
        name, density = variable.name, conditional_density(variable, posterior)
        given = [x.name for x in parents(variable.owner.inputs[2:])]
        if isinstance(variable.owner.op.template, Network):
            # `resnet` builds the network and its reference together, so there is no slip to simulate.
            scales += depth.layers_of(name, posterior, density, given, rng, warnings)
            continue
        if isinstance(variable.owner.op, BudgetRV):
            scales.append(shares.total_of(name, posterior, density, given, rng, warnings))
        else:
            scales += scales_of(name, posterior, density, given, rng, warnings)
        if was_simulated(describe(), variable):
            warnings.append(
                f"The κ of {name} is not checked by simulation, because it is itself simulated, at a fit of "
                "the model without its effects. predcp_summary has its standard error."
            )
            continue
        advice = "If you wrote its reference, check that against the model."
        with blank_on_failure(f"The κ of {name} could not be simulated", warnings, advice):
            ratios |= kappa_ratios(model, describe(), variable, posterior, density, rng)
    return scales, ratios


def _from_priors(
    priors: Mapping[str, Prior], posterior: xr.Dataset, rng: np.random.Generator, warnings: list[str]
) -> list[Scale]:
    if (
        not isinstance(priors, Mapping)
        or not priors
        or not all(isinstance(p, Prior) for p in priors.values())
    ):
        raise TypeError("priors must map each variable's name to a predcp.Prior, such as {'sd': prior}.")
    scales: list[Scale] = []
    for name, prior in priors.items():
        scales += scales_of(name, posterior, lambda _, density=prior._density: density, [], rng, warnings)  # type: ignore[misc]
    return scales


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


def _as_fitted(idata: xr.DataTree, model: Any, warnings: list[str]) -> tuple[pm.Model, xr.Dataset]:
    readings = [posterior := idata["posterior"].to_dataset()]
    if _bambi.is_model(model):
        can_check = matching.sampled_log_density(idata, posterior) is not None
        model, readings = _bambi.as_sampled(model, posterior, can_check)
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not isinstance(model, pm.Model):
        raise TypeError("model must be the PyMC or Bambi model that was fitted. For a Stan fit, pass priors.")
    if not any(isinstance(prior_of(x).owner.op, PredCPRV | BudgetRV) for x in model.free_RVs):
        raise ValueError(
            "model has no PredCP variable and no budget, which are what a report is about. Pass the model "
            "that auto_prior or replace_prior returned. For beliefs and other priors, there is predcp.audit."
        )
    return matching.as_fitted(idata, model, readings, warnings)
