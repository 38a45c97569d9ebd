from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from predcp.exchangeability import RuleError, dutch_book
from tests.exchangeability import rules


def test_the_bet_follows_its_definition():
    sequences = list(product([0, 1], repeat=4))
    joint = {
        s: np.exp(rules.step_scores(rules.smoothed_coin, np.array(s), None, range(4)).sum())
        for s in sequences
    }
    q = np.array(list(joint.values()))
    q_bar = np.array([np.mean([joint[other] for other in permutations(s)]) for s in sequences])
    bet = np.sqrt(q @ q_bar / (q @ q)) * q - q_bar

    book = dutch_book(rules.smoothed_coin, [0, 1], 4)
    np.testing.assert_allclose(book.table.loc[sequences], np.column_stack([q, q_bar, bet]), rtol=1e-10)
    assert book.expected_gain == pytest.approx(q @ bet)
    assert book.expected_loss == pytest.approx(-q_bar @ bet)
    assert book.loss_under([0.3, 0.7]) == pytest.approx(
        -stats.bernoulli(0.7).pmf(sequences).prod(axis=1) @ bet
    )
    assert min(book.expected_gain, book.expected_loss) > 0


class Die:
    def __init__(self, mass):
        self.logpmf = lambda y: np.log(mass[y])


@given(st.integers(0, 10**6), st.integers(2, 3), st.integers(2, 4))
def test_an_arbitrary_rule_loses_under_every_exchangeable_law(seed, faces, n):
    def arbitrary(X_past, y_past, X_next, _):
        return Die(np.random.default_rng([seed, *(y_past + 1)]).dirichlet(np.ones(faces)))

    book = dutch_book(arbitrary, range(faces), n)
    assert book.table["q"] @ book.table["bet"] > 0
    # Every exchangeable law is a mixture of the uniform laws on the orderings of one sequence.
    assert (book.table["bet"].groupby(lambda sequence: str(sorted(sequence))).mean() < 0).all()


def test_there_is_no_book_against_bayes():
    book = dutch_book(rules.beta_bernoulli, [False, True], 6)
    assert (book.table["bet"] == 0).all()
    assert (book.expected_loss, book.loss_under([0.5, 0.5])) == (0, 0)
    assert "No Dutch book" in str(book)


def test_with_features_the_rows_move_with_their_outcomes():
    def by_group(X_past, y_past, X_next, seed):
        same = X_next == X_past.T
        return rules.Coin((1 + same @ y_past) / (2 + same.sum(axis=1)))

    def fading(X_past, y_past, X_next, seed):
        return rules.Coin(0.5 + 0.4 * X_next[:, 0] / (1 + len(y_past)))

    assert dutch_book(by_group, [0, 1], 3, X=[-1, 1]).expected_loss == 0
    book = dutch_book(fading, [0, 1], 2, X=[-1, 1])
    assert book.table["q"][1, 0, 1, 0] == pytest.approx(0.9 / 2 * 0.7 / 2)
    assert book.loss_under(np.full((2, 2), 0.25)) > 0


def test_an_impossible_past_is_not_asked_about():
    def copies(X_past, y_past, X_next, seed):
        assert len(set(y_past)) < 2
        return rules.Coin(y_past.mean() if len(y_past) else 0.5)

    assert dutch_book(copies, [0, 1], 4).table["q"].tolist() == [0.5, *[0] * 14, 0.5]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((rules.markov_coin, [0, 1], 17), ValueError, "limit is 65,536"),
        ((rules.markov_coin, [0, 1], 10**12), ValueError, "limit is 65,536"),
        ((rules.markov_coin, [0, 1, 1], 2), ValueError, "each once"),
        ((lambda *_: stats.poisson(1), [0, 1], 2), RuleError, "step 1 .* add up to"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        dutch_book(*arguments)


def test_loss_needs_a_distribution():
    with pytest.raises(ValueError, match="2 non-negative numbers"):
        dutch_book(rules.markov_coin, [0, 1], 3).loss_under([0.5, 0.6])
