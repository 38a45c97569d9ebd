"""The p-value of a permutation test."""

import math
from collections.abc import Callable

import numpy as np

_BATCH_VALUES = 1_000_000


def permutation_p_value(
    values: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray], level: float, rng: np.random.Generator
) -> float:
    """Shuffle along the last axis, each row apart. `statistic` maps a stack of such arrays to a number each.

    The observed arrangement counts as one of the shuffles, which makes the level exact.
    """
    shuffles = max(2000, math.ceil(10 / level)) - 1
    threshold = statistic(values[None])[0] * (1 - 1e-12)
    batch, as_large = max(1, _BATCH_VALUES // values.size), 0
    for start in range(0, shuffles, batch):
        stack = np.broadcast_to(values, (min(batch, shuffles - start), *values.shape))
        as_large += int((statistic(rng.permuted(stack, axis=-1)) >= threshold).sum())
    return (1 + as_large) / (1 + shuffles)
