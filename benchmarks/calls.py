"""The time and memory of `auto_prior(model, "all")` on large designs: `python -m benchmarks.calls`."""

import logging
import tracemalloc

import numpy as np
import pymc as pm

import predcp
from benchmarks.timing import timed


def measure(rows: int, terms: int = 10) -> str:
    rng = np.random.default_rng(0)
    X = rng.normal(5, 1, (rows, terms))
    with pm.Model() as model:
        eta = pm.Normal("a") + X @ pm.Normal("b", shape=terms)
        pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=rng.normal(X[:, 0]))
    seconds = timed(lambda: predcp.auto_prior(model, "all"))[1]
    tracemalloc.start()
    predcp.auto_prior(model, "all")
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return f"{rows:,} rows: {seconds:.1f} s, {peak:.0f} MB"


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.WARNING)
    measure(100)  # The first call in a process also imports and compiles.
    for rows in 10**5, 10**6:
        print(measure(rows), flush=True)
