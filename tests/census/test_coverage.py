"""Each call makes of each model what its entry says, and the manual's table says the same."""

import pytest

from tests.census import table, take
from tests.census.entry import CALLS
from tests.census.models import CENSUS

pytestmark = pytest.mark.usefixtures("rough_table")


def cases():
    """CI has time for `auto_prior` on each model, each refusal, and the rest on one model in sixteen."""
    for i, (name, entry) in enumerate(CENSUS.items()):
        for j, call in enumerate(CALLS):
            quick = call == "auto_prior" or entry.expected[call].verdict == "no" or i % 16 == 3 * j
            yield pytest.param(name, call, marks=[] if quick else [pytest.mark.slow])


@pytest.mark.parametrize(("name", "call"), [*cases()])
def test_a_call_does_what_the_entry_expects(name, call):
    outcome = take.FUNCTIONS[call](CENSUS[name])
    assert (outcome.verdict, outcome.left) == CENSUS[name].expected[call], outcome


def test_the_manual_s_table_is_that_of_the_entries():
    assert table.printed() == table.table(), "Run python -m tests.census.table."
