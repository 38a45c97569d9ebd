"""The manual's table of coverage. `python -m tests.census.table` writes it from what the entries expect."""

import re
from collections import defaultdict

from tests.census.entry import CALLS
from tests.census.models import CENSUS
from tests.helpers import ROOT

PAGE = ROOT / "docs/coverage.md"
_TABLE = re.compile(r"^\| model \| `auto_prior`.*", re.M | re.S)
"""It runs to the end of the page."""


def table():
    """The models that some call does not read in full, and then a list of the others."""
    entries = CENSUS.values()
    taken = (sum(x.expected[call].verdict in ("yes", "simulated") for x in entries) for call in CALLS)
    rows = [
        ["model", *(f"`{call}`" for call in CALLS)],
        ["---"] * (1 + len(CALLS)),
        [f"**taken in full, of {len(CENSUS)}**", *(f"**{count}**" for count in taken)],
    ]
    read = defaultdict(list)
    for entry in entries:
        verdicts = [entry.expected[call].verdict for call in CALLS]
        if set(verdicts) == {"yes"}:
            read[entry.group].append(entry.about)
        else:
            rows.append([entry.about, *verdicts])
    lines = [f"| {' | '.join(row)} |" for row in rows] + ["", "Every call takes these in full:", ""]
    lines += [f"- **{group}.** {'; '.join(models)}." for group, models in read.items()]
    return "\n".join([*lines, ""])


def printed():
    return _TABLE.search(PAGE.read_text(encoding="utf-8"))[0]


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text(encoding="utf-8").replace(printed(), table()), encoding="utf-8")
