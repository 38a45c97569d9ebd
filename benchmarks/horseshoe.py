"""What the horseshoe costs beside the regularised horseshoe: `python -m benchmarks.horseshoe`.

Effective samples per second come from `case_studies.logistic`.
"""

import argparse
import os
import subprocess
import sys
import tempfile

import numpy as np
import pymc as pm

from benchmarks.timing import gradient, side_by_side
from case_studies.datasets import add_data_argument
from case_studies.logistic.models import PRIORS, build
from case_studies.logistic.plan import SETS
from case_studies.logistic.splits import Split, load

_FIRST_DRAW = """
import time
start = time.process_time()
import numpy as np, pymc as pm
X = np.random.default_rng(0).normal(size=(80, 10))
with pm.Model():
    intercept = pm.Normal("intercept", 0, 2)
    {}
    pm.Bernoulli("y", logit_p=intercept + X @ beta, observed=X[:, 0] > 0)
    pm.sample(1, tune=1, chains=1, nuts_sampler="nutpie", random_seed=0, compute_convergence_checks=False)
print(time.process_time() - start)
"""
_COEFFICIENTS = {
    "predcp": "import predcp; "
    'beta = predcp.horseshoe("beta", X, "bernoulli", offset=intercept, slab_scale=2)',
    "plain PyMC": 'scale = pm.HalfCauchy("sd", 0.2) * pm.HalfCauchy("local", 1, shape=10); '
    'scale = scale / pm.math.sqrt(1 + scale**2 / pm.InverseGamma("slab", 2, 8)); '
    'beta = pm.Deterministic("beta", pm.Normal("z", shape=10) * scale)',
}


def with_intercept(prior: str, data: Split) -> pm.Model:
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 2)
        beta = PRIORS[prior](data.X, **({} if prior == "regularised" else {"offset": intercept}))
        pm.Bernoulli("y", logit_p=intercept + pm.math.dot(data.X, beta), observed=data.y)
    return model


def tall() -> Split:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 15))
    y = X[:, 0] > rng.logistic(size=len(X))
    return Split(X, y, X[:0], y[:0])


def gradients(sets: dict[str, Split]) -> None:
    for name, data in sets.items():
        models = {prior: build(prior, data.X, data.y) for prior in ("regularised", "PredCP")}
        models |= {f"{prior}, intercept": with_intercept(prior, data) for prior in ("regularised", "PredCP")}
        times = dict(zip(models, side_by_side(*map(gradient, models.values()), number=5), strict=True))
        for label in ("PredCP", "PredCP, intercept"):
            rival = times["regularised, intercept" if "intercept" in label else "regularised"]
            print(
                f"gradient, {name}, {label}: {times[label] / rival:.2f}× ({rival * 1e6:.0f} µs)", flush=True
            )


def first_draw() -> None:
    for label, coefficients in _COEFFICIENTS.items():
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {
                "PYTENSOR_FLAGS": f"base_compiledir={cache}",
                "NUMBA_CACHE_DIR": cache,
            }
            command = [sys.executable, "-c", _FIRST_DRAW.format(coefficients)]
            cold, warm = (
                float(subprocess.check_output(command, env=environment, text=True).split()[-1]) for _ in "12"
            )
        print(f"import to first draw, {label}: {cold:.0f} s cold, {warm:.0f} s warm", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    folder = parser.parse_args().data
    gradients({name: load(name, 0, folder) for name in SETS} | {"20,000 × 15, simulated": tall()})
    first_draw()
