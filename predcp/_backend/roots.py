"""Find the roots of an increasing function whose slope comes with its value."""

from collections.abc import Callable

import numpy as np

LOG_RANGE = 3000.0
"""Roots are logs, and are sought within ± this: well past the square of anything float64 holds."""


def solve(
    function: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], target: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Solve function(x) = target for each element of a vector. A root out of range ends at the edge.

    Newton's method, with bisection whenever a step leaves the bracket or fails to shrink. SciPy's
    vectorised solvers either keep no bracket or take no slope, and need several times the evaluations.
    """
    root = np.where(np.isfinite(target), np.clip(np.nan_to_num(start), -LOG_RANGE, LOG_RANGE), target)
    active = np.flatnonzero(np.isfinite(target))
    low, high = np.full(len(active), -LOG_RANGE), np.full(len(active), LOG_RANGE)
    last_step = high - low
    while len(active):
        x = root[active]
        value, slope = function(x)
        miss = value - target[active]
        low, high = np.where(miss < 0, x, low), np.where(miss < 0, high, x)
        step = np.where(miss == 0, 0.0, -miss / slope)
        newton = (x + step >= low) & (x + step <= high) & (np.abs(step) < 0.75 * last_step)
        newton &= (np.abs(step) > 1e-9) | (
            np.abs(miss) < 1e-3
        )  # A tiny step from far away is no convergence.
        step = np.where(newton, step, (low + high) / 2 - x)
        root[active] = x + step
        going = np.abs(step) > np.where(newton, 1e-9, 1e-12)
        active, low, high, last_step = active[going], low[going], high[going], np.abs(step[going])
    return root
