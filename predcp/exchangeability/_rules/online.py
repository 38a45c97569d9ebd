"""Define a rule from a learner that takes one row at a time."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from predcp._backend import inputs
from predcp.exchangeability import _arguments
from predcp.exchangeability._adapted import Adapted, Tally
from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import Rule, UnusableAnswer, log_scores
from predcp.exchangeability._rules.classes import ClassProbabilities, by_succession, labels_of
from predcp.exchangeability._rules.copies import seeded_copy
from predcp.exchangeability._rules.learners import RiverLearner, SklearnLearner
from predcp.exchangeability._rules.process_state import global_seed


def from_online(
    factory: Any,
    *,
    classes: Any = None,
    sd: float | None = None,
    min_rows: int = 0,
    fallback: Any = None,
    columns: Sequence[str] | None = None,
) -> Rule:
    """Return the rule that updates one learner with each row in turn, so that an ordering takes n updates.

    A learner has scikit-learn's `partial_fit`, or River's `learn_one`. A classifier predicts by its
    probabilities. Of K classes, each that River leaves out because the n past rows lack it gets 1/(n + K).
    Where a classifier cannot yet predict, every class gets (count + 1)/(n + K).

    Parameters
    ----------
    factory : callable, or a learner
        `factory()` or `factory(seed)` returns a learner, of which only copies are taught. The rule's seed
        sets the global generators, and every generator of Python's or NumPy's that has no seed of its own.
    classes : vector
        For a classifier, every value that y can take.
    sd : float
        For a regressor, the sd of a normal about its prediction. Without it the regressor must give its
        own, by `predict(X, return_std=True)` or `predict_dist_one`.
    min_rows : int
        The fewest rows from which the learner is asked to predict.
    fallback : distribution
        The prediction from fewer rows than that, or from none if the learner refuses. Only a regressor
        needs one.
    columns : list of str
        For River, the names of the columns of X. By default they are x0, x1 and so on.

    Examples
    --------
    >>> from sklearn.linear_model import SGDClassifier
    >>> from predcp.exchangeability import check
    >>> rule = from_online(lambda: SGDClassifier("log_loss", alpha=0.5), classes=[0, 1])
    >>> check(rule, [1, 0, 0, 1], [0.9, -1.2, 0.1, 2.0], permutations=8, replicates=1, seed=0).verdict
    'not exchangeable'
    """
    if not (callable(factory) or _is_learner(factory)):
        raise TypeError(f"factory must be a function that returns an online learner, not {factory!r}.")
    _arguments.fallback(fallback)
    rule = _Online(
        factory,
        None if classes is None else np.unique(_arguments.observations(classes, "classes")),
        None if sd is None else inputs.number(sd, "sd", above=0),
        inputs.count(min_rows, "min_rows", 0),
        fallback,
        _arguments.columns(columns),
    )
    learner = rule.fresh(0)
    name = type(learner.predictor).__name__
    try:
        with global_seed(0):
            learner.try_out()
    except UnusableAnswer as error:
        raise ValueError(f"factory: the learner {error}.") from None
    if learner.is_classifier():
        if classes is None:
            raise ValueError("classes is needed, since a prefix may lack some. Pass classes=np.unique(y).")
        if sd is not None:
            raise ValueError(f"sd was given, but {name} is a classifier. Leave it out.")
    elif classes is not None:
        raise ValueError(
            f"classes was given, but {name} gives no probabilities. For a regressor, leave it out."
        )
    elif sd is None and not learner.has_spread():
        raise ValueError(f"sd is needed, since {name} predicts only a mean. Pass the sd of the noise.")
    return rule


@dataclass(eq=False)
class _Online(Adapted):
    factory: Any
    classes: np.ndarray | None
    sd: float | None
    min_rows: int
    fallback: Any
    columns: tuple[str, ...] | None
    batch = 1

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> Any:
        return _Incremental(self)(X_past, y_past, X_next, seed)

    def remembering(self, tally: Tally) -> Rule:
        return _Incremental(self)

    def along(self, sequences: Sequence[Data], seeds: Sequence[int], first: int, tally: Tally) -> list[Any]:
        return [self._scores(rows, seed, first) for rows, seed in zip(sequences, seeds, strict=True)]

    def _scores(self, rows: Data, seed: int, first: int) -> Iterator[float]:
        training = _Training(self, seed)
        for past in range(first, len(rows)):
            training.catch_up(rows[:past])
            row = rows[past : past + 1]
            yield log_scores(training.predict(row.X), row.y, by_row=row.X is not None)[0]

    def fresh(self, seed: int) -> SklearnLearner | RiverLearner:
        """A factory may hand out one object, or one optimiser, every time. So what it returns is copied."""
        with global_seed(seed):
            model = _made(self.factory, seed)
        model = seeded_copy(model, seed)
        if hasattr(model, "learn_one"):
            return RiverLearner(model, self.classes, self.sd, self.columns)
        if hasattr(model, "partial_fit"):
            return SklearnLearner(model, self.classes, self.sd)
        raise TypeError(
            f"factory gave a {type(model).__name__}, which has neither partial_fit nor learn_one. "
            "To refit it to each past, use from_sklearn."
        )


def _is_learner(value: Any) -> bool:
    return not isinstance(value, type) and (hasattr(value, "learn_one") or hasattr(value, "partial_fit"))


def _made(factory: Any, seed: int) -> Any:
    if _is_learner(factory):
        return factory
    parameters = inspect.signature(factory).parameters.values()
    needed = [x for x in parameters if x.default is x.empty and x.kind < x.VAR_POSITIONAL]
    if needed:
        return factory(seed)
    return factory(**{x.name: seed for x in parameters if x.name == "seed" and x.default in (None, x.empty)})


class _Training:
    """This holds a learner and how far it has come. Each update and each prediction has a seed of its own."""

    def __init__(self, rule: _Online, seed: int) -> None:
        self._rule, self._seed, self._learner, self._taught = rule, seed, rule.fresh(seed), 0
        self._counts = np.zeros(0 if rule.classes is None else len(rule.classes), dtype=int)

    def catch_up(self, past: Data) -> None:
        for step in range(self._taught, len(past)):
            row, classes = past[step : step + 1], self._rule.classes
            y = row.y
            if classes is not None:
                self._counts[labels := labels_of(classes, y)] += 1
                y = classes[labels]
            with global_seed((self._seed + 2 * step + 2) % 2**32):
                self._learner.learn(row.X, y)
        self._taught = len(past)

    def predict(self, X_next: np.ndarray | None) -> Any:
        rule, why = self._rule, ""
        if self._taught >= rule.min_rows:
            try:
                with global_seed((self._seed + 2 * self._taught + 1) % 2**32):
                    if rule.classes is None:
                        return self._learner.distribution(X_next)
                    return ClassProbabilities(rule.classes, self._learner.mass(X_next, self._counts))
            except AttributeError as error:  # scikit-learn's NotFittedError is one.
                if self._taught:
                    raise
                why = f" ({type(error).__name__}: {error})"
        if rule.fallback is not None:
            return rule.fallback
        if rule.classes is None:
            raise UnusableAnswer(
                f"cannot predict from {self._taught} rows{why}. "
                "Give from_online a fallback, such as fallback=scipy.stats.norm(0, 10)"
            )
        rows = 1 if X_next is None else len(X_next)
        return ClassProbabilities(rule.classes, np.tile(by_succession(self._counts), (rows, 1)))


class _Incremental:
    """This rule goes on with the last learner, if the past continues the last past."""

    def __init__(self, rule: _Online) -> None:
        self._rule = rule
        self._last: tuple[int, Data, _Training] | None = None

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> Any:
        past = Data.copied(y_past, X_past)
        last, self._last = self._last, None  # An update that fails leaves its learner unusable.
        training = (
            last[2] if last and last[0] == seed and _begins(past, last[1]) else _Training(self._rule, seed)
        )
        training.catch_up(past)
        self._last = seed, past, training
        return training.predict(None if X_next is None else np.asarray(X_next))


def _begins(rows: Data, start: Data) -> bool:
    head = rows[: len(start)]
    return np.array_equal(head.y, start.y) and np.array_equal(np.asarray(head.X), np.asarray(start.X))
