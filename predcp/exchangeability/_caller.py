"""Call a rule, read densities and draws from its answer, and say where it was if it fails."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from predcp.exchangeability._adapted import abilities, remembering
from predcp.exchangeability._arguments import Data

type Rule = Callable[[np.ndarray | None, np.ndarray, np.ndarray | None, int], Any]
type Where = Callable[[], str]
"""Such a function describes the present fit. It is called only on failure, since text is slow to build."""


class RuleError(RuntimeError):
    """A rule raised, or returned something unusable. The message says at which ordering and step."""


class UnusableAnswer(ValueError):
    """Its message completes the sentence "The rule …"."""


class Caller:
    def __init__(self, rule: Rule) -> None:
        self.diagnostics: Counter[str] = Counter()
        self._rule, self._abilities = remembering(rule, self.diagnostics), abilities(rule)

    def score(self, past: Data, future: Data, seed: int, where: Where) -> list[float]:
        """Return the log density of each future row, from one fit."""
        return self._ask(past, future.X, seed, where, lambda predictive: _scores(predictive, future))

    def draw(
        self, past: Data, X_next: np.ndarray | None, seed: int, rng: np.random.Generator, where: Where
    ) -> Any:
        return self._ask(past, X_next, seed, where, lambda predictive: _draw(predictive, rng))

    def along(
        self, sequences: Sequence[Data], seeds: Sequence[int], first: int, where: Callable[..., str]
    ) -> Iterator[list[float]]:
        """Score whole sequences. `where(k)` describes the kth, and `where(k, past)` one of its steps."""
        try:
            passes = list(self._abilities.along(sequences, seeds, first, self.diagnostics))
        except Exception as error:
            raise _failure(error, where(0), seeds[0]) from error
        for k, (rows, steps) in enumerate(zip(sequences, passes, strict=True)):
            scores: list[float] = []
            try:
                for score, y in zip(steps, rows.y[first:], strict=True):
                    scores.append(_usable(float(score), y))
            except Exception as error:
                past = first + len(scores)
                raise _failure(error, where(k, past), seeds[k], empty=not past) from error
            yield scores

    def _ask[T](self, past: Data, X_next: Any, seed: int, where: Where, read: Callable[[Any], T]) -> T:
        try:
            predictive = self._rule(past.X, past.y, X_next, seed)
            if counts := diagnostics(predictive):
                self.diagnostics.update({name: int(count) for name, count in counts.items()})
            return read(predictive)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in a Rust sampler is not an Exception.
            raise _failure(error, where(), seed, empty=not len(past)) from error


def _failure(error: BaseException, place: str, seed: int, empty: bool = False) -> RuleError:
    what = error if isinstance(error, UnusableAnswer) else f"raised {type(error).__name__}: {error}"
    hint = " The past was empty: there a rule must predict from its prior." if empty else ""
    return RuleError(f"At {place}, with seed {seed}, the rule {str(what).rstrip('.')}.{hint}")


def rule_seeds(rng: np.random.Generator, size: int) -> list[int]:
    """Return seeds that NumPy, scikit-learn, JAX and Stan all accept."""
    return rng.integers(1, 2**31, size).tolist()


def log_density(predictive: Any, y: Any) -> np.ndarray:
    """Return the log density or mass. SciPy's newer discrete classes have both, and an infinite density."""
    logpdf, logpmf = getattr(predictive, "logpdf", None), getattr(predictive, "logpmf", None)
    if (method := logpdf or logpmf) is None:
        raise UnusableAnswer(
            f"returned a {type(predictive).__name__}, which has no logpdf or logpmf. "
            "Return a distribution, such as scipy.stats.norm(mean, sd)"
        )
    values = np.asarray(method(y), dtype=float)
    if logpdf and logpmf and np.isposinf(values).any():
        mass = logpmf(y)
        return np.where(np.isfinite(mass), mass, values)
    return values


def log_scores(predictive: Any, y: np.ndarray, *, by_row: bool) -> np.ndarray:
    """Return one log density for each value. Without features, they are asked for one at a time."""
    if by_row or len(y) == 1:
        return _shaped(log_density(predictive, y if by_row else y[0]), len(y), "log densities")
    return np.concatenate([_shaped(log_density(predictive, value), 1, "log densities") for value in y])


def variates(predictive: Any, rng: np.random.Generator) -> np.ndarray:
    if not hasattr(predictive, "rvs"):
        raise UnusableAnswer(
            f"returned a {type(predictive).__name__}, which has no rvs. "
            "To be simulated, it needs rvs(random_state=…)"
        )
    return np.asarray(predictive.rvs(random_state=rng))


def _draw(predictive: Any, rng: np.random.Generator) -> Any:
    value = _shaped(variates(predictive, rng), 1, "draws")[0]
    if not np.isfinite(value):
        raise UnusableAnswer(f"drew {value}. Check the parameters of its distribution")
    return value


def diagnostics(predictive: Any) -> Mapping[str, int]:
    return getattr(predictive, "diagnostics", None) or {}


def _shaped(values: np.ndarray, rows: int, what: str) -> np.ndarray:
    if values.shape != (rows,) and not values.size == rows == 1:
        raise UnusableAnswer(
            f"gave {what} of shape {values.shape} for {rows} row(s). "
            f"Its distribution must have shape ({rows},): one for each row to be predicted"
        )
    return values.reshape(rows)


def _scores(predictive: Any, future: Data) -> list[float]:
    scores = log_scores(predictive, future.y, by_row=future.X is not None).tolist()
    return [_usable(score, future.y[row]) for row, score in enumerate(scores)]


def _usable(score: float, y: Any) -> float:
    if not score < math.inf:
        raise UnusableAnswer(
            f"gave a log density of {'NaN' if math.isnan(score) else '+inf'} for y = {y}. "
            "Check the parameters of its distribution, such as a scale of zero"
        )
    return score
