"""What a Stan gradient costs beside one with a half-Cauchy scale: `python -m benchmarks.stan`. It resumes."""

import argparse
import logging
import resource
from functools import cache
from pathlib import Path

import numpy as np

import predcp
from benchmarks.grid import table
from case_studies import store
from case_studies.store import Record

PROGRAM = Path(__file__).with_name("cost.stan")
FAMILIES = "normal", "bernoulli", "poisson", "negative_binomial"
SIZES = {True: [(100, 5), (10**4, 50), (10**5, 5), (100, 5000)], False: [(100, 5), (10**4, 5), (10**5, 5)]}
"""Rows and columns, with a horseshoe and with a varying intercept. 10⁶ rows can take over 20 GB."""


def seconds_per_gradient(model, data: dict) -> float:
    """Steps too small to turn back make every tree full. A difference leaves out setting up."""
    work = data["N"] * (1 + data["D"] / 10) * (10 if data["prior"] == 1 else 1) + 10 * data["D"] + 100
    depth = int(np.clip(np.log2(2e7 / work), 3, 17))
    options = {"iter_warmup": 0, "adapt_engaged": False, "step_size": 1e-9, "max_treedepth": depth}
    costs = []
    for draws in (1, 4):
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        fit = model.sample(
            data, chains=1, iter_sampling=draws, inits=0.5, seed=1, show_progress=False, **options
        )
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
        costs.append([seconds, fit.method_variables()["n_leapfrog__"].sum() + draws])
    return float(np.divide(*np.diff(costs, axis=0)[0]))


@cache
def compiled():
    logging.getLogger("cmdstanpy").disabled = True
    return predcp.stan.compile(PROGRAM)


def measure(job: Record) -> Record:
    data = {"N": job["rows"], "D": job["columns"], "family": 1 + FAMILIES.index(job["family"])}
    data |= {name: int(job[name]) for name in ("exposure", "horseshoe")}
    usual, kl, cheap = (seconds_per_gradient(compiled(), data | {"prior": x}) for x in range(3))
    return {"kl": kl / usual, "cheap": cheap / usual}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    store.add_arguments(parser, Path("output/stan"), quick="only 100 rows and 5 columns")
    options = parser.parse_args()
    jobs = [
        {"horseshoe": horseshoe, "family": family, "exposure": exposure, "rows": rows, "columns": columns}
        for horseshoe, sizes in SIZES.items()
        for family in FAMILIES
        for exposure in [False, True][: 1 + (family in FAMILIES[2:])]
        for rows, columns in sizes[: 1 if options.quick else None]
    ]
    for horseshoe, cells in store.complete(measure, jobs, options).groupby("horseshoe", sort=False):
        for column, prior in {"kl": "the KL curve", "cheap": "predcp_fisher with reals"}.items():
            print(f"\n{'horseshoe' if horseshoe else 'varying intercept'}, {prior}\n\n{table(cells, column)}")
