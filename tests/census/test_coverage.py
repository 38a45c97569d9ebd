"""The package takes the models that the manual says it does."""

import pytest

from tests.census import table
from tests.census.models import CENSUS
from tests.census.take import FUNCTIONS


def cases():
    """CI has time for `auto_prior` on each model, and for the other calls on one model in sixteen."""
    for i, name in enumerate(CENSUS):
        for j, call in enumerate(table.CALLS):
            quick = call == "auto_prior" or i % 16 == 3 * j
            yield pytest.param(name, call, marks=[] if quick else [pytest.mark.slow])


@pytest.mark.parametrize(("name", "call"), [*cases()])
def test_the_verdict_is_the_manual_s(name, call):
    outcome = FUNCTIONS[call](CENSUS[name])
    assert outcome.verdict == table.claimed()[name][call], outcome


def test_the_table_is_whole_and_has_no_fault():
    claimed = table.claimed()
    assert table.printed() == table.table(claimed)
    assert {x for verdicts in claimed.values() for x in verdicts.values()}.isdisjoint({"wrong", "crash"})
