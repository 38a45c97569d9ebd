"""Table 1 of the slides on predictive complexity priors: `python -m case_studies.logistic`."""

import argparse
from functools import partial
from pathlib import Path

from case_studies import store
from case_studies.datasets import add_data_argument
from case_studies.logistic import plan
from case_studies.logistic.fit import fit
from case_studies.logistic.models import PRIORS
from case_studies.logistic.tables import tables


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    store.add_arguments(parser, Path("output/logistic"))
    parser.add_argument("--sets", nargs="+", choices=plan.SETS, default=plan.SETS)
    parser.add_argument("--priors", nargs="+", choices=PRIORS, default=list(PRIORS))
    parser.add_argument("--methods", nargs="+", choices=plan.METHODS, default=plan.METHODS)
    parser.add_argument("--splits", type=int, help="in every cell; by default the slow cells have under 20")
    options = parser.parse_args(arguments)
    if options.splits is not None and options.splits < 1:
        parser.error("--splits must be at least 1")
    names = ["generated"] if options.quick else options.sets
    jobs = plan.jobs(names, options.priors, options.methods, options.splits)
    if not jobs:
        parser.error("these cells have no fits by default. Pass --splits; jumps needs a prior with the slab")
    print(tables(store.complete(partial(fit, folder=options.data), jobs, options)))


if __name__ == "__main__":
    main()
