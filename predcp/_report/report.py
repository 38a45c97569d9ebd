"""Assemble a report."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from predcp._backend.graphs import parents
from predcp._bambi import fit as _bambi
from predcp._bambi.origins import replaced_priors
from predcp._priors.layerwise.network import Network
from predcp._priors.prior import Prior
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.old_priors import remembered
from predcp._pymc.read import read
from predcp._pymc.reparameterized import readable
from predcp._pymc.roles import roles
from predcp._report import depth, matching, quantities, shares, stan
from predcp._report.advice import Advice
from predcp._report.blanks import blank_on_failure
from predcp._report.draws import Scale, conditional_density, element_name, flat, group, scales_of
from predcp._report.pointwise import log_likelihood
from predcp._report.result import DIAGNOSTICS, Report
from predcp._report.simulation import kappa_ratios, was_simulated
from predcp._report.stan_files import from_files, is_files
from predcp._statement import Statement


class Fit(NamedTuple):
    """This is what a report needs of a fit, whichever program made it."""

    scales: list[Scale]
    ratios: dict[str, tuple[float, float]]
    draws: dict[str, np.ndarray]
    """These are the quantities, by label. Each array is by chain and draw."""
    checked: set[str]
    """These labels are of our own scales, which have checks of their own."""
    log_prior: np.ndarray | None
    statement: Statement | None = None


def report(
    idata: Any,
    model: Any = None,
    *,
    var_names: str | Iterable[str] | None = None,
    priors: Mapping[str, Prior] | None = None,
    seed: Any = None,
) -> Report:
    """Show how far the priors mattered to a fit, whatever they are, and check each of ours.

    For a model from `auto_prior`, it also shows what the old priors would have given.

    Parameters
    ----------
    idata : an ArviZ `DataTree`, a CmdStanPy fit, or the path of CSV files from Stan or brms
        It is not changed. If it lacks the pointwise log-likelihood, that is computed from the model.
    model : a PyMC or Bambi model
        The one that was fitted, which is checked against the fit. If `pm.set_data` has changed it since, a
        copy with the fitted data is used. The default is the model in context. A Stan fit needs none.
    var_names : one name or several
        Further quantities, beside the coefficients and the scales: any variable of the posterior, or a
        deterministic of the model.
    priors : {name: Prior}
        For a Stan fit, the priors of the scales that are in no budget. There is no check by simulation.
    seed
        For the prior draws and the simulation.
    """
    from predcp._report import sensitivity, summary  # ArviZ is slow to import.

    names, idata, rng = quantities.checked_names(var_names), _as_idata(idata), np.random.default_rng(seed)
    posterior = shown = idata["posterior"].to_dataset()
    if priors is not None and model is not None:
        raise ValueError("Pass model or priors, not both: a model already holds its priors.")
    said, warnings = list[str](), list[str]()  # The first are about the fit, and the others about the report.
    stored, bambi = group(idata, "log_likelihood", posterior), model if _bambi.is_model(model) else None
    if bambi and not _bambi.is_tidied(posterior):
        stored = xr.Dataset()  # Bambi computes it as if it had un-centred the intercept.
    with np.errstate(all="ignore"):
        if priors is not None or (model is None and stan.is_stan(idata)):
            fit, advice = _of_stan(posterior, names, priors, rng, warnings), Advice(None)
            stored = posterior[["log_lik"]] if "log_lik" in posterior and not stored else stored
        else:
            model, posterior = _as_fitted(idata, model, said)
            # Only the sampler's log density depends on the coordinates.
            advice, model = Advice(model), readable(model)
            fit = _of_pymc(model, bambi, posterior, shown, names, rng, warnings)
        total, figures = (
            None,
            {"divergences": summary.divergences(stats := group(idata, "sample_stats", posterior))},
        )
        with blank_on_failure("There is no LOO, and no sensitivity to the likelihood", warnings):
            pointwise = log_likelihood(stored, posterior, model, warnings)
            total = pointwise.sum(axis=-1)
        if total is not None:
            with blank_on_failure("There is no LOO", warnings):
                loo, unreliable = summary.leave_one_out(pointwise)
                figures |= loo
                warnings += unreliable
        figures = dict.fromkeys(DIAGNOSTICS, np.nan) | figures
        table, by_share = _of_scales(fit, total, figures, advice, said, warnings)
        by_quantity = sensitivity.table(fit.draws, fit.log_prior, total, warnings)
        said += sensitivity.warnings_of(by_quantity, fit.checked, posterior.sizes["chain"])
        if model is not None:
            by_quantity = by_quantity.join(_under_old_priors(model, bambi, posterior, fit, rng, said))
    if figures["divergences"] > 0:
        said.append(f"The sampler diverged {figures['divergences']} time(s). {advice.on_divergences(stats)}")
    return Report(
        table, said + warnings, fit.scales, by_share, by_quantity, pd.Series(figures), fit.statement
    )


def _of_pymc(
    model: pm.Model,
    bambi: Any,
    sampled: xr.Dataset,
    shown: xr.Dataset,
    names: list[str],
    rng: np.random.Generator,
    warnings: list[str],
) -> Fit:
    """Bambi shows an intercept for the predictors as they were given, and samples it for centred ones."""
    named = quantities.named(names, shown, model, sampled)
    scales, ratios = _from_model(*shares.as_vectors(model, sampled), rng, warnings)
    usual, ours, log_prior, statement = dict[str, xr.DataArray](), set[str](), None, None
    with blank_on_failure("The sensitivity to the prior could not be computed", warnings):
        of_each = roles(model)
        with blank_on_failure("The prior could not be described", warnings):
            statement = Statement(model, of_each, bambi)
        usual, ours = quantities.of_model(model, of_each, shown, sampled)
        log_prior = shares.in_polar_form(quantities.top_log_prior(model, of_each, sampled), scales)
    return Fit(scales, ratios, *quantities.by_label(usual | named, ours), log_prior, statement)


def _of_stan(
    posterior: xr.Dataset,
    names: list[str],
    priors: Mapping[str, Prior] | None,
    rng: np.random.Generator,
    warnings: list[str],
) -> Fit:
    named = quantities.named(names, posterior, None, posterior)
    scales = [] if priors is None else _from_priors(priors, posterior, rng, warnings)
    scales += stan.budgets(posterior, rng, warnings, only_whole=priors is not None)
    usual, ours = stan.quantities(posterior)
    log_prior = (
        flat(posterior, "lprior").reshape(posterior.sizes["chain"], -1) if "lprior" in posterior else None
    )
    if log_prior is not None:
        log_prior = shares.in_polar_form(log_prior, scales)
    elif priors is not None:
        usual = {}
    if log_prior is None and usual | named:
        warnings.append(
            "There is no sensitivity to the priors, because the fit has no lprior. Sum them in that."
        )
    return Fit(scales, {}, *quantities.by_label(usual | named, {*ours, *(priors or ())}, first=1), log_prior)


def _of_scales(
    fit: Fit,
    log_likelihood: np.ndarray | None,
    figures: dict[str, float],
    advice: Advice,
    said: list[str],
    warnings: list[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of our own priors, and of the budgets' shares."""
    from predcp._report import summary

    rows = [
        summary.describe(x, log_likelihood, warnings)
        | _ratio(fit.ratios, x.name)
        | figures
        | summary.as_r2(x)
        for x in fit.scales
    ]
    table = pd.DataFrame(rows, index=pd.Index([x.name for x in fit.scales], name="variable"))
    budgets = [x for x in fit.scales if isinstance(x, shares.BudgetScale)]
    by_share = shares.table(
        {
            (budget.name, budget.labels[k]): row | _ratio(fit.ratios, element_name(budget.name, (k,)))
            for budget in budgets
            for k, row in enumerate(summary.describe_shares(budget, warnings))
        }
    )
    said += [text for x in budgets for text in summary.share_warnings(x, by_share.loc[x.name])]
    said += [text for x in fit.scales for text in summary.scale_warnings(x, table.loc[x.name], advice)]
    return table, by_share


