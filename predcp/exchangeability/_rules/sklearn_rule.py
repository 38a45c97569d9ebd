"""Define a rule from a scikit-learn estimator."""

import inspect
import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from predcp._backend import inputs
from predcp.exchangeability import _arguments
from predcp.exchangeability._caller import Rule, UnusableAnswer
from predcp.exchangeability._rules.classes import ClassProbabilities, by_succession, labels_of
from predcp.exchangeability._rules.process_state import global_seed


def from_sklearn(estimator: Any, *, classes: Any = None, min_rows: int = 1, fallback: Any = None) -> Rule:
    """Return the rule that fits a fresh clone of the estimator to each past.

    A classifier predicts by `predict_proba`. Of K classes, each that the n past rows lack gets probability
    1/(n + K), and the others share the rest. Until two classes have been seen, every class gets
    (count + 1)/(n + K).

    A regressor predicts a normal from `predict(X, return_std=True)`. That sd must include the noise, so a
    Gaussian process needs a `WhiteKernel`. With no past it is asked unfitted, which gives its prior.

    Parameters
    ----------
    estimator : estimator or pipeline
        The rule's seed sets any `random_state` of None in it, any generator that it makes without a seed,
        and the global ones. As those belong to the process, threads take turns and `n_jobs` is ignored. To
        fit in parallel, use processes.
    classes : vector
        For a classifier, every value that y can take.
    min_rows : int
        The fewest rows to which the estimator can be fitted.
    fallback : distribution
        The prediction from fewer rows than that, such as `scipy.stats.norm(0, 10)`. A classifier needs none.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> rule = from_sklearn(LogisticRegression(), classes=[0, 1])
    >>> np.exp(rule(np.array([[0.3]]), np.array([1]), np.array([[2.0]]), 0).logpmf(1)).round(3)
    array([0.667])
    """
    from sklearn.base import clone

    estimator, min_rows = clone(estimator), inputs.count(min_rows, "min_rows")
    _arguments.fallback(fallback)
    if hasattr(estimator, "predict_proba"):
        if classes is None:
            raise ValueError("classes is needed, since a prefix may lack some. Pass classes=np.unique(y).")
        classes = np.unique(_arguments.observations(classes, "classes"))
        if len(classes) > 2 and _is_binary(estimator):
            raise ValueError(
                f"estimator: this {type(estimator).__name__} takes only two classes, but classes has "
                f"{len(classes)}. Wrap it in sklearn.multiclass.OneVsRestClassifier."
            )
        return _Classifier(estimator, min_rows, fallback, classes)
    last = estimator
    while hasattr(last, "steps"):
        last = last.steps[-1][1]
    parameters = inspect.signature(last.predict).parameters if hasattr(last, "predict") else {}
    if "return_std" not in parameters:
        raise TypeError(
            f"estimator: {type(last).__name__} has neither predict_proba nor predict(X, return_std=True), "
            "so it predicts no distribution. Use one that does, or write a rule that adds noise to it."
        )
    if classes is not None:
        raise ValueError(f"classes was given, but {type(last).__name__} is a regressor. Leave it out.")
    return _Regressor(estimator, min_rows, fallback)


def _is_binary(estimator: Any) -> bool:
    with suppress(AttributeError):  # It has no tags.
        return not estimator.__sklearn_tags__().classifier_tags.multi_class
    return False


@dataclass(eq=False)
class _Refitted:
    estimator: Any
    min_rows: int
    fallback: Any

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> Any:
        if X_next is None:
            raise UnusableAnswer("is a scikit-learn estimator, which needs features. Pass X")
        if self.fallback is not None and len(y_past) < self.min_rows:
            return self.fallback
        with global_seed(seed), _in_one_process():
            return self._predict(np.array(X_past), np.array(y_past), np.array(X_next), seed)

    def _predict(self, X_past: np.ndarray, y_past: np.ndarray, X_next: np.ndarray, seed: int) -> Any:
        raise NotImplementedError

    def _fresh(self, seed: int) -> Any:
        from sklearn.base import clone

        estimator = clone(self.estimator)
        settings = estimator.get_params()
        unset = [
            name for name in settings if name.split("__")[-1] == "random_state" and settings[name] is None
        ]
        seeds = itertools.count(seed)
        estimator.set_params(**dict(zip(unset, seeds, strict=False)))
        # Splitters and a search's candidates are not among the settings. A frozen estimator is not a copy.
        originals = {id(part) for part in _parts(self.estimator)}
        for part in _parts(estimator):
            if getattr(part, "random_state", 0) is None and id(part) not in originals:
                part.random_state = next(seeds)
        return estimator


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if hasattr(value, "get_params") and not isinstance(value, type):
        value = value.get_params(deep=False)
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _parts(part)


def _in_one_process() -> Any:
    from joblib import parallel_config  # type: ignore[import-untyped]

    return parallel_config(backend="sequential")


class _Regressor(_Refitted):
    def _predict(self, X_past: np.ndarray, y_past: np.ndarray, X_next: np.ndarray, seed: int) -> Any:
        estimator = self._fresh(seed)
        if len(y_past) >= self.min_rows:
            return stats.norm(*estimator.fit(X_past, y_past).predict(X_next, return_std=True))
        try:
            return stats.norm(*estimator.predict(X_next, return_std=True))
        except AttributeError as error:  # NotFittedError is one.
            raise UnusableAnswer(
                f"cannot predict from {len(y_past)} rows. "
                "Give from_sklearn a fallback, such as fallback=scipy.stats.norm(0, 10)"
            ) from error


@dataclass(eq=False)
class _Classifier(_Refitted):
    classes: np.ndarray

    def _predict(self, X_past: np.ndarray, y_past: np.ndarray, X_next: np.ndarray, seed: int) -> Any:
        labels = labels_of(self.classes, y_past)
        counts = np.bincount(labels, minlength=len(self.classes))
        mass = np.tile(by_succession(counts), (len(X_next), 1))
        if (seen := counts > 0).sum() > 1 and len(y_past) >= self.min_rows:
            # Settings such as class_weight name the classes, but fractions are not accepted as classes.
            names = self.classes if (self.classes % 1 == 0).all() else np.arange(len(self.classes))
            fitted = self._fresh(seed).fit(X_past, y_past if names is self.classes else labels)
            # A frozen estimator knows the classes of its own data, whichever the past has.
            known = labels_of(names, getattr(fitted, "classes_", names[seen]))
            mass[:, known] = fitted.predict_proba(X_next) * (1 - np.delete(mass[0], known).sum())
        return ClassProbabilities(self.classes, mass)
