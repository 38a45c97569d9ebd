"""Compute the figures of a report, and the warnings that follow from them."""

import warnings
from collections.abc import Iterator
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from predcp._priors.kappa.r2 import r2_form
from predcp._report import shares
from predcp._report.advice import Advice
from predcp._report.blanks import blank_on_failure
from predcp._report.draws import Scale, quantiles
from predcp._report.shares import BudgetScale

_NEAR_CEILING = 0.9
SENSITIVE = 0.05
"""This is the threshold of Kallioinen et al. (2024), which ArviZ uses."""
_TAIL = 0.025
_MISMATCH = 1.5
_MATERIAL_SHIFT = 0.5
"""A prior that moves the median by this many posterior sds has moved it materially."""
_FEWEST_DRAWS = 25
"""Pareto smoothing fits a tail to a fifth of the draws, and needs five."""


def describe(scale: Scale, log_likelihood: np.ndarray | None, said: list[str]) -> dict[str, Any]:
    """Return a scale's row of the summary. `log_likelihood` is the total, by chain and draw."""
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
        "near_ceiling": np.heaviside(scale.log_kappa - scale.log_ceiling - np.log(_NEAR_CEILING), 0).mean(),
    }
    log_prior = scale.log_prior if scale.kappa_prior else None  # A Stan fit may not say what it is.
    for label, log_density in [("prior", log_prior), ("likelihood", log_likelihood)]:
        row[f"{label}_sensitivity"] = np.nan
        with blank_on_failure(f"The sensitivity to the {label} could not be computed", said):
            row[f"{label}_sensitivity"] = float(sensitivity(scale.log_size, log_density))
    return row | convergence(scale.value)


def as_r2(scale: Scale) -> dict[str, float]:
    return quantiles("prior_r2", r2_form(scale.prior_log_kappa)) | quantiles("r2", r2_form(scale.log_kappa))


def describe_shares(budget: BudgetScale, said: list[str]) -> Iterator[dict[str, float]]:
    """Yield each component's row. Its sensitivity is to a power of the Dirichlet density of log ratios."""
    log_prior = None if np.isnan(budget.concentration).any() else budget.log_shares @ budget.concentration
    for k in range(len(budget.labels)):
        row = shares.describe(budget, k) | convergence(budget.sds[..., k])
        with blank_on_failure("The sensitivity to the prior could not be computed", said):
            row["prior_sensitivity"] = float(sensitivity(budget.log_shares[..., k], log_prior))
        yield row


def convergence(draws: np.ndarray) -> dict[str, float]:
    return {
        "r_hat": float(az.rhat(draws)) if len(draws) > 1 else np.nan,
        "ess_bulk": float(az.ess(draws, method="bulk")),
        "ess_tail": float(az.ess(draws, method="tail", prob=(0.05, 0.95))),
    }


def sensitivity(draws: np.ndarray, log_density: np.ndarray | None) -> np.ndarray:
    """Return how far each quantity's posterior moves when one density is raised to a power."""
    if log_density is None:
        return np.full(draws.shape[2:], np.nan)
    check_weights(log_density)
    if not np.ptp(log_density):
        return np.zeros(draws.shape[2:])
    groups = {"posterior": {"x": draws}, "log_prior": {"scaled": log_density}}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's own use of xarray.
        found = az.psense(az.from_dict(groups), group="prior")["x"].to_numpy()
    return np.where(np.ptp(draws, axis=(0, 1)) > 0, found, 0.0)


def check_weights(log_density: np.ndarray) -> None:
    if (draws := np.prod(log_density.shape[:2])) < _FEWEST_DRAWS:
        raise ValueError(f"it needs {_FEWEST_DRAWS} draws, and the fit has {draws}")
    if not np.isfinite(log_density).all():
        raise ValueError("the log density is not finite at every draw")


def _prior_shift(scale: Scale) -> tuple[float, float]:
    """Return how far the prior moved κ, in posterior sds, from where a flat prior on the sd leaves it.

    Also the median of the variable under that prior. Both come from reweighting the draws.
    """
    weights = special.softmax(np.nan_to_num(-scale.log_prior_of_sd))
    log_kappa, value = (
        np.quantile(x, 0.5, weights=weights, method="inverted_cdf") for x in (scale.log_size, scale.value)
    )
    return special.ndtri(np.mean(scale.log_size > log_kappa)), value


