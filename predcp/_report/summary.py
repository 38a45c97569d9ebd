"""The figures of a report, and the warnings that follow from them."""

import warnings
from collections.abc import Iterator
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from predcp._report.blanks import blank_on_failure
from predcp._report.draws import Scale, quantiles

_NEAR_CEILING = 0.9
_SENSITIVE = 0.05
"""The threshold of Kallioinen et al. (2024), which ArviZ uses."""
_TAIL = 0.025
_MISMATCH = 1.5
_PULL = 0.5
"""A prior that moves the median by this many posterior sds has moved it materially."""
_FEWEST_DRAWS = 25
"""Pareto smoothing fits a tail to a fifth of the draws, and needs five."""


def describe(scale: Scale, log_likelihood: np.ndarray | None, said: list[str]) -> dict[str, Any]:
    """`log_likelihood` is the total, by chain and draw."""
    row: dict[str, Any] = {"on": scale.on, "kappa_prior": scale.kappa_prior, "given": ", ".join(scale.given)}
    for label, draws in [
        ("prior_kappa", np.exp(scale.prior_log_kappa)),
        ("kappa", np.exp(scale.log_kappa)),
        ("prior_scale", scale.prior_value),
        ("scale", scale.value),
    ]:
        row |= quantiles(label, draws)
    row |= {
        "prior_below": scale.prior_cdf.mean(),
        "ceiling": np.median(np.exp(scale.log_ceiling)),
        "truncated": np.abs(np.expm1(scale.log_mass)).mean(),
        "near_ceiling": np.mean(scale.log_kappa > scale.log_ceiling + np.log(_NEAR_CEILING)),
    }
    for label, log_density in [("prior", scale.log_prior), ("likelihood", log_likelihood)]:
        row[f"{label}_sensitivity"] = np.nan
        with blank_on_failure(f"The sensitivity to the {label} could not be computed", said):
            row[f"{label}_sensitivity"] = _sensitivity(scale.log_kappa, log_density)
    return row | {
        "r_hat": float(az.rhat(scale.value)) if len(scale.value) > 1 else np.nan,
        "ess_bulk": float(az.ess(scale.value, method="bulk")),
        "ess_tail": float(az.ess(scale.value, method="tail", prob=(0.05, 0.95))),
    }


def _sensitivity(log_kappa: np.ndarray, log_density: np.ndarray | None) -> float:
    """How far the posterior of log κ moves when this one density is raised to a power."""
    if log_density is None:
        return np.nan
    _check_weights(log_density)
    if not np.ptp(log_density):
        return 0.0
    groups = {"posterior": {"log_kappa": log_kappa}, "log_prior": {"scaled": log_density}}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's own use of xarray.
        return float(az.psense(az.from_dict(groups), group="prior")["log_kappa"])


def _check_weights(log_density: np.ndarray) -> None:
    if (draws := np.prod(log_density.shape[:2])) < _FEWEST_DRAWS:
        raise ValueError(f"it needs {_FEWEST_DRAWS} draws, and the fit has {draws}")
    if not np.isfinite(log_density).all():
        raise ValueError("the log density is not finite at every draw")


def _pull(scale: Scale) -> tuple[float, float]:
    """How far the prior moved κ, in posterior sds, from where a flat prior on the sd would leave it.

    Also the median of the variable under that prior. Both come from reweighting the draws.
    """
    weights = special.softmax(np.nan_to_num(-scale.log_prior_of_sd))
    log_kappa, value = (
        np.quantile(x, 0.5, weights=weights, method="inverted_cdf") for x in (scale.log_kappa, scale.value)
    )
    return special.ndtri(np.mean(scale.log_kappa > log_kappa)), value


def scale_warnings(scale: Scale, row: pd.Series) -> Iterator[str]:
    name, sensitive = scale.name, row["prior_sensitivity"] > _SENSITIVE
    ratio, error = row["kappa_ratio"], row["kappa_ratio_se"]
    if ratio > _MISMATCH + 3 * error or ratio < 1 / _MISMATCH - 3 * error or ratio > 100:
        yield (
            f"The model's κ for {name} is {ratio:.3g} times the κ that its prior assumes. "
            f"Check that the model uses it as its {row['on']} (is a square root missing?), and that the "
            "reference has the model's design, family and offset."
        )
    if np.isnan(row["prior_below"]):
        yield f"The prior of {name} could not be checked for conflict, because its kappa_prior has no CDF."
    if sensitive and abs(row["prior_below"] - 0.5) >= 0.5 - _TAIL:
        direction = "larger" if row["prior_below"] > 0.5 else "smaller"
        yield (
            f"The prior of {name} conflicts with the data, which want a {direction} κ than it expects. "
            f"Check what the prior claims, or refit with a kappa_prior that allows {direction} values."
        )
    elif sensitive and row["likelihood_sensitivity"] < _SENSITIVE:
        yield (
            f"The data say little about {name}, so its posterior follows its prior. Make sure that you "
            "believe the kappa_prior, and compare a fit with another."
        )
    pull, unpulled = _pull(scale)
    if sensitive and abs(pull) > _PULL:
        yield (
            f"The prior of {name} pulls it {'down' if row['scale_median'] < unpulled else 'up'}: its median "
            f"is {row['scale_median']:.3g}, and reweighting the draws to a flat prior on the sd gives "
            f"{unpulled:.3g}. A refit may move it further. Make sure that you believe the kappa_prior."
        )
    if row["near_ceiling"] > 0.5:
        yield (
            f"The posterior of {name} presses against the ceiling on κ, so the classes may be separable and "
            "the data put no upper bound on the scale. Use a slab, or a kappa_prior with a lighter tail."
        )
    if row["r_hat"] > 1.01:
        yield f"The chains disagree about {name} (R-hat {row['r_hat']:.3f}). Run them for longer."
    if np.isnan(ess := min(row["ess_bulk"], row["ess_tail"])):
        yield f"{name} has too few distinct draws for an effective sample size. Take more draws."
    elif ess < 100 * len(scale.value):
        yield f"{name} has an effective sample size of only {ess:.0f}. Take more draws."


def divergences(stats: xr.Dataset) -> float:
    return int(stats["diverging"].sum()) if "diverging" in stats else np.nan


def leave_one_out(pointwise: np.ndarray) -> tuple[dict[str, float], list[str]]:
    """PSIS-LOO from the log-likelihood by chain, draw and observation."""
    _check_weights(pointwise)
    # A row that no draw moves needs no weights. One that is certain, as 0 of 0 trials is, does not count.
    first, varies = pointwise[0, 0], np.ptp(pointwise, axis=(0, 1)) > 1e-12
    moving = pointwise if varies.all() else pointwise[..., varies]
    groups = {"posterior": {"total": pointwise.sum(axis=-1)}, "log_likelihood": {"y": moving}}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # They are restated below.
        loo = az.loo(az.from_dict(groups), pointwise=True)
    elpd = np.concatenate([loo.elpd_i, first[~varies & (abs(first) > 1e-12)]])
    unreliable = int((loo.pareto_k > loo.good_k).sum())
    said = [
        f"LOO is unreliable for {unreliable} observation(s), whose Pareto k is above {loo.good_k:.2f}. "
        "Look at them, and use K-fold cross-validation to compare models."
    ]
    figures = {
        "elpd_loo": elpd.sum(),
        "elpd_loo_se": np.sqrt(len(elpd) * elpd.var(ddof=1)),
        "p_loo": loo.p,
        "pareto_k_max": loo.pareto_k.max(),
    }
    return {key: float(value) for key, value in figures.items()}, said if unreliable else []
