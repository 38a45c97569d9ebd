"""What a whole fit would cost without each special case for speed: `python -m benchmarks.special_cases`.

A fit is building the model, compiling it with a warm cache, and four chains of 2,000 iterations. The number
of steps, and the CPU time for a step, come from short single chains that the variants take in turn.
Each case has a simulated model that suits it. Name some cases to run only those.
"""

import logging
import sys
import time
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

import predcp
from predcp._curves import RowSum

SEEDS = 4


def simulated(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, 2 * X[:, 0] > rng.logistic(size=rows), rng.normal(size=rows)


def horseshoe(rows, columns, exposure=False, **options):
    X, y, known = simulated(rows, columns)
    with pm.Model() as model:
        offset = pm.Normal("intercept") + known if exposure else 0.0
        beta = predcp.horseshoe("beta", X, "bernoulli", offset=offset, slab_scale=2.0, **options)
        pm.Bernoulli("y", logit_p=offset + pm.math.dot(X, beta), observed=y)
    return model


def network():
    X, y, _ = simulated(100, 5)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=predcp.resnet("net", X, "bernoulli", width=8, depth=2), observed=y)
    return model


def fixed_offsets():
    X, y, known = simulated(500, 1)
    with pm.Model() as model:
        sd = predcp.PredCP("sd", predcp.GLM(X, "bernoulli", offset=known), on="sd")
        pm.Bernoulli("y", logit_p=known + X[:, 0] * sd * pm.Normal("z"), observed=y)
    return model


def censored():
    rng, group = np.random.default_rng(0), np.arange(2000) % 20
    time, end = rng.weibull(1.5, (2, len(group)))
    with pm.Model() as model:
        eta = pm.Normal("intercept") + pm.HalfNormal("sd") * pm.Normal("z", shape=20)[group]
        base = pm.Weibull.dist(pm.LogNormal("alpha"), pt.exp(eta))
        pm.Censored("y", base, lower=None, upper=end, observed=np.minimum(time, end))
    return predcp.auto_prior(model, reparameterize=False)


def every_node(shape, grid):
    """Return the sum over a grid's nodes, one by one."""
    parts = grid.weight, grid.log_size[:, None], grid.location, grid.v[:, None]
    return RowSum(shape, *map(np.ravel, np.broadcast_arrays(*parts)))


ONE_PASS = patch("predcp._reference.design.Squares", lambda: np.square)
CASES = {
    "narrow": (partial(horseshoe, 82, 9), 300, ONE_PASS),
    "wide": (partial(horseshoe, 44, 2000), 20, ONE_PASS),
    "network": (network, 60, patch("predcp._backend.arrays._UNROLLED", 0)),
    "exposure": (
        partial(horseshoe, 2000, 5, exposure=True, divergence="fisher"),
        200,
        patch("predcp._reference.component._FEW_ROWS", np.inf),
    ),
    "joint": (
        partial(horseshoe, 60, 60, divergence="joint"),
        10,
        patch("predcp._reference.spectrum._eigenvalues", pt.linalg.eigvalsh),
    ),
    "grid": (fixed_offsets, 300, patch("predcp._curves.row_sum.Grid", every_node)),
    "censored": (
        censored,
        40,
        patch("predcp._likelihood.condensing.few_rows", lambda w, _: (slice(None), w)),
    ),
}
"""Each has a model, the iterations of a short chain, and a patch that takes the special case away."""


def compare(name, build, iterations, without):
    variants, models, compiling = {"with": nullcontext(), "without": without}, {}, {}
    for case in [*variants] * 2:
        start = time.process_time()
        with variants[case]:
            models[case] = nutpie.compile_pymc_model(build())
        compiling[case] = time.process_time() - start
    seconds, steps = np.zeros((2, len(models), SEEDS))
    options = {"draws": iterations // 2, "tune": iterations // 2, "chains": 1, "target_accept": 0.95}
    for seed in range(-1, SEEDS):  # The first run compiles the initial point, and is written over.
        for i, model in enumerate(models.values()):
            start = time.process_time()
            trace = nutpie.sample(model, seed=seed + 1, progress_bar=False, return_raw_trace=True, **options)
            seconds[i, seed] = time.process_time() - start
            steps[i, seed] = sum(trace.get_arrow_trace()[1][0]["n_steps"].to_pylist())
    sampling = seconds / steps * steps.mean() * 8000 / iterations
    whole = np.array([*compiling.values()])[:, None] + sampling
    ratios = whole[1] / whole[0]
    print(f"{name}: {ratios.mean():.2f} ± {ratios.std(ddof=1) / SEEDS**0.5:.2f}×", flush=True)


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.WARNING)
    for name in sys.argv[1:] or CASES:
        compare(name, *CASES[name])
