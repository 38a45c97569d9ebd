"""The CPU time of `auto_prior` and `audit` where they simulate: `python -m benchmarks.simulated`.

The peer is `pm.sample_prior_predictive` with its default of 500 draws, compiled as PyMC would compile it.
"""

import argparse
import logging
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
from scipy.special import expit

import predcp

GROUPS = 100


def mixture(group: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> None:
    y = rng.normal(x / 2 + rng.normal(0, 0.5, GROUPS)[group] + 3 * rng.binomial(1, 0.3, len(x)), 0.5)
    level = pm.Normal("level", [0, 3], 1, transform=pm.distributions.transforms.ordered)
    shift = pm.Normal("slope") * x + pm.Normal("u", 0, pm.HalfNormal("sd"), shape=GROUPS)[group]
    w, sigma = pm.Dirichlet("w", [2, 2]), pm.HalfNormal("sigma", shape=2)
    pm.NormalMixture("y", w=w, mu=level + shift[:, None], sigma=sigma, observed=y)


def nonlinear(group: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> None:
    y = rng.normal(rng.lognormal(3, 0.2, GROUPS)[group] * expit(2 * x - rng.normal(0, 0.5, GROUPS)[group]))
    top = pm.math.exp(pm.Normal("a", 3) + pm.HalfNormal("sd_top") * pm.Normal("z", shape=GROUPS))
    middle = pm.Normal("middle", pm.Normal("m"), pm.HalfNormal("sd_middle"), shape=GROUPS)
    mean = top[group] * pm.math.sigmoid(pm.LogNormal("rate") * (x - middle[group]))
    pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)


def custom_dist(group: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> None:
    def shifted(mu, sigma, shift, size):
        return shift + pm.LogNormal.dist(mu, sigma, size=size)

    y = 0.2 + rng.lognormal(x / 4 - 1 + rng.normal(0, 0.3, GROUPS)[group], 0.3)
    effects = pm.HalfNormal("sd") * pm.Normal("z", shape=GROUPS)
    mu = pm.Normal("a") + pm.Normal("slope") * x + effects[group]
    pm.CustomDist("y", mu, pm.HalfNormal("sigma"), pm.Uniform("shift", 0, y.min()), dist=shifted, observed=y)


def timed[T](call: Callable[[], T]) -> tuple[float, T]:
    start, result = time.process_time(), call()
    return time.process_time() - start, result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    rows = parser.parse_args().rows
    logging.disable(logging.INFO)
    for write in (mixture, nonlinear, custom_dist):
        rng = np.random.default_rng(0)
        with pm.Model() as model:
            write(rng.integers(GROUPS, size=rows), rng.normal(size=rows), rng)
        seconds, new = timed(partial(predcp.auto_prior, model))
        audit, _ = timed(partial(predcp.audit, model, seed=0))
        peer, _ = timed(partial(pm.sample_prior_predictive, model=model, random_seed=0))
        table = new.predcp_summary
        print(
            f"{write.__name__}, {rows:,} rows ({', '.join(table['method'])}): auto_prior {seconds:.1f} s "
            f"({seconds / peer:.1f}× the peer), audit {audit:.1f} s, error {table['error'].max():.1%}"
        )
