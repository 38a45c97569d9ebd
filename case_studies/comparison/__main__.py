"""Compare `auto_prior` with its rivals: `python -m case_studies.comparison`."""

import argparse
from pathlib import Path

from case_studies import store
from case_studies.comparison import figure, protocol, screen, tables
from case_studies.comparison.fit import fit, program

_TABLES = {"screen": [screen.tables], "units": [tables.units], "coverage": [tables.coverage]}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    store.add_arguments(parser, Path("output/comparison"))
    parser.add_argument("--parts", nargs="+", choices=protocol.PARTS, default=list(protocol.PARTS))
    options = parser.parse_args(arguments)
    if options.workers > 1 and not options.report:
        program()  # Or every worker would compile it at once.
    done = {}
    for part in options.parts:
        fits = done[part] = store.complete(fit, jobs := protocol.jobs(part, options.quick), options)
        print(
            f"## {part}\n\n{len(fits)} of {len(jobs)} fits, in {fits.seconds.sum() / 60:.0f} CPU minutes.\n"
        )
        for table in _TABLES.get(part, [tables.summary, tables.by_set]):
            print(table(fits), end="\n\n")
    if {"small", "full"} <= done.keys():
        figure.draw(done["small"], done["full"], path := options.output / "comparison.png")
        print(f"The figure is {path}.")


if __name__ == "__main__":
    main()
