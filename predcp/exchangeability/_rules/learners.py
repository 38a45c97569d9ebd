"""Teach, and ask, the online learners of scikit-learn and of River in one way."""

import inspect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from predcp.exchangeability._caller import UnusableAnswer
from predcp.exchangeability._rules.classes import by_succession

_TOTAL_ERROR = 1e-4
_LESSONS = 20
"""A learner that resamples its rows may skip some, but not so many."""


class _NotFitted(AttributeError):
    """It is of the same kind as scikit-learn's error."""


@dataclass(eq=False)
class SklearnLearner:
    model: Any
    classes: np.ndarray | None
    sd: float | None

    @property
    def predictor(self) -> Any:
        return self.model

    def is_classifier(self) -> bool:
        return hasattr(self.model, "predict_proba")

    def try_out(self) -> None:
        """Refuse a learner that no arguments of `from_online` would make into a rule."""
        if self.is_classifier():
            return
        if "classes" in inspect.signature(self.model.partial_fit).parameters:
            raise _no_probabilities(self.model, 'such as SGDClassifier(loss="log_loss")')
        if hasattr(self.model, "fit_predict") or not hasattr(self.model, "predict"):
            raise _unsupervised(self.model)

    def has_spread(self) -> bool:
        return (
            hasattr(self.model, "predict")
            and "return_std" in inspect.signature(self.model.predict).parameters
        )

    def learn(self, X: np.ndarray | None, y: np.ndarray) -> None:
        options = {} if self.classes is None else {"classes": self.classes}
        self.model.partial_fit(self._rows(X), np.array(y), **options)

    def mass(self, X: np.ndarray | None, counts: np.ndarray) -> np.ndarray:
        return _checked(np.asarray(self.model.predict_proba(self._rows(X)), dtype=float), len(counts))

    def distribution(self, X: np.ndarray | None) -> Any:
        if self.sd is None:
            return stats.norm(*self.model.predict(self._rows(X), return_std=True))
        return stats.norm(self.model.predict(self._rows(X)), self.sd)

    def _rows(self, X: np.ndarray | None) -> np.ndarray:
        """Without features there is a column of zeros, which leaves only the intercept to learn."""
        return np.zeros((1, 1)) if X is None else np.array(X)


