"""The manual's table of coverage. `python -m tests.census.table` writes it from what the entries expect."""

import re

from tests.census.entry import CALLS
from tests.census.models import CENSUS
from tests.helpers import ROOT

PAGE = ROOT / "docs/coverage.md"
_TABLE = re.compile(r"^\| model \| `auto_prior`.*", re.M | re.S)
"""It runs to the end of the page."""


def table():
    """The models that some call does not read in full."""
    entries = CENSUS.values()
    taken = (sum(x.expected[call].verdict in ("yes", "simulated") for x in entries) for call in CALLS)
    rows = [
        ["model", *(f"`{call}`" for call in CALLS)],
        ["---"] * (1 + len(CALLS)),
        [f"**taken in full, of {len(CENSUS)}**", *(f"**{count}**" for count in taken)],
    ]
    for entry in entries:
        if set(verdicts := [entry.expected[call].verdict for call in CALLS]) != {"yes"}:
            rows.append([entry.about, *verdicts])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def printed():
    return _TABLE.search(PAGE.read_text(encoding="utf-8"))[0]


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text(encoding="utf-8").replace(printed(), table()), encoding="utf-8")
