"""What a gradient costs beside the usual prior's, over families and sizes: `python -m benchmarks.grid`.

Every model has an intercept. Each cell is saved as it finishes, so the run resumes.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd

import predcp
from benchmarks.models import LIKELIHOODS, Data, multilevel, sparse_regression
from benchmarks.timing import cpu_seconds, gradient
from case_studies import store
from case_studies.store import Record

SIZES = {
    "horseshoe": [(100, 5), (1000, 5), (10**4, 50), (10**6, 5), (100, 5000)],
    "intercepts": [(100, 5), (10**4, 5), (10**6, 5)],
    "slope": [(1000, 5), (10**6, 5)],
}
"""Rows and columns."""
TITLES = {
    ("horseshoe", "kl"): 'the horseshoe under "kl", over the regularised horseshoe',
    ("horseshoe", "fisher"): 'the horseshoe under "fisher", over the regularised horseshoe',
    ("intercepts", "replaced"): "replace_prior on five varying intercepts, over half-normals",
    ("slope", "replaced"): "replace_prior on one varying slope, over a half-normal",
}


def measure(job: Record) -> Record:
    logging.getLogger("pymc").setLevel(logging.WARNING)
    data = Data(job["family"], job["rows"], job["columns"], job["exposure"])
    if job["model"] == "horseshoe":
        models = {x or "usual": sparse_regression(data, x) for x in (None, "kl", "fisher")}
    else:
        model, scales = multilevel(data, slope=job["model"] == "slope")
        models = {"usual": model, "replaced": predcp.replace_prior(model, scales)}
    gradients = [gradient(x, near_start=True) for x in models.values()]
    if not all(np.isfinite(x()[0]) for x in gradients):
        raise FloatingPointError(f"A log density is not finite in {job}, so its time means nothing.")
    number = max(int(2e4 / job["rows"] / (1 + job["columns"] / 50)), 1)
    seconds = cpu_seconds(*gradients, number=number, rounds=7 if data.X.size > 10**6 else 31)
    return dict(zip(models, seconds / seconds[0], strict=True)) | {"seconds": seconds[0]}


def table(cells: pd.DataFrame, column: str) -> str:
    labels = cells.family + np.where(cells.exposure, ", exposure", "")
    sizes = [f"{rows:,} × {columns:,}" for rows, columns in zip(cells.rows, cells["columns"], strict=True)]
    ratios = cells.assign(family=labels, size=sizes).pivot_table(column, "family", "size", sort=False)
    return store.markdown(ratios.map("{:.2f}".format).reset_index())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    store.add_arguments(parser, Path("output/grid"), quick="only 100 rows and 5 columns")
    parser.add_argument("--families", nargs="+", choices=LIKELIHOODS, default=list(LIKELIHOODS))
    options = parser.parse_args()
    jobs = [
        {"model": model, "family": family, "exposure": exposure, "rows": rows, "columns": columns}
        for model, sizes in SIZES.items()
        for family in options.families
        for exposure in [False, True][: 1 + LIKELIHOODS[family].exposure]
        for rows, columns in sizes[: 1 if options.quick else None]
    ]
    cells = store.complete(measure, jobs, options)
    for (model, column), title in TITLES.items():
        if len(own := cells[cells.model == model]):
            print(f"\n{title}\n\n{table(own, column)}")
