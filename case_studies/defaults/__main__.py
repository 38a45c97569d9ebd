"""Compare defaults for a budget on the development sets: `python -m case_studies.defaults`."""

import argparse
from pathlib import Path

from case_studies import store
from case_studies.defaults import plan
from case_studies.defaults.fit import fit, program
from case_studies.defaults.tables import tables


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    store.add_arguments(parser, Path("output/defaults"))
    parser.add_argument("--links", nargs="+", choices=plan.SETS, default=list(plan.SETS))
    parser.add_argument("--screen", action="store_true", help="score every candidate, by reweighting")
    parser.add_argument("--splits", type=int, help="of each set; by default 24, or 8 to screen")
    options = parser.parse_args(arguments)
    if options.splits is not None and options.splits < 1:
        parser.error("--splits must be at least 1")
    splits = options.splits or (2 if options.quick else 8 if options.screen else 24)
    if options.workers > 1 and not options.report:
        program()  # Or every worker would compile it at once.
    jobs = plan.jobs(options.links, splits, options.screen, options.quick)
    print(tables(store.complete(fit, jobs, options)))


if __name__ == "__main__":
    main()