def _under_old_priors(
    model: pm.Model, bambi: Any, sampled: xr.Dataset, fit: Fit, rng: np.random.Generator, said: list[str]
) -> pd.DataFrame:
    """Return no columns if `auto_prior` replaced no prior."""
    from predcp._report import reweighting

    with blank_on_failure("The old priors need a refit", said, reweighting.REFIT):
        if not (old := replaced_priors(bambi) if bambi else remembered(model)):
            return pd.DataFrame()
        # What was added has no meaning under the old priors.
        added = {name: sampled[name] for name, x in old.items() if x is None}
        left_out = quantities.by_label(added, ())[0]
        draws = {label: x for label, x in fit.draws.items() if label not in left_out}
        weights = reweighting.smoothed(reweighting.log_weights(model, old, sampled, rng))
        return reweighting.compared(weights, draws, said)
    return pd.DataFrame(columns=reweighting.COLUMNS, dtype=float)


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
    fit = from_files(fit) if is_files(fit) else fit
    if type(fit).__name__ == "CmdStanMCMC":
        import arviz as az

        fit = az.from_cmdstanpy(
            fit, log_likelihood="log_lik" if "log_lik" in fit.metadata.stan_vars else None
        )
    if not isinstance(fit, xr.DataTree) or "posterior" not in fit:
        raise TypeError(
            "idata must be a fit with a posterior group, as pm.sample returns, a CmdStanPy fit, or its files."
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
    if not model.free_RVs:
        raise ValueError("model has no free variable, so it has no prior to report on. Pass the one fitted.")
    return matching.as_fitted(idata, model, readings, warnings)
