import pickle
from functools import partial

import pytest

from predcp import exchangeability as ex
from tests.exchangeability import rules


@pytest.mark.parametrize(
    "make",
    [
        partial(ex.check, y=[0, 1, 1]),
        partial(ex.check_stationary, paths=10),
        partial(ex.dutch_book, outcomes=[0, 1], n=3),
    ],
)
def test_a_pickled_result_names_no_private_module_of_the_checker(make):
    result = make(rules.markov_coin)
    assert b"exchangeability" not in (pickled := pickle.dumps(result))
    assert repr(pickle.loads(pickled)) == repr(result)
