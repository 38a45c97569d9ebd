"""Train what has not been trained yet, and print the accuracies on classes that training never saw."""

import argparse
import hashlib
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from case_studies import datasets, store
from case_studies.few_shot import images, training
from case_studies.few_shot.images import WAYS, Classes
from case_studies.few_shot.network import MODULES
from case_studies.store import Record

_TEST_QUERIES, _TEST_BATCH = 5, 50


def fit(seen: Classes, unseen: Classes, job: Record) -> Record:
    learner = training.train(seen, job["method"], job["shots"], job["steps"], job["seed"])
    rng = np.random.default_rng(0)  # Every method meets the same episodes.
    batches = (
        images.episodes(unseen, _TEST_BATCH, job["shots"], _TEST_QUERIES, rng)
        for _ in range(job["episodes"] // _TEST_BATCH)
    )
    return {
        "accuracy": np.concatenate([training.accuracies(learner, batch, job["method"]) for batch in batches]),
        "sd": {module: np.exp(learner["log_sd"][module]) for module in MODULES},
    }


def table(fits: pd.DataFrame) -> str:
    """Intervals are 95%, over the test episodes, for the networks that were trained."""
    rows = []
    for shots, group in fits.groupby("shots"):
        percent = {fit.method: 100 * np.array(fit.accuracy) for fit in group.itertuples()}
        for fit in group.itertuples():
            row = {"shots": shots, "method": fit.method if fit.method == "MAML" else f"σ-MAML, {fit.method}"}
            row["accuracy (%)"] = store.mean_and_error(percent[fit.method], 1, times=1.96)
            if fit.method != "PredCP" and "PredCP" in percent:
                row["minus PredCP's"] = store.mean_and_error(
                    percent[fit.method] - percent["PredCP"], 1, times=1.96
                )
            rows.append(row | {module: f"{fit.sd[module]:.2g}" for module in MODULES if fit.method != "MAML"})
    columns = ["shots", "method", "accuracy (%)", "minus PredCP's", *MODULES]
    return store.markdown(pd.DataFrame(rows, columns=columns))


def load(options: argparse.Namespace) -> tuple[Classes, Classes]:
    if options.train:
        seen, unseen = (
            images.from_folder(x, options.size, options.colour) for x in (options.train, options.test)
        )
    elif options.quick:
        seen, unseen = images.generated(8, seed=0), images.generated(8, seed=1)
    else:
        seen, unseen = images.omniglot(options.data, options.size)
        seen = images.with_rotations(seen)
    for name, classes, queries in [("--train", seen, training.QUERIES), ("--test", unseen, _TEST_QUERIES)]:
        needed, smallest = max(options.shots) + queries, min(map(len, classes))
        if len(classes) < WAYS or smallest < needed:
            raise SystemExit(
                f"{name} needs at least {WAYS} class folders of {needed} images each, but has "
                f"{len(classes)}, and the smallest holds {smallest}. Add images, or remove the small classes."
            )
    if {x.tobytes() for x in seen} & {x.tobytes() for x in unseen}:
        raise SystemExit("--train and --test share a class. Remove it from one of them.")
    return seen, unseen


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m case_studies.few_shot", description=__doc__)
    datasets.add_data_argument(parser)
    store.add_arguments(parser, Path("output/few_shot"))
    parser.add_argument("--train", type=Path, help="a folder of class folders, in place of Omniglot")
    parser.add_argument("--test", type=Path, help="another, with other classes")
    parser.add_argument("--size", type=int, default=28, help="images are resized to this many pixels a side")
    parser.add_argument("--colour", action="store_true", help="keep three channels")
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--methods", nargs="+", choices=training.METHODS, default=training.METHODS)
    parser.add_argument("--steps", type=int, help="meta-training steps (default 2000)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if bool(options.train) != bool(options.test):
        parser.error("--train and --test go together")
    steps = (100 if options.quick else 2000) if options.steps is None else options.steps
    if min(*options.shots, options.size, steps) < 1:
        parser.error("--shots, --size and --steps must be at least 1")

    seen, unseen = load(options)
    digest = hashlib.sha256(repr([[x.shape for x in classes] for classes in (seen, unseen)]).encode())
    for pictures in (*seen, *unseen):
        digest.update(pictures.tobytes())
    settings = {"images": digest.hexdigest(), "steps": steps, "seed": options.seed}
    settings["episodes"] = 50 if options.quick else 1000
    jobs = [
        settings | {"shots": shots, "method": method}
        for shots, method in product(options.shots, options.methods)
    ]
    print(table(store.complete(partial(fit, seen, unseen), jobs, options)))


if __name__ == "__main__":
    main()
