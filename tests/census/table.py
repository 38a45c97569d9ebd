"""The manual's table of coverage: `python -m tests.census.table` takes the census, and writes it there."""

import re
from itertools import groupby

from rich.progress import track

from tests.census.models import CENSUS
from tests.census.take import FUNCTIONS
from tests.helpers import ROOT

PAGE = ROOT / "docs/coverage.md"
CALLS = ["auto_prior", "audit", "replace_prior", "report", "reparameterize"]
_TABLE = re.compile(r"^\| model \| `auto_prior`.*\n(\|.*\n)*", re.M)


def table(verdicts):
    """From the verdict of each call on each model, by their names."""
    taken = (sum(x[call] in ("yes", "simulated") for x in verdicts.values()) for call in CALLS)
    rows = [
        ["model", *(f"`{call}`" for call in CALLS)],
        ["---"] * (1 + len(CALLS)),
        [f"**Taken in full, of {len(CENSUS)}**", *(f"**{count}**" for count in taken)],
    ]
    groups = list(dict.fromkeys(x.group for x in CENSUS.values()))
    names = sorted(CENSUS, key=lambda name: groups.index(CENSUS[name].group))
    for group, members in groupby(names, lambda name: CENSUS[name].group):
        rows.append([f"**{group}**", *[""] * len(CALLS)])
        rows.extend([CENSUS[name].about, *(verdicts[name][call] for call in CALLS)] for name in members)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def printed():
    return _TABLE.search(PAGE.read_text(encoding="utf-8"))[0]


def claimed():
    """The verdicts that the page gives."""
    rows = (line[2:-2].split(" | ") for line in printed().splitlines())
    cells = {about: dict(zip(CALLS, rest, strict=True)) for about, *rest in rows}
    return {name: cells[CENSUS[name].about] for name in CENSUS}


def main():
    verdicts = {}
    for name, entry in track(CENSUS.items(), "Taking the census"):
        outcomes = {call: FUNCTIONS[call](entry) for call in CALLS}
        verdicts[name] = {call: outcome.verdict for call, outcome in outcomes.items()}
        for call, outcome in outcomes.items():
            if not outcome.taken:
                print(f"{call} on {name}: {outcome}", flush=True)
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(page.replace(printed(), table(verdicts)), encoding="utf-8")


if __name__ == "__main__":
    main()
