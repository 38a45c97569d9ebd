"""Teach, and ask, the online learners of scikit-learn and of River in one way."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from predcp.exchangeability._caller import UnusableAnswer
from predcp.exchangeability._rules.classes import by_succession

_TOTAL_ERROR = 1e-4


@dataclass(eq=False)
class SklearnLearner:
    model: Any
    classes: np.ndarray | None
    sd: float | None

    def is_classifier(self) -> bool:
        return hasattr(self.model, "predict_proba")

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

    def is_classifier(self) -> bool:
        return hasattr(self._last(), "predict_proba_one")

    def has_spread(self) -> bool:
        return hasattr(self._last(), "predict_dist_one")

    def learn(self, X: np.ndarray | None, y: np.ndarray) -> None:
        self.model.learn_one(self._rows(X)[0], y.item())

    def mass(self, X: np.ndarray | None, counts: np.ndarray) -> np.ndarray:
        return np.array([self._completed(self.model.predict_proba_one(x), counts) for x in self._rows(X)])

    def distribution(self, X: np.ndarray | None) -> Any:
        if self.sd is not None:
            return stats.norm([self.model.predict_one(x) for x in self._rows(X)], self.sd)
        # A pipeline's own transform ends before a last step that is not a transformer.
        last = self._last()
        rows = self._rows(X) if last is self.model else map(self.model.transform_one, self._rows(X))
        normals = [last.predict_dist_one(x) for x in rows]
        return stats.norm([normal.mu for normal in normals], [normal.sigma for normal in normals])

    def _completed(self, answer: dict[Any, float], counts: np.ndarray) -> np.ndarray:
        """River knows only the classes that it has seen."""
        classes, mass = np.asarray(self.classes).tolist(), by_succession(counts)
        if strangers := answer.keys() - set(classes):
            raise UnusableAnswer(
                f"predicted {min(strangers, key=str)!r}, which is not in classes. "
                "For a binary classifier, code y as 0 and 1"
            )
        if any(answer.values()):
            known = np.array([value in answer for value in classes]) | (counts > 0)
            given = np.array([[answer.get(value, 0.0) for value in classes]])
            mass[known] = _checked(given, len(classes))[0, known] * (1 - mass[~known].sum())
        return mass

    def _last(self) -> Any:
        model = self.model
        while isinstance(getattr(model, "steps", None), dict):
            *_, model = model.steps.values()
        return model

    def _rows(self, X: np.ndarray | None) -> list[dict[str, float]]:
        return [{}] if X is None else [named(row, self.columns) for row in X.tolist()]


def named(row: list[Any], columns: tuple[str, ...] | None) -> dict[str, Any]:
    names = [f"x{column}" for column in range(len(row))] if columns is None else columns
    if len(names) != len(row):
        raise UnusableAnswer(f"has {len(names)} names in columns, but X has {len(row)}. Pass list(X.columns)")
    return dict(zip(names, row, strict=True))


def _checked(mass: np.ndarray, classes: int) -> np.ndarray:
    if mass.shape[1:] != (classes,) or not (np.abs(mass.sum(axis=1) - 1) < _TOTAL_ERROR).all():
        raise UnusableAnswer(
            f"gave the probabilities {mass[0]}, which are not a distribution over its {classes} classes. "
            "If it needs more rows before it can predict, give from_online a larger min_rows"
        )
    return mass
