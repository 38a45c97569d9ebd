"""Compare `auto_prior` with its rivals: `python -m case_studies.comparison`."""

import argparse
from pathlib import Path

from case_studies import store
from case_studies.comparison import protocol
from case_studies.comparison.fit import fit, program


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    store.add_arguments(parser, Path("output/comparison"))
    parser.add_argument("--parts", nargs="+", choices=protocol.PARTS, default=list(protocol.PARTS))
    options = parser.parse_args(arguments)
    if options.workers > 1 and not options.report:
        program()  # Or every worker would compile it at once.
    for part in options.parts:
        store.complete(fit, protocol.jobs(part, options.quick), options)


if __name__ == "__main__":
    main()
