"""The cost of `replace_prior`, and of sampling with its result: `python -m benchmarks.replace_prior`."""

import argparse
import time
import tracemalloc
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pymc as pm

import predcp
from case_studies import multilevel
from case_studies.datasets import add_data_argument, posteriordb


def growth() -> None:
    for rows in (10**5, 10**6):
        rng = np.random.default_rng(0)
        group, x = rng.integers(0, 2000, rows), rng.normal(size=rows)
        with pm.Model() as model:
            intercepts = pm.Normal("intercepts", pm.Normal("a"), pm.HalfNormal("s"), shape=2000)
            slopes = pm.ZeroSumNormal("slopes", pm.HalfNormal("t"), shape=2000)
            pm.Bernoulli("y", logit_p=intercepts[group] + slopes[group] * x, observed=x > 0)
        tracemalloc.start()
        predcp.replace_prior(model, ["s", "t"])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        start = time.perf_counter()
        pm.model.fgraph.clone_model(model)
        middle = time.perf_counter()
        predcp.replace_prior(model, ["s", "t"])
        seconds, copy = time.perf_counter() - middle, middle - start
        print(f"{rows:,} rows: {seconds:.2f} s ({seconds / copy:.0f}× clone_model), {peak / 1e6:.0f} MB")


def radon(folder: Path) -> None:
    """The smaller bulk ESS of the two scales, per second of warm-up and sampling. The rivals take turns."""
    data = posteriordb("radon_mn", folder)
    models = [
        nutpie.compile_pymc_model(multilevel.build("radon", prior, data)[0])
        for prior in ("PredCP", "half-normal")
    ]
    rates = np.empty((8, 2))
    for seed, i in np.ndindex(rates.shape):
        start = time.perf_counter()
        idata = nutpie.sample(models[i], chains=4, cores=1, seed=seed, progress_bar=False)
        seconds = time.perf_counter() - start
        rates[seed, i] = (
            min(float(az.ess(idata.posterior[name])) for name in ("sd_county", "sd_floor")) / seconds
        )
    ratio, error = (
        np.divide(*rates.mean(axis=0)),
        np.hypot(*rates.std(axis=0, ddof=1) / rates.mean(axis=0)) / 8**0.5,
    )
    print(f"radon: {ratio:.2f} ± {ratio * error:.2f}× the half-normal's effective samples per second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    folder = parser.parse_args().data
    growth()
    radon(folder)
