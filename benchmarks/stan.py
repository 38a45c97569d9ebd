"""What a Stan gradient costs beside one with a half-Cauchy scale: `python -m benchmarks.stan`. It resumes."""

import argparse
import logging
import resource
import shutil
from functools import cache
from pathlib import Path

import numpy as np

import predcp
from benchmarks.grid import table
from case_studies import store
from case_studies.store import Record

HERE = Path(__file__).parent
FAMILIES = "normal", "bernoulli", "poisson", "negative_binomial"
SIZES = {
    "horseshoe": [(100, 5), (10**4, 50), (10**5, 5), (100, 5000)],
    "varying intercept": [(100, 5), (10**4, 5), (10**5, 5)],
}
"""Rows and columns."""
EXAMPLE = HERE.parent / "stan_models/horseshoe_logistic.stan"
EXAMPLE_SIZES = [(150, 8), (8000, 30)]
ROUNDS = 5


@cache
def compiled(program: Path, folder: str):
    logging.getLogger("cmdstanpy").disabled = True
    return predcp.stan.compile(shutil.copy(program, folder))


def seconds_and_gradients(model, data: dict, depth: int) -> tuple[float, int]:
    """Of one draw. Its steps are too small to turn back, so its tree is full."""
    options = {"iter_warmup": 0, "adapt_engaged": False, "step_size": 1e-9, "max_treedepth": depth}
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    fit = model.sample(data, chains=1, iter_sampling=1, inits=0.5, seed=1, show_progress=False, **options)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
    return seconds, fit.method_variables()["n_leapfrog__"].sum()


def seconds_per_gradient(sides: list[tuple]) -> np.ndarray:
    """For each model, data and depth. They take turns. A tree of one step shows the cost of setting up."""
    runs = [
        [[seconds_and_gradients(model, data, x) for x in (1, depth)] for model, data, depth in sides]
        for _ in range(ROUNDS)
    ]
    seconds, gradients = np.diff(np.min(runs, axis=0), axis=1)[:, 0].T
    return seconds / gradients


def measure(job: Record) -> Record:
    rows, columns = job["rows"], job["columns"]
    data = {"N": rows, "D": columns}
    depth = int(max(np.log2(3e6 / (rows * (1 + columns / 20) + 5 * columns + 100)), 6))
    if job["model"] == "example":
        rng = np.random.default_rng(0)
        X = rng.normal(size=(rows, columns))
        data |= {"X": X, "y": (rng.logistic(size=rows) < X[:, 0]).astype(int), "slab_scale": 2, "slab_df": 4}
        programs = HERE / "regularised_horseshoe.stan", EXAMPLE
        sides = [(compiled(x, job["folder"]), data, depth) for x in programs]
    else:
        data |= {"family": 1 + FAMILIES.index(job["family"]), "exposure": int(job["exposure"])}
        data |= {"horseshoe": int(job["model"] == "horseshoe")}
        model = compiled(HERE / "cost.stan", job["folder"])
        depths = depth, depth - 2 * (job["family"] != "normal"), depth
        sides = [(model, data | {"prior": prior}, x) for prior, x in enumerate(depths)]
    usual, *ours = seconds_per_gradient(sides)
    return dict(zip(["kl", "cheap"], ours / usual, strict=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    store.add_arguments(parser, Path("output/stan"), quick="only the smallest size")
    options = parser.parse_args()
    cells = [("example", "bernoulli", False, EXAMPLE_SIZES)] + [
        (model, family, exposure, sizes)
        for model, sizes in SIZES.items()
        for family in FAMILIES
        for exposure in [False, True][: 1 + (family in FAMILIES[2:])]
    ]
    jobs = [
        {"model": model, "family": family, "exposure": exposure, "rows": rows, "columns": columns}
        | {"folder": str(options.output.resolve())}
        for model, family, exposure, sizes in cells
        for rows, columns in sizes[: 1 if options.quick else None]
    ]
    for model, found in store.complete(measure, jobs, options).groupby("model", sort=False):
        for column, prior in {"kl": "the KL curve", "cheap": "predcp_fisher with reals"}.items():
            if found[column].notna().all():
                print(f"\n{model}, {prior}\n\n{table(found, column)}")
