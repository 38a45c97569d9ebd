"""Sample a posterior with nutpie, and again with more care if a chain sticks."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from case_studies.comparison import protocol
from case_studies.comparison.density import log_posterior
from case_studies.comparison.posterior import Draws, Posterior


class Run(NamedTuple):
    """The draws are by chain. `divergent` is each chain's share of divergent draws."""

    draws: Draws
    divergent: np.ndarray

    @property
    def is_stuck(self) -> bool:
        x = np.dstack([self.draws.intercept, self.draws.slopes, self.draws.effects])
        halves = x.reshape(2 * len(x), -1, x.shape[-1])
        within, between = halves.var(axis=1).mean(axis=0), halves.mean(axis=1).var(axis=0, ddof=1)
        has_mixed = np.all(within + between < protocol.MOST_RHAT**2 * within)
        return bool(self.divergent.max() > protocol.MOST_DIVERGENT or not has_mixed)


def runs(posterior: Posterior, seed: int) -> list[Run]:
    """Return the first run, and its refit if it is stuck."""
    first = sample(posterior, 2 * seed, tune=protocol.WARMUP)
    return [first, sample(posterior, 2 * seed + 1, **protocol.REFIT)] if first.is_stuck else [first]


def sample(posterior: Posterior, seed: int, **settings: Any) -> Run:
    centre = posterior.centre
    model = from_pyfunc(
        len(centre),
        partial(_in_the_samplers_thread, posterior.arguments),
        lambda *_: lambda point: {"point": point},
        [np.dtype(float)],
        [centre.shape],
        ["point"],
        make_initial_point_fn=lambda seed: centre + np.random.default_rng(seed).uniform(-1, 1, len(centre)),
    )
    settings |= {"draws": protocol.DRAWS, "chains": protocol.CHAINS, "seed": seed, "cores": 1}
    trace = nutpie.sample(
        model, maxdepth=protocol.DEPTH, progress_bar=False, return_raw_trace=True, **settings
    )
    chains, stats = trace.get_arrow_trace()
    points = np.array([x["point"].to_pylist() for x in chains])
    divergent, kept = np.array([x["diverging"].to_pylist() for x in stats]), slice(-protocol.DRAWS, None)
    return Run(posterior.draws(points[:, kept]), divergent[:, kept].mean(axis=1))


def _in_the_samplers_thread(arguments: tuple) -> Callable:
    """Return the density. Python is made to keep the thread's state, which is slow to make for each call."""
    ctypes.pythonapi.PyGILState_Ensure()
    return partial(log_posterior, *arguments)
