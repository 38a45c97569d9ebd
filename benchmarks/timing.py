"""Time rivals side by side."""

import os
import time
import timeit
from collections.abc import Callable

import numpy as np
import pymc as pm


def cpu_seconds(*calls: Callable[[], object], number: int = 1, rounds: int = 3) -> np.ndarray:
    """Return the median processor time per call of each. They take turns, so they meet the same load."""
    times = [[timeit.timeit(x, number=number, timer=time.process_time) for x in calls] for _ in range(rounds)]
    return np.median(times, axis=0) / number


def timed[T](call: Callable[[], T]) -> tuple[T, float]:
    """Return what a call gives, and its processor time. That includes any C compiler that PyTensor runs."""
    start = time.process_time() + sum(os.times()[2:4])
    return call(), time.process_time() + sum(os.times()[2:4]) - start


def gradient(model: pm.Model, near_start: bool = False) -> Callable[[], object]:
    """One log density with its gradient, as PyMC's samplers compile it, at a seeded random point.

    The point is drawn in if the density is zero there, as when a probit's probability rounds to 1.
    """
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    start = np.concatenate([np.ravel(value) for value in model.initial_point().values()])
    for spread in (0.5, 0.25, 0.1):
        point = np.random.default_rng(0).normal(start * near_start, spread)
        if np.isfinite(function(point)[0]):
            break
    return lambda: function(point)
