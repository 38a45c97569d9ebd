"""The figures of a report, and the warnings that follow from them."""

import warnings
from collections.abc import Iterator
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

from predcp._report.draws import Scale, quantiles

_NEAR_CEILING = 0.9
_SENSITIVE = 0.05
"""The threshold of Kallioinen et al. (2024), which ArviZ uses."""
_TAIL = 0.025
_MISMATCH = 1.5


def describe(scale: Scale, log_likelihood: np.ndarray | None) -> dict[str, Any]:
    """`log_likelihood` is the total, by chain and draw."""
    row: dict[str, Any] = {"on": scale.on, "kappa_prior": scale.kappa_prior, "given": ", ".join(scale.given)}
    for label, draws in [
        ("prior_kappa", np.exp(scale.prior_log_kappa)),
        ("kappa", np.exp(scale.log_kappa)),
        ("prior_scale", scale.prior_value),
        ("scale", scale.value),
    ]:
        row |= quantiles(label, draws)
    return row | {
        "prior_below": scale.prior_cdf.mean(),
        "ceiling": np.median(np.exp(scale.log_ceiling)),
        "truncated": np.abs(np.expm1(scale.log_mass)).mean(),
        "near_ceiling": np.mean(scale.log_kappa > scale.log_ceiling + np.log(_NEAR_CEILING)),
        "prior_sensitivity": _sensitivity(scale.log_kappa, scale.log_prior),
        "likelihood_sensitivity": _sensitivity(scale.log_kappa, log_likelihood),
        "r_hat": float(az.rhat(scale.value)) if len(scale.value) > 1 else np.nan,
        "ess_bulk": float(az.ess(scale.value, method="bulk")),
        "ess_tail": float(az.ess(scale.value, method="tail", prob=(0.05, 0.95))),
    }


def _sensitivity(log_kappa: np.ndarray, log_density: np.ndarray | None) -> float:
    """How far the posterior of log κ moves when this one density is raised to a power."""
    if log_density is None:
        return np.nan
    groups = {"posterior": {"log_kappa": log_kappa}, "log_prior": {"scaled": log_density}}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's own use of xarray.
        return float(az.psense(az.from_dict(groups), group="prior")["log_kappa"])


def scale_warnings(name: str, row: pd.Series, chains: int) -> Iterator[str]:
    ratio, error = row["kappa_ratio"], row["kappa_ratio_se"]
    if ratio > _MISMATCH + 3 * error or ratio < 1 / _MISMATCH - 3 * error or ratio > 100:
        yield (
            f"The model's κ for {name} is {ratio:.3g} times the κ that its prior assumes. "
            f"Check that the model uses it as its {row['on']} (is a square root missing?), and that the "
            "reference has the model's design, family and offset."
        )
    if row["prior_sensitivity"] > _SENSITIVE and not _TAIL < row["prior_below"] < 1 - _TAIL:
        direction = "larger" if row["prior_below"] > 0.5 else "smaller"
        yield (
            f"The prior of {name} conflicts with the data, which want a {direction} κ than it expects. "
            f"Check what the prior claims, or refit with a kappa_prior that allows {direction} values."
        )
    elif row["prior_sensitivity"] > _SENSITIVE > row["likelihood_sensitivity"]:
        yield (
            f"The data say little about {name}, so its posterior follows its prior. Make sure that you "
            "believe the kappa_prior, and compare a fit with another."
        )
    if row["near_ceiling"] > 0.5:
        yield (
            f"The posterior of {name} presses against the ceiling on κ, so the classes may be separable and "
            "the data put no upper bound on the scale. Use a slab, or a kappa_prior with a lighter tail."
        )
    if row["r_hat"] > 1.01:
        yield f"The chains disagree about {name} (R-hat {row['r_hat']:.3f}). Run them for longer."
    if (ess := min(row["ess_bulk"], row["ess_tail"])) < 100 * chains:
        yield f"{name} has an effective sample size of only {ess:.0f}. Take more draws."


def divergences(idata: xr.DataTree) -> float:
    if "sample_stats" in idata and "diverging" in idata["sample_stats"]:
        return int(idata["sample_stats"]["diverging"].sum())
    return np.nan


def leave_one_out(pointwise: np.ndarray) -> tuple[dict[str, float], list[str]]:
    """PSIS-LOO from the log-likelihood by chain, draw and observation."""
    groups = {"posterior": {"total": pointwise.sum(axis=-1)}, "log_likelihood": {"y": pointwise}}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # They are restated below.
        loo = az.loo(az.from_dict(groups), pointwise=True)
    unreliable = int((loo.pareto_k > loo.good_k).sum())
    said = [
        f"LOO is unreliable for {unreliable} observation(s), whose Pareto k is above {loo.good_k:.2f}. "
        "Look at them, and use K-fold cross-validation to compare models."
    ]
    figures = {
        "elpd_loo": loo.elpd,
        "elpd_loo_se": loo.se,
        "p_loo": loo.p,
        "pareto_k_max": loo.pareto_k.max(),
    }
    return {key: float(value) for key, value in figures.items()}, said if unreliable else []