def scale_warnings(scale: Scale, row: pd.Series, advice: Advice) -> Iterator[str]:
    name, sensitive = scale.subject, row["prior_sensitivity"] > SENSITIVE
    if _is_mismatch(row) and not isinstance(scale, BudgetScale):
        yield _mismatch(name, row, f"its {row['on']}")
    if np.isnan(row["prior_below"]) and scale.kappa_prior:
        yield f"The prior of {name} could not be checked for conflict, because its kappa_prior has no CDF."
    if sensitive and abs(row["prior_below"] - 0.5) >= 0.5 - _TAIL:
        direction = "larger" if row["prior_below"] > 0.5 else "smaller"
        yield (
            f"The prior of {name} conflicts with the data, which want a {direction} κ than it expects. "
            f"Check what the prior claims, or refit with a kappa_prior that allows {direction} values."
        )
    elif sensitive and row["likelihood_sensitivity"] < SENSITIVE:
        yield (
            f"The data say little about {name}, so its posterior follows its prior. Make sure that you "
            "believe the kappa_prior, and compare a fit with another."
        )
    pull, unpulled = _prior_shift(scale)
    if sensitive and abs(pull) > _MATERIAL_SHIFT:
        yield (
            f"The prior of {name} pulls it {'down' if row['scale_median'] < unpulled else 'up'}: its median "
            f"is {row['scale_median']:.3g}, and reweighting the draws to a flat prior on the sd gives "
            f"{unpulled:.3g}. A refit may move it further. Make sure that you believe the kappa_prior."
        )
    if row["near_ceiling"] > 0.5:
        yield (
            f"The posterior of {name} presses against the ceiling on κ, so the classes may be separable and "
            f"the data put no upper bound on the scale. {advice.on_ceiling(scale.name)}"
        )
    yield from _sampler_warnings(name, row, len(scale.value))


def share_warnings(budget: BudgetScale, rows: pd.DataFrame) -> Iterator[str]:
    """Yield at most one warning of each kind for a budget, about its worst component."""

    def named(found: pd.DataFrame, badness: pd.Series) -> tuple[str, pd.Series]:
        worst, others = badness.fillna(np.inf)[found.index].idxmax(), len(found) - 1
        return f"{worst} in {budget.name}" + f" (the worst of {others + 1})" * bool(others), rows.loc[worst]

    if len(found := rows[_is_mismatch(rows)]):
        badness = abs(np.log(rows["kappa_ratio"]))
        yield _mismatch(*named(found, badness), "the sd, variance or precision that the budget returns")
    if len(rows) == 1:  # The total has said the rest.
        return
    extreme = abs(rows["prior_below"] - 0.5)
    if len(found := rows[(rows["prior_sensitivity"] > SENSITIVE) & (extreme >= 0.5 - _TAIL / len(rows))]):
        name, row = named(found, extreme)
        direction = "larger" if row["prior_below"] > 0.5 else "smaller"
        # The elements of a vector have one concentration between them.
        own = f"a {direction} concentration for it in shares, or with " * ("[" not in str(row.name))
        yield (
            f"The prior on the shares conflicts with the data, which want a {direction} share for {name}: "
            f"{row['share_median']:.2g}, where it expects {row['prior_share_median']:.2g}. Refit with "
            f"{own}a smaller number as shares, which lets all the components differ more."
        )
    ess = rows[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)
    for worst in dict.fromkeys([rows["r_hat"].fillna(0).idxmax(), ess.fillna(0).idxmin()]):
        yield from _sampler_warnings(f"{worst} in {budget.name}", rows.loc[worst], len(budget.value))


def _is_mismatch(rows: Any) -> Any:
    ratio, error = rows["kappa_ratio"], rows["kappa_ratio_se"]
    return (ratio > _MISMATCH + 3 * error) | (ratio < 1 / _MISMATCH - 3 * error) | (ratio > 100)


def _mismatch(name: str, row: pd.Series, role: str) -> str:
    return (
        f"The model's κ for {name} is {row['kappa_ratio']:.3g} times the κ that its prior assumes. "
        f"If you wrote its reference, check that the model uses it as {role} (is a square root missing?), "
        "and that the reference has the model's design, family and offset. If predcp read it from the model, "
        "check any offset that you gave, and repeat that call if the data have changed since."
    )


def _sampler_warnings(name: str, row: pd.Series, chains: int) -> Iterator[str]:
    yield from disagreement(name, row)
    yield from few_draws(name, row, chains)


def disagreement(name: str, row: pd.Series) -> Iterator[str]:
    if row["r_hat"] > 1.01:
        yield f"The chains disagree about {name} (R-hat {row['r_hat']:.3f}). Run them for longer."


def few_draws(name: str, row: pd.Series, chains: int) -> Iterator[str]:
    if np.isnan(ess := min(row["ess_bulk"], row["ess_tail"])):
        yield f"{name} has too few distinct draws for an effective sample size. Take more draws."
    elif ess < 100 * chains:
        yield f"{name} has an effective sample size of only {ess:.0f}. Take more draws."


def divergences(stats: xr.Dataset) -> float:
    return int(stats["diverging"].sum()) if "diverging" in stats else np.nan


def leave_one_out(pointwise: np.ndarray) -> tuple[dict[str, float], list[str]]:
    """Compute PSIS-LOO from the log-likelihood by chain, draw and observation."""
    check_weights(pointwise)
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