@dataclass(eq=False)
class RiverLearner:
    model: Any
    classes: np.ndarray | None
    sd: float | None
    columns: tuple[str, ...] | None

    @property
    def predictor(self) -> Any:
        return self._nesting()[-1]

    def is_classifier(self) -> bool:
        return hasattr(self.predictor, "predict_proba_one")

    def has_spread(self) -> bool:
        return hasattr(self.predictor, "predict_dist_one")

    def try_out(self) -> None:
        """Refuse a learner that cannot predict y, or these classes. This spoils the copy.

        Every River classifier has `predict_proba_one`, and not all say truly whether they are binary. So the
        last step is shown a made-up row, of a class that it has not yet named.
        """
        last = self.predictor
        predicts = self.is_classifier() or self.has_spread() or hasattr(last, "predict_one")
        if not (predicts and getattr(last, "_supervised", True)):
            raise _unsupervised(last)
        if not self.is_classifier():
            return
        alone = RiverLearner(last, self.classes, None, None)
        x = defaultdict(lambda: 1.0, dict.fromkeys(self.columns or ["x0"], 1.0))
        known: set[Any] = set()
        try:
            answer = alone._answer(x)
            lacking = [y for y in ([] if self.classes is None else self.classes.tolist()) if y not in answer]
            for y in list(answer)[:1]:
                last.learn_one(x, y)
            known = set(answer)  # It takes this row, so from here a failure is due to the class.
            for y in lacking[:1] * _LESSONS:
                last.learn_one(x, y)
                if y in alone._answer(x):
                    return
        except UnusableAnswer:
            raise
        except Exception:
            pass  # If it needs real rows, `_answer` will judge it on those.
        if known and lacking:
            raise self._too_few_classes(known)

    def learn(self, X: np.ndarray | None, y: np.ndarray) -> None:
        self.model.learn_one(self._rows(X)[0], y.item())

    def mass(self, X: np.ndarray | None, counts: np.ndarray) -> np.ndarray:
        return np.array([self._completed(self._answer(x), counts) for x in self._rows(X)])

    def distribution(self, X: np.ndarray | None) -> Any:
        if self.sd is not None:
            if None in (means := [self.model.predict_one(x) for x in self._rows(X)]):
                raise _NotFitted("the learner predicts None")
            return stats.norm(means, self.sd)
        # A pipeline's own transform ends before a last step that is not a transformer.
        (*pipelines, last), rows = self._nesting(), self._rows(X)
        for pipeline in pipelines:
            rows = [pipeline.transform_one(x) for x in rows]
        normals = [last.predict_dist_one(x) for x in rows]
        return stats.norm([normal.mu for normal in normals], [normal.sigma for normal in normals])

    def _answer(self, x: dict[str, float]) -> Mapping[Any, float]:
        try:
            answer = self.model.predict_proba_one(x)
        except NotImplementedError:
            raise _no_probabilities(
                self.predictor,
                "such as OneVsRestClassifier for many classes, or in place of a vote, "
                "ensemble([from_online(member, classes=classes) for member in members])",
            ) from None
        if not isinstance(answer, Mapping):
            raise UnusableAnswer(
                f"gave a {type(answer).__name__} from predict_proba_one, and not a dict from each class to "
                "its probability. If it wraps a classifier, pass that"
            )
        # Labels are taught as numbers, so only a binary learner answers with True and False.
        binary = any(isinstance(label, bool) for label in answer)
        if binary and self.classes is not None and not np.isin(self.classes, (0, 1)).all():
            raise self._too_few_classes({0, 1})
        return answer

    def _too_few_classes(self, known: set[Any]) -> UnusableAnswer:
        classes = np.asarray(self.classes).tolist()
        remedy = (
            "For a binary classifier, code y as 0 and 1"
            if len(classes) <= 2
            else "Use one for many classes, or wrap a binary one in river.multiclass.OneVsRestClassifier"
        )
        return UnusableAnswer(
            f"is a {type(self.predictor).__name__} that predicts only the classes {sorted(known, key=str)}, "
            f"but classes is {classes}. {remedy}"
        )

    def _completed(self, answer: Mapping[Any, float], counts: np.ndarray) -> np.ndarray:
        """River knows only the classes that it has seen."""
        classes, mass = np.asarray(self.classes).tolist(), by_succession(counts)
        if strangers := answer.keys() - set(classes):
            raise UnusableAnswer(
                f"predicted {min(strangers, key=str)!r}, which is not in classes. "
                "List there every class that the learner knows"
            )
        if any(answer.values()):
            known = np.array([value in answer for value in classes]) | (counts > 0)
            given = np.array([[answer.get(value, 0.0) for value in classes]])
            mass[known] = _checked(given, len(classes))[0, known] * (1 - mass[~known].sum())
        return mass

    def _nesting(self) -> list[Any]:
        """Return the model, its last step if it is a pipeline, the last step of that, and so on."""
        models = [self.model]
        while isinstance(getattr(models[-1], "steps", None), dict):
            models.append([*models[-1].steps.values()][-1])
        return models

    def _rows(self, X: np.ndarray | None) -> list[dict[str, float]]:
        return [{}] if X is None else [named(row, self.columns) for row in X.tolist()]


def named(row: list[Any], columns: tuple[str, ...] | None) -> dict[str, Any]:
    names = [f"x{column}" for column in range(len(row))] if columns is None else columns
    if len(names) != len(row):
        raise UnusableAnswer(f"has {len(names)} names in columns, but X has {len(row)}. Pass list(X.columns)")
    return dict(zip(names, row, strict=True))


def _no_probabilities(model: Any, example: str) -> UnusableAnswer:
    return UnusableAnswer(
        f"is a {type(model).__name__} that gives a class but no probabilities. Use one that does, {example}"
    )


def _unsupervised(model: Any) -> UnusableAnswer:
    return UnusableAnswer(
        f"ends in a {type(model).__name__}, which does not learn to predict y from a row. "
        "Use a classifier or a regressor"
    )


def _checked(mass: np.ndarray, classes: int) -> np.ndarray:
    if mass.shape[1:] != (classes,) or not (np.abs(mass.sum(axis=1) - 1) < _TOTAL_ERROR).all():
        raise UnusableAnswer(
            f"gave the probabilities {mass[0]}, which are not a distribution over its {classes} classes. "
            "If it needs more rows before it can predict, give from_online a larger min_rows"
        )
    return mass
