"""Call a rule, and say where it was if it fails."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from predcp.exchangeability import _predictive
from predcp.exchangeability._arguments import Data
from predcp.exchangeability._predictive import Rule, UnusableAnswer

type Where = Callable[[], str]
"""Describes the present fit. It is called only on failure, since text is slow to build."""


class RuleError(RuntimeError):
    """A rule raised, or returned something unusable. The message says at which ordering and step."""


class Caller:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.diagnostics: Counter[str] = Counter()

    def score(self, past: Data, future: Data, seed: int, where: Where) -> list[float]:
        """The log density of each future row, from one fit."""
        return self._ask(past, future.X, seed, where, lambda predictive: _scores(predictive, future))

    def draw(
        self, past: Data, X_next: np.ndarray | None, seed: int, rng: np.random.Generator, where: Where
    ) -> Any:
        return self._ask(past, X_next, seed, where, lambda predictive: _predictive.draw(predictive, rng))

    def _ask[T](self, past: Data, X_next: Any, seed: int, where: Where, read: Callable[[Any], T]) -> T:
        try:
            predictive = self.rule(past.X, past.y, X_next, seed)
            if counts := _predictive.diagnostics(predictive):
                self.diagnostics.update({name: int(count) for name, count in counts.items()})
            return read(predictive)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in a Rust sampler is not an Exception.
            what = error if isinstance(error, UnusableAnswer) else f"raised {type(error).__name__}: {error}"
            hint = "" if len(past) else " The past was empty: there a rule must predict from its prior."
            message = f"At {where()}, with seed {seed}, the rule {str(what).rstrip('.')}.{hint}"
            raise RuleError(message) from error


def _scores(predictive: Any, future: Data) -> list[float]:
    scores = _predictive.log_scores(predictive, future.y, by_row=future.X is not None).tolist()
    for row, score in enumerate(scores):
        if not score < math.inf:
            raise UnusableAnswer(
                f"gave a log density of {'NaN' if math.isnan(score) else '+inf'} for y = {future.y[row]}. "
                "Check the parameters of its distribution, such as a scale of zero"
            )
    return scores
