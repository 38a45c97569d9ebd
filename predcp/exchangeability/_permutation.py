"""Compute the p-value of a permutation test, or of another that resamples."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

type OfStack = Callable[[np.ndarray], np.ndarray]

_BATCH_VALUES = 1_000_000


def permutation_p_value(
    values: np.ndarray, statistic: OfStack, level: float, rng: np.random.Generator
) -> float:
    """Shuffle along the last axis, each row apart. `statistic` maps a stack of such arrays to numbers."""
    return resampled_p_value(values, statistic, level, partial(rng.permuted, axis=-1))


def resampled_p_value(values: np.ndarray, statistic: OfStack, level: float, resample: OfStack) -> float:
    """The observed arrangement counts as one of the shuffles, which makes a permutation test exact."""
    shuffles = max(2000, math.ceil(10 / level)) - 1
    observed = statistic(values[None])[0]
    threshold = observed - 1e-12 * abs(observed)
    batch, as_large = max(1, _BATCH_VALUES // values.size), 0
    for start in range(0, shuffles, batch):
        stack = np.broadcast_to(values, (min(batch, shuffles - start), *values.shape))
        as_large += int((statistic(resample(stack)) >= threshold).sum())
    return (1 + as_large) / (1 + shuffles)
