"""Define a rule from a function that scores every row of a sequence in one call."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from predcp.exchangeability import _arguments
from predcp.exchangeability._adapted import Adapted, Tally
from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import Rule, UnusableAnswer
from predcp.exchangeability._rules.mixture import Mixture

_LEAK = 1e-3
"""A change in a score that is below this, in nats, may be rounding."""
_SEEDS, _SURE = 16, 10
"""Over so many seeds, a mean change of so many standard errors is not noise."""
_NO_DRAWS = (
    "comes from from_sequence, so it scores data but cannot draw any, as this check needs. Use check or "
    "dutch_book, or write it as rule(X_past, y_past, X_next, seed), returning a distribution with rvs"
)


def from_sequence(f: Callable[[np.ndarray | None, np.ndarray, int], Any]) -> Rule:
    """Return the rule whose scores `f(X, y, seed)` gives: log s(y_i | rows before i), for every i.

    `check` calls it once for each run of an ordering. `dutch_book`, `exact=True` and the wrappers ask for
    single predictions, each of which takes a call of its own. The checks that simulate refuse it.

    `f` gets read-only NumPy arrays, and X is None without features. Its ith score must not read a later row,
    which a check first tests by changing the later half of the data.

    Examples
    --------
    >>> from predcp.exchangeability import check
    >>> def urn(X, y, seed):
    ...     heads = (1 + y.cumsum() - y) / (2 + np.arange(len(y)))
    ...     return np.log(np.where(y, heads, 1 - heads))
    >>> check(from_sequence(urn), [1, 0, 0, 1, 1], seed=0).verdict
    'exchangeable'
    """
    _arguments.function(f, "f", "X, y, seed")
    return _Sequence(f)


@dataclass(eq=False)
class _Sequence(Adapted):
    f: Any
    batch = 1

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> Mixture:
        return _Appended(None if X_next is None else len(X_next), {}, self, X_past, y_past, X_next, seed)

    def admit(self, rows: Data | None, draws: bool) -> None:
        if draws:
            raise TypeError(f"rule {_NO_DRAWS}.")
        if rows is not None and (row := self._looks_ahead(rows)) is not None:
            raise ValueError(
                f"f's score of row {row} changed when only later rows did. Each score must be "
                "log s(y_i | rows before i): check f's masks, and anything that it computes from all of y."
            )

    def along(self, sequences: Sequence[Data], seeds: Sequence[int], first: int, tally: Tally) -> list[Any]:
        return [self.scores(rows, seed)[first:] for rows, seed in zip(sequences, seeds, strict=True)]

    def scores(self, rows: Data, seed: int) -> np.ndarray:
        scores = np.asarray(self.f(rows.X, rows.y, seed), dtype=float)
        if scores.shape != rows.y.shape:
            raise UnusableAnswer(
                f"gave scores of shape {scores.shape} for {len(rows)} row(s). "
                "f must return one log density for each row, the first included"
            )
        return scores

    def _looks_ahead(self, rows: Data) -> int | None:
        """Return an early row whose score follows the order of the later half, or its values of y."""
        half, steps = len(rows) // 2, np.arange(len(rows))
        changes = [rows[np.r_[steps[:half], steps[half:][::-1]]]]
        changes += [Data(np.where(steps < half, rows.y, y), rows.X) for y in (rows.y.min(), rows.y.max())]

        def early(rows: Data, seeds: int) -> np.ndarray:
            return np.array([self.scores(rows[:], 1 + seed)[:half].copy() for seed in range(seeds)])

        # A failure on the data will be reported with its place, and one on made-up data is no fault.
        with suppress(Exception), np.errstate(all="ignore"):
            usual = early(rows, 1)
            least = _LEAK * np.maximum(1, np.abs(usual[0]))
            for changed in changes:
                if (np.abs(early(changed, 1) - usual) > least).any():
                    # Later rows may only have changed which random numbers an early one gets.
                    a, b = early(rows, _SEEDS), early(changed, _SEEDS)
                    moved = np.abs((a - b).mean(axis=0)) > least + _SURE * stats.sem(a - b)
                    if moved.any():
                        return int(moved.argmax())
        return None


@dataclass(eq=False, repr=False)
class _Appended(Mixture):
    """The density of a value is the last score of the sequence that ends in it."""

    _rule: _Sequence
    _X_past: Any
    _y_past: np.ndarray
    _X_next: Any
    _seed: int

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        return np.array([[self._last(row, value) for row, value in enumerate(y)]])

    def _last(self, row: int, value: Any) -> float:
        X = None if self.rows is None else np.vstack([self._X_past, self._X_next[row]])
        return self._rule.scores(Data(np.append(self._y_past, value), X)[:], self._seed)[-1]

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        raise UnusableAnswer(_NO_DRAWS)
