"""What a Stan gradient costs beside one with a half-Cauchy scale: `python -m benchmarks.stan`."""

import itertools
import logging
import resource
from pathlib import Path

import numpy as np
import pandas as pd

import predcp
from case_studies.store import markdown

PROGRAM = Path(__file__).with_name("cost.stan")
FAMILIES = "normal", "bernoulli", "poisson", "negative_binomial"
SIZES = {True: [(100, 5), (10**4, 50), (10**5, 5), (100, 5000)], False: [(100, 5), (10**4, 5), (10**5, 5)]}
"""Rows and columns, with a horseshoe and with a varying intercept. 10⁶ rows can take over 20 GB."""


def seconds_per_gradient(model, data: dict) -> float:
    """Steps too small to turn back make every tree full. A difference leaves out setting up."""
    work = data["N"] * (1 + data["D"] / 10) * (10 if data["prior"] == 1 else 1) + 10 * data["D"] + 100
    depth = int(np.clip(np.log2(6e7 / work), 3, 17))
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


if __name__ == "__main__":
    logging.getLogger("cmdstanpy").disabled = True
    model = predcp.stan.compile(PROGRAM)
    for horseshoe, sizes in SIZES.items():
        table = {}
        for (k, family), exposure, (rows, columns) in itertools.product(
            enumerate(FAMILIES, 1), (0, 1), sizes
        ):
            if exposure and k < 3:
                continue
            data = {"N": rows, "D": columns, "family": k, "exposure": exposure, "horseshoe": int(horseshoe)}
            usual, kl, cheap = (seconds_per_gradient(model, data | {"prior": x}) for x in range(3))
            row = table.setdefault(family + ", exposure" * exposure, {})
            row[f"{rows:,} × {columns:,}"] = f"{kl / usual:.1f} / {cheap / usual:.1f}"
            print(".", end="", flush=True)
        print(
            f"\n{'horseshoe' if horseshoe else 'varying intercept'}: the KL curve / no pass over the rows\n"
        )
        print(markdown(pd.DataFrame(table).T.reset_index(names="family")), flush=True)
