"""The simulated information: `python -m benchmarks.simulated speed` or `agreement`.

`speed` is the CPU time of `auto_prior` and `audit` where they simulate. The peer is
`pm.sample_prior_predictive` with its default of 500 draws, compiled as PyMC would compile it.
`agreement` sets the simulated information against its closed form.
"""

import argparse
import logging
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
from scipy.special import expit

import predcp
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.simulated import simulate
from tests.simulated.models import ACCEPTED, built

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


def rare_events(group: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> None:
    """Few events and few groups, so each draw says little."""
    eta = (
        pm.Normal("a", -4)
        + pm.Normal("slope") * x
        + pm.Normal("u", 0, pm.HalfNormal("sd"), shape=4)[group % 4]
    )
    y = rng.binomial(1, 0.002 + 0.9 * expit(x - 6))
    pm.Bernoulli("y", 0.002 + 0.9 * pm.math.sigmoid(eta), observed=y)


def effect_by_row(group: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> None:
    y = rng.poisson(np.logaddexp(0, 3 + x + rng.normal(size=len(x))))
    each = pm.StudentT("each", 4, sigma=pm.HalfNormal("sd_row"), shape=len(x))
    eta = (
        pm.Normal("a", 3)
        + pm.Normal("slope") * x
        + pm.Normal("u", 0, pm.HalfNormal("sd"), shape=GROUPS)[group]
    )
    pm.Poisson("y", pm.math.log1pexp(eta + each), observed=y)


def latent_classes(group: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> None:
    y = rng.normal(x / 2 + rng.normal(0, 0.5, GROUPS)[group] + 3 * rng.integers(3, size=len(x)), 0.5)
    level = pm.Normal("level", [0, 3, 6])[pm.Categorical("class", pm.Dirichlet("w", [2, 2, 2]), shape=len(x))]
    shift = pm.Normal("slope") * x + pm.Normal("u", 0, pm.HalfNormal("sd"), shape=GROUPS)[group]
    pm.SkewNormal("y", mu=level + shift, sigma=pm.HalfNormal("sigma"), alpha=pm.Normal("skew"), observed=y)


def count_mixture(group: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> None:
    """Three negative binomials, 20 covariates and six sds."""
    X = np.c_[np.ones(len(x)), x, rng.normal(size=(len(x), 19))]
    mean = np.exp(x / 4 + rng.normal(0, 0.3, GROUPS)[group] + 1.5 * rng.integers(3, size=len(x)))
    slopes = pm.HalfNormal("sds", shape=5) * pm.Normal("z", shape=(GROUPS, 5))
    eta = X[:, 1:] @ pm.Normal("beta", shape=20) + (slopes[group] * X[:, :5]).sum(axis=1)
    eta += pm.Normal("u", 0, pm.HalfNormal("sd"), shape=12)[np.arange(len(x)) % 12]
    level = pm.Normal("level", [0, 1.5, 3], transform=pm.distributions.transforms.ordered)
    parts = pm.NegativeBinomial.dist(mu=pm.math.exp(level + eta[:, None]), alpha=pm.Gamma("alpha", 2, 0.2))
    pm.Mixture("y", pm.Dirichlet("w", [2, 2, 2]), parts, observed=rng.negative_binomial(10, 10 / (10 + mean)))


MODELS = custom_dist, nonlinear, mixture, rare_events, effect_by_row, latent_classes, count_mixture


def timed[T](call: Callable[[], T]) -> tuple[float, T]:
    start, result = time.process_time(), call()
    return time.process_time() - start, result


def model_of(write: Callable[..., None], rows: int) -> pm.Model:
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        write(rng.integers(GROUPS, size=rows), rng.normal(size=rows), rng)
    return model


def speed(rows: int) -> None:
    for write in MODELS:
        model = model_of(write, rows)
        seconds, new = timed(partial(predcp.auto_prior, model))
        audit, _ = timed(partial(predcp.audit, model, seed=0))
        peer, _ = timed(partial(pm.sample_prior_predictive, model=model, random_seed=0))
        errors = new.predcp_summary.query("method == 'simulated'")["error"]
        print(
            f"{write.__name__}, {rows:,} rows, {len(errors)} simulated sds: auto_prior {seconds:.1f} s "
            f"({seconds / peer:.1f}× the peer), audit {audit:.1f} s, standard error {errors.max():.1%}",
            flush=True,
        )


def agreement(seeds: int) -> None:
    gaps, errors = [], []
    for name, (build, _) in ACCEPTED.items():
        model, exact = built(build)
        found = [simulate(FrozenModel(model), ["s"], seed=seed)[0]["s"] for seed in range(seeds)]
        gaps.append(np.ravel([x.information / exact - 1 for x in found]))
        errors.append(np.ravel([x.error / exact for x in found]))
        print(f"{name}: {' '.join(f'{x:+.1%}' for x in gaps[-1])} (± {errors[-1].mean():.1%})", flush=True)
    gap, error = np.concatenate(gaps), np.concatenate(errors)
    print(
        f"{len(ACCEPTED)} models, {len(gap)} estimates: the gap has a mean of {gap.mean():+.1%}, a median "
        f"size of {np.median(abs(gap)):.1%} and a largest of {abs(gap).max():.1%}. The median standard "
        f"error is {np.median(error):.1%}, and {np.mean(abs(gap) < 2 * error):.0%} are within two of theirs."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "agreement"], nargs="?", default="speed")
    parser.add_argument("--rows", type=int, default=10_000, help="for speed")
    parser.add_argument("--seeds", type=int, default=3, help="for agreement")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore", UserWarning)
    speed(arguments.rows) if arguments.what == "speed" else agreement(arguments.seeds)
