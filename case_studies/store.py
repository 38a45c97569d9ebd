"""Run the fits of a study, saving each as it finishes, so that an interrupted study resumes."""

import argparse
import hashlib
import json
import multiprocessing
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from rich.console import Console
from rich.progress import track

type Record = dict[str, Any]
"""Plain JSON values. A job holds every setting that its result depends on."""


def add_arguments(
    parser: argparse.ArgumentParser, output: Path, quick: str = "a short run on generated data"
) -> None:
    parser.add_argument("--output", type=Path, default=output, help="where finished fits are kept")
    parser.add_argument("--workers", type=int, default=1, help="processes; keep to 1 on a GPU")
    parser.add_argument("--quick", action="store_true", help=quick)
    parser.add_argument("--report", action="store_true", help="fit nothing, and report the finished fits")


def complete(
    fit: Callable[[Record], Record], jobs: Sequence[Record], options: argparse.Namespace
) -> pd.DataFrame:
    """Run the jobs as the options of `add_arguments` say, and return those that have finished."""
    if not options.report:
        run(fit, jobs, options.output, options.workers)
    if (fits := finished(jobs, options.output)).empty:
        raise SystemExit(f"{options.output} holds no fits with these settings. Run without --report first.")
    return fits


def run(fit: Callable[[Record], Record], jobs: Sequence[Record], folder: Path, workers: int = 1) -> None:
    """Fit, in order, the jobs that the folder does not hold yet."""
    folder.mkdir(parents=True, exist_ok=True)
    pending = [job for job in jobs if not _path(job, folder).exists()]
    step = partial(_fit_and_save, fit, folder)
    if workers == 1:
        return _show_progress(map(step, pending), len(pending))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:  # JAX cannot be forked.
        _show_progress(pool.map(step, pending), len(pending))


def finished(jobs: Iterable[Record], folder: Path) -> pd.DataFrame:
    """One row for each job that has been fitted, with its settings and its result."""
    paths = (_path(job, folder) for job in jobs)
    return pd.DataFrame([json.loads(path.read_text(encoding="utf-8")) for path in paths if path.exists()])


def mean_and_error(values: ArrayLike, digits: int = 2, times: float = 1.0) -> str:
    """The mean ± some multiple of its standard error."""
    values = np.asarray(values, dtype=float)
    error = f" ± {times * pd.Series(values).sem(skipna=False):.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{error}".replace("-", "−")


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.astype(object).fillna("").to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def _path(job: Record, folder: Path) -> Path:
    return folder / f"{hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()[:20]}.json"


def _fit_and_save(fit: Callable[[Record], Record], folder: Path, job: Record) -> None:
    path = _path(job, folder)
    unfinished = path.with_suffix(".part")
    unfinished.write_text(json.dumps(job | fit(job), default=lambda x: x.tolist()), encoding="utf-8")
    unfinished.replace(path)


def _show_progress(steps: Iterable[None], total: int) -> None:
    console = Console(stderr=True)
    for count, _ in enumerate(track(steps, "Fitting", total, console=console, auto_refresh=False), 1):
        if not console.is_terminal:
            console.print(f"{count} of {total} fits")
