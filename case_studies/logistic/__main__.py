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
    parser.add_argument("--sets", nargs="+", choices=plan.SETS, default=plan.SETS)
    parser.add_argument("--priors", nargs="+", choices=PRIORS, default=list(PRIORS))
    parser.add_argument("--methods", nargs="+", choices=plan.METHODS, default=plan.METHODS)
    parser.add_argument("--splits", type=int, help="in every cell; by default the slow cells have under 20")
    parser.add_argument("--quick", action="store_true", help="two short splits of generated data")
    parser.add_argument("--output", type=Path, default=Path("output/logistic"), help="where fits are kept")
    options = parser.parse_args(arguments)
    if options.splits is not None and options.splits < 1:
        parser.error("--splits must be at least 1")
    names = ["generated"] if options.quick else options.sets
    jobs = plan.jobs(names, options.priors, options.methods, options.splits)
    if not jobs:
        parser.error("these cells are too slow to have any splits by default; pass --splits")
    store.run(partial(fit, folder=options.data), jobs, options.output)
    print(tables(store.finished(jobs, options.output)))


if __name__ == "__main__":
    main()
