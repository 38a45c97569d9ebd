"""Fit what has not been fitted yet, and print the tables."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

from case_studies import datasets, store
from case_studies.store import Record
from case_studies.uci import experiment, tables
from case_studies.uci.network import PRIORS

DEPTHS, DEEP_SETS = (2, 5, 10, 20), ("boston", "energy")
_LARGE = ("kin8nm", "power")


def job(data: str, split: int, prior: str, depth: int, steps: int | None) -> Record:
    """The large sets train for longer, and overfit too little for the noise sd to need a second fit."""
    return {
        "data": data,
        "split": split,
        "prior": prior,
        "depth": depth,
        "steps": steps or (8000 if data in _LARGE else 4000),
        "kl_weight": experiment.KL_WEIGHT,
        "calibrate": depth == 2 and data not in _LARGE,
    }


def tuned(plain: Record) -> Record:
    """Each split of a small set chooses its KL weight on validation rows. The large sets train longer."""
    if plain["data"] in _LARGE:
        return plain | {"steps": 3 * plain["steps"]}
    return plain | {"kl_weight": [0.1, 0.03, 0.01]}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m case_studies.uci", description=__doc__)
    datasets.add_data_argument(parser)
    store.add_arguments(parser, Path("output/uci"))
    parser.add_argument("--part", choices=["table", "tuned", "depth"], help="run only one of the three")
    parser.add_argument("--splits", type=int, choices=range(1, 21), default=20, metavar="1..20")
    parser.add_argument("--priors", nargs="+", choices=PRIORS, default=PRIORS)
    options = parser.parse_args(arguments)

    sets, deep_sets, depths, splits, steps = tuple(tables.DROPOUT), DEEP_SETS, DEPTHS, options.splits, None
    if options.quick:
        sets, deep_sets, depths, splits, steps = ["generated"], ["generated"], (2, 3), 2, 400
    table = [job(*x, 2, steps) for x in product(sets, range(splits), options.priors)]
    parts = {
        "table": table,
        "tuned": list(map(tuned, table)),
        "depth": [
            job(data, split, prior, depth, steps)
            for split, data, prior, depth in product(range(splits), deep_sets, options.priors, depths)
        ],
    }
    for part, jobs in parts.items():
        if options.part in (None, part):
            fits = store.complete(partial(experiment.fit, options.data), jobs, options)
            print(part, tables.by_depth(fits) if part == "depth" else tables.scores(fits), "", sep="\n\n")


if __name__ == "__main__":
    main()
