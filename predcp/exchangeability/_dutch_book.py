"""Define the bet that a rule with finite outcomes accepts, and loses if the world is exchangeable."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from predcp._backend import inputs
from predcp._storage import Stored
from predcp.exchangeability import _arguments
from predcp.exchangeability._adapted import describe_outside
from predcp.exchangeability._arguments import Data, Folder, Seed
from predcp.exchangeability._caller import Caller, Rule, RuleError, rule_seeds
from predcp.exchangeability._estimate import is_rounding
from predcp.exchangeability._orderings import listed
from predcp.exchangeability._runner import Runner

MOST_SEQUENCES = 2**16
_TOTAL_ERROR = 1e-5
"""Probabilities in single precision miss a total of 1 by less than this."""


@dataclass(frozen=True, eq=False, repr=False)
class DutchBook(Stored):
    """This is a bet on the next n outcomes. If the rule is exchangeable, every payoff is zero.

    Attributes
    ----------
    table
        For each sequence: `q`, its probability under the rule; `q_bar`, the mean of q over its orderings; and
        `bet`, what the rule is paid if it occurs.
    expected_gain
        What the rule expects to win, by q.
    expected_loss
        What it loses on average if q_bar is true, which is what its opponent expects to win.
    outside_mass
        For a language model, the mean probability that fell outside the outcomes. Otherwise None.
    """

    table: pd.DataFrame
    expected_gain: float
    expected_loss: float
    _sequences: np.ndarray
    outside_mass: float | None = None

    def loss_under(self, probabilities: Any) -> float:
        """Return the rule's expected loss if outcomes are independent with these probabilities.

        With features, they are the joint probabilities, as rows of X by outcomes.
        """
        p = np.ravel(inputs.array(probabilities, "probabilities"))
        symbols = self._sequences.max() + 1
        if len(p) != symbols or (p < 0).any() or abs(p.sum() - 1) > _TOTAL_ERROR:
            raise ValueError(f"probabilities must be {symbols} non-negative numbers that add up to 1.")
        return float(0.0 - p[self._sequences].prod(axis=1) @ self.table["bet"])

    def __repr__(self) -> str:
        return self._summary() + describe_outside(self.outside_mass)

    def _summary(self) -> str:
        if not self.expected_loss:
            return f"No Dutch book: the rule is exchangeable over {self._sequences.shape[1]} outcomes."
        return (
            f"A Dutch book on {len(self.table)} sequences, "
            f"with payoffs up to {self.table['bet'].abs().max():.3g}. "
            f"The rule expects to win {self.expected_gain:.3g}, and its opponent expects it to lose "
            f"{self.expected_loss:.3g}."
        )


def dutch_book(
    rule: Rule,
    outcomes: Any,
    n: int,
    *,
    X: Any = None,
    cache: Folder = None,
    seed: Seed = None,
    executor: Any = None,
) -> DutchBook:
    """Return the bet r = a·q − q̄, with a = √(q·q̄ / q·q), on sequences of n outcomes.

    q is the rule's joint probability, and q̄ its mean over orderings. Both sides expect to win by their own
    beliefs, yet the rule's expected payoff is (a − 1)·p·q under any exchangeable law p: a loss, unless p
    rules out every sequence that q allows. A rule that uses its seed is taken at one seed.

    The other arguments are those of `check`.

    Parameters
    ----------
    outcomes : vector
        Every value that y can take.
    n : int
        The length of the sequences, of which there may be 65,536 at most.
    X : rows by columns
        For a rule with features, the rows that can occur. They are taken to be equally likely.

    Examples
    --------
    >>> from scipy import stats
    >>> def sticky(X_past, y_past, X_next, seed):
    ...     return stats.bernoulli(0.2 + 0.6 * y_past[-1] if len(y_past) else 0.5)
    >>> dutch_book(sticky, [0, 1], 3).loss_under([0.5, 0.5]) > 0
    True
    """
    values, n = _arguments.observations(outcomes, "outcomes"), inputs.count(n, "n", 2)
    if len(values) < 2 or len(set(values)) < len(values):
        raise ValueError("outcomes must list two or more values, each once. Pass np.unique(y).")
    rows = None if X is None else _arguments.features(X, "X")
    kinds = 1 if rows is None else len(rows)
    symbols = Data(np.tile(values, kinds), None if rows is None else rows.repeat(len(values), axis=0))
    if n * math.log2(len(symbols)) > math.log2(MOST_SEQUENCES):
        raise ValueError(
            f"n={n} gives {len(symbols)}^{n} sequences, and the limit is {MOST_SEQUENCES:,}. Use a smaller n."
        )
    runner = Runner(rule, cache, seed, executor)
    runner.abilities.admit(symbols.cycled(n), draws=False)
    q = runner.complete(partial(_joint, runner, symbols, kinds, n), symbols)

    sequences = _all_sequences(len(symbols), n)
    _, orbit, size = np.unique(np.sort(sequences, axis=1), axis=0, return_inverse=True, return_counts=True)
    q_bar = (np.bincount(orbit, q) / size)[orbit]
    # q̄ is a projection of q, so 1 − a² = |q − q̄|² / |q|², which does not cancel as a nears 1.
    gap = np.sum((q - q_bar) ** 2) / (q @ q)
    if is_rounding(np.sqrt(gap), 0.0):
        gap, q_bar = 0.0, q
    a = np.sqrt(1 - gap)
    shortfall = gap / (1 + a)
    levels = {f"y{i + 1}": symbols.y[sequences[:, i]] for i in range(n)}
    if rows is not None:
        levels |= {f"row{i + 1}": sequences[:, i] // len(values) for i in range(n)}
    index = pd.MultiIndex.from_frame(pd.DataFrame(levels))
    table = pd.DataFrame({"q": q, "q_bar": q_bar, "bet": (q - q_bar) - shortfall * q}, index=index)
    gain, loss = float(a * shortfall * (q @ q)), float(shortfall * (q @ q_bar))
    return DutchBook(table, gain, loss, sequences, runner.outside_mass)


@dataclass(frozen=True, eq=False)
class _Histories:
    """This task finds the probability of each row of X, chosen evenly, and outcome after each history."""

    symbols: Data
    kinds: int
    histories: np.ndarray
    seed: int

    def strata(self) -> list[int]:
        return list(map(len, self.histories))

    def items(self, caller: Caller, wanted: Sequence[int]) -> Iterator[list[float]]:
        by_row = np.arange(len(self.symbols)).reshape(self.kinds, -1)
        for history in self.histories[list(wanted)]:
            past, where = self.symbols[history], partial(self._where, history)
            # With no past, a prior may read the rows to be predicted, so they come one kind at a time.
            futures = [by_row.ravel()] if len(history) else by_row
            scores = [caller.score(past, self.symbols[future], self.seed, where) for future in futures]
            mass = np.exp(scores).reshape(by_row.shape)
            total = mass.sum(axis=1, keepdims=True)
            if np.abs(total - 1).max() > _TOTAL_ERROR:
                raise RuleError(
                    f"At {where()}, the rule's probabilities add up to {listed(total.ravel())}, not 1. "
                    "outcomes must list every value that a discrete rule can predict."
                )
            yield (mass / total / self.kinds).ravel().tolist()

    def _where(self, history: np.ndarray) -> str:
        return f"step {len(history) + 1} of the sequences that begin {listed(self.symbols.y[history])}"


def _joint(runner: Runner, symbols: Data, kinds: int, n: int) -> np.ndarray:
    """Return the probability of each of `_all_sequences`, never asking about a past of probability zero."""
    q, seed = np.ones(1), rule_seeds(runner.rng(), 1)[0]
    for past in range(n):
        histories = _all_sequences(len(symbols), past)[q > 0]
        tasks = [
            _Histories(symbols, kinds, histories[i : i + 32], seed) for i in range(0, len(histories), 32)
        ]
        conditional = np.zeros((len(q), len(symbols)))
        conditional[q > 0] = np.concatenate(runner.run(tasks, f"Step {past + 1} of {n}"))
        q = (q[:, None] * conditional).ravel()
    return q


def _all_sequences(symbols: int, length: int) -> np.ndarray:
    return np.arange(symbols**length)[:, None] // symbols ** np.arange(length)[::-1] % symbols
