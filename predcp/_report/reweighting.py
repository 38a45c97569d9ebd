"""Estimate what the priors that `auto_prior` replaced would have given, by importance weights."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import special, stats

from predcp._pymc.old_priors import OldPriors
from predcp._report.log_priors import AtDraws, Draws, draws_of, log_prior, values_of
from predcp._report.summary import check_weights

COLUMNS = ["old_median", "old_5%", "old_95%"]
REFIT = "To see what they give, fit the model that you passed to auto_prior."

_LEVELS = np.array([0.5, 0.05, 0.95])
_PROPOSALS = 16
_FEWEST_BEYOND = 20
"""A quantile is estimated only if this many effective draws lie on each side of it."""
_MATERIAL = np.array([0.15, 0.25, 0.25])
"""A change matters if it is this share of the 90% interval: half an sd for the median, or 0.8 for an end."""


class Weights(NamedTuple):
    """These take the draws from the new posterior to the old. They are smoothed, and add up to 1."""

    values: np.ndarray
    pareto_k: float

    @property
    def limit(self) -> float:
        """Return the largest k at which so many draws give a reliable estimate (Vehtari et al. 2024)."""
        return min(1 - 1 / np.log10(len(self.values)), 0.7)

    def quantiles(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the median, the 5% point and the 95% point, and whether each can be relied on."""
        found = np.quantile(x := draws.ravel(), _LEVELS, weights=self.values, method="inverted_cdf")
        sides = [[self.values[at] for at in (x <= q, x >= q)] for q in found]
        effective = np.array([min(w.sum() ** 2 / (w @ w) for w in pair) for pair in sides])
        return found, (effective >= _FEWEST_BEYOND) & (self.pareto_k <= self.limit)


def log_weights(
    model: pm.Model, old: OldPriors, posterior: xr.Dataset, rng: np.random.Generator
) -> np.ndarray:
    """Each is the old prior over the new, which differ only in the variables that were changed."""
    values, draws = values_of(model), draws_of(model, posterior)
    needed = [y for name, x in old.items() if x for y in (name, *(z.name for z in x.conditions))]
    if lost := [name for name in needed if name not in values]:
        raise ValueError(f"they had a parameter, {lost[0]!r}, that was not sampled")
    before = pt.add(0.0, *(x.log_density(values[name], values) for name, x in old.items() if x))
    after = AtDraws(log_prior(model, old, values), values, draws)
    added = [name for name, x in old.items() if x is None]
    return AtDraws(before, values, draws)(draws) - _without(added, after, draws, rng)


def smoothed(logs: np.ndarray) -> Weights:
    """Apply Pareto smoothing to the logs of the weights."""
    if not (is_possible := logs != -np.inf).any():
        raise ValueError("they rule out every draw")
    check_weights((logs := np.where(is_possible, logs, logs[is_possible].min() - 100))[None])
    if (
        np.ptp(np.sort(logs)[-int(3 * len(logs) ** 0.5) :]) < 1e-9
    ):  # The largest are equal, so there is no tail.
        return Weights(special.softmax(logs), 0.0)
    # As for LOO, ArviZ takes the logs of their reciprocals.
    found, k = xr.DataArray(-logs, dims="draw").azstats.psislw(dim="draw")
    return Weights(special.softmax(found.to_numpy()), float(k))


def _without(added: list[str], log_density: AtDraws, draws: Draws, rng: np.random.Generator) -> np.ndarray:
    """Return the log density with some positive variables integrated out, since the old model lacks them.

    They are drawn from a Student-t that is fitted to their logs. Each draw's own value counts as one of
    those, which leaves the reciprocal of the estimate, and so the weight, without bias.
    """
    if not added:
        return log_density(draws)
    logs = {name: np.log(draws[name]) for name in added}
    proposals = {name: stats.t(5, x.mean(axis=0), x.std(axis=0)) for name, x in logs.items()}
    terms = []
    for _ in range(_PROPOSALS):
        ratio = sum((x - proposals[name].logpdf(x)).reshape(len(x), -1).sum(1) for name, x in logs.items())
        terms.append(log_density(draws | {name: np.exp(x) for name, x in logs.items()}) + ratio)
        logs = {name: proposals[name].rvs(x.shape, random_state=rng) for name, x in logs.items()}
    return special.logsumexp(terms, axis=0)


def compared(found: Weights, draws: Mapping[str, np.ndarray], warnings: list[str]) -> pd.DataFrame:
    """Return each quantity's figures under the old priors, with NaN for those that need a refit."""
    pairs = [found.quantiles(x) for x in draws.values()]
    old, is_reliable = (np.reshape([x[i] for x in pairs], (-1, 3)) for i in (0, 1))
    new = np.reshape([np.quantile(x, _LEVELS) for x in draws.values()], (-1, 3))
    change = np.nan_to_num(abs(old - new) / (new[:, [2]] - new[:, [1]]) / _MATERIAL, posinf=0)
    warnings += _warnings(found, list(draws), old, new, change, is_reliable)
    return pd.DataFrame(np.where(is_reliable, old, np.nan), list(draws), COLUMNS)


def _warnings(
    found: Weights,
    labels: list[str],
    old: np.ndarray,
    new: np.ndarray,
    change: np.ndarray,
    is_reliable: np.ndarray,
) -> Iterator[str]:
    def worst(among: np.ndarray) -> tuple[str, float, float]:
        i, j = np.unravel_index(np.where(among, change, -1).argmax(), change.shape)
        return f"the {['median', '5% point', '95% point'][j]} of {labels[i]!r}", old[i, j], new[i, j]

    if (moved := is_reliable & (change > 1)).any():
        (what, then, now), others = worst(moved), moved.any(axis=1).sum() - 1
        yield (
            f"The choice of priors matters: {what} is {now:.3g}, and under the old priors it would be about "
            f"{then:.3g}." + f" It matters to {others} more in report.sensitivity." * bool(others)
        )
    if found.pareto_k > found.limit and labels:
        what, then, now = worst(~is_reliable)
        yield (
            f"The old priors would give too different a posterior for reweighting to estimate (Pareto k "
            f"{found.pareto_k:.2f}), so a refit is needed. The weights move {what} most, "
            f"{'up' if then > now else 'down'} from {now:.3g}. {REFIT}"
        )
    elif (unsure := ~is_reliable & (change > 1)).any():
        what, then, now = worst(unsure)
        yield (
            f"The old priors would move {what} from {now:.3g} to roughly {then:.2g}, but too few draws lie "
            f"there to be sure, so a refit is needed. {REFIT}"
        )
