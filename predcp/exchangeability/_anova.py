"""Split the variance of sampled log joints into the part due to order and the rule's own noise.

With R replicates, the variance of the orderings' means estimates order + floor/R, and the variance within
orderings estimates the floor.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from predcp.exchangeability import _order_test
from predcp.exchangeability._estimate import (
    Analysis,
    Figures,
    Statistic,
    Zero,
    mean_of,
    pooled,
    unbounded,
)
from predcp.exchangeability._orderings import Scores


def analyse(datasets: Sequence[Scores], level: float, rng: np.random.Generator) -> Analysis:
    permutations, replicates, _ = datasets[0].cells.shape
    figures = [_figures(scores) for scores in datasets]
    joints = [scores.cells.sum(axis=-1) for scores in datasets]
    p_value = _order_test.p_value(datasets, level, rng)
    bound = np.inf if any(found.zeros for found in figures) else _upper_bound(joints, level)
    return Analysis(figures, bound, p_value, f"{permutations} orderings × {replicates} replicate(s)")


def _figures(scores: Scores) -> Figures:
    joints = scores.cells.sum(axis=-1)
    replicates = joints.shape[1]
    floor = Statistic(np.nan, np.nan) if replicates == 1 and scores.seeded else _within(joints)
    runs = np.concatenate([scores.cells, scores.shared[:, None]], axis=1)
    if zeros := np.argwhere(np.isneginf(runs).any(axis=1)).tolist():
        located = [Zero(p, step + 1, int(scores.orders[p, step])) for p, step in zeros]
        return unbounded(runs.shape[-1], floor, located)
    between, within = _between(joints), _within(joints)

    def combined(share: float) -> Statistic:
        return Statistic(between.value + share * within.value, np.hypot(between.se, share * within.se))

    return Figures(
        mean=mean_of(joints.mean(axis=1)),
        variance=combined(1 - 1 / replicates),
        floor=floor,
        order=combined(-1 / replicates),
        fixed_seed=_about_group_means(scores.shared.sum(axis=-1), scores.groups),
        steps=_step_shares(scores),
    )


def _mean_square(terms: np.ndarray, degrees_of_freedom: int) -> Statistic:
    """A few terms can agree by luck, so the error is never put below that of normal data."""
    value, se = mean_of(terms)
    return Statistic(value, max(se, value * np.sqrt(2 / degrees_of_freedom)))


def _about_group_means(values: np.ndarray, groups: int) -> Statistic:
    parts = [values[group::groups] for group in range(groups)]
    terms = [(part - part.mean()) ** 2 * len(part) / (len(part) - 1) for part in parts]
    return _mean_square(np.concatenate(terms), len(values) - groups)


def _between(joints: np.ndarray) -> Statistic:
    return _about_group_means(joints.mean(axis=1), 1)


def _within(joints: np.ndarray) -> Statistic:
    noisy = (joints != joints[:, :1]).any(axis=1)
    if not noisy.any():
        return Statistic(0.0)
    if np.isinf(joints[noisy]).any():
        return Statistic(np.inf, np.inf)
    terms = np.where(noisy[:, None], joints, 0).var(axis=1, ddof=1)
    return _mean_square(terms, joints.size - len(joints))


def _step_shares(scores: Scores) -> Statistic:
    """Return the covariance of each step's score with the log joint. The shares add up to the variance.

    A score is taken relative to its row's mean score. That shifts every log joint alike, and keeps a
    step from being blamed for the rows that happen to fall on it.
    """
    permutations, replicates, _ = scores.cells.shape
    means = scores.cells.mean(axis=1)
    by_row = np.bincount(scores.orders.ravel(), means.ravel()) / permutations
    excess = means - by_row[scores.orders]
    excess -= excess.mean(axis=0)
    terms = excess * excess.sum(axis=1, keepdims=True) * permutations / (permutations - 1)
    if replicates > 1:
        noise = scores.cells - means[:, None]
        terms -= (noise * noise.sum(axis=2, keepdims=True)).mean(axis=1) / (replicates - 1)
    return mean_of(terms)


def _upper_bound(joints: Sequence[np.ndarray], level: float) -> float:
    """Combine chi-squared limits for the two mean squares, in the manner of the modified large-sample bound.

    The degrees of freedom are those that match each standard error, so heavy tails widen the bound.
    A negative estimate counts as zero, so that a noisy rule cannot pass by luck.
    """

    def margin(square: Statistic, tail: float) -> float:
        if square.se == 0:
            return 0.0
        degrees = 2 * (square.value / square.se) ** 2
        return square.value * (degrees / stats.chi2.ppf(tail, degrees) - 1)

    between, within = (pooled([square(cells) for cells in joints]) for square in (_between, _within))
    replicates = joints[0].shape[1]
    estimate = max(between.value - within.value / replicates, 0.0)
    return float(estimate + np.hypot(margin(between, level), margin(within, 1 - level) / replicates))
