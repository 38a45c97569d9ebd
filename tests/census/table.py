"""The manual's table of coverage. `python -m tests.census.table` writes it from what the entries expect."""

import re
from itertools import groupby

from tests.census.entry import CALLS
from tests.census.models import CENSUS
from tests.helpers import ROOT

PAGE = ROOT / "docs/coverage.md"
_TABLE = re.compile(r"^\| model \| `auto_prior`.*\n(\|.*\n)*", re.M)


def table():
    entries = CENSUS.values()
    taken = (sum(x.expected[call].verdict in ("yes", "simulated") for x in entries) for call in CALLS)
    rows = [
        ["model", *(f"`{call}`" for call in CALLS)],
        ["---"] * (1 + len(CALLS)),
        [f"**Taken in full, of {len(CENSUS)}**", *(f"**{count}**" for count in taken)],
    ]
    groups = list(dict.fromkeys(x.group for x in entries))
    for group, members in groupby(sorted(entries, key=lambda x: groups.index(x.group)), lambda x: x.group):
        rows.append([f"**{group}**", *[""] * len(CALLS)])
        rows.extend([x.about, *(x.expected[call].verdict for call in CALLS)] for x in members)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def printed():
    return _TABLE.search(PAGE.read_text(encoding="utf-8"))[0]


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text(encoding="utf-8").replace(printed(), table()), encoding="utf-8")
