"""Read densities and draws from whatever a rule returns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

type Rule = Callable[[np.ndarray | None, np.ndarray, np.ndarray | None, int], Any]


class UnusableAnswer(ValueError):
    """Its message completes the sentence "The rule …"."""


def rule_seeds(rng: np.random.Generator, size: int) -> list[int]:
    """Seeds that NumPy, scikit-learn, JAX and Stan all accept."""
    return rng.integers(1, 2**31, size).tolist()


def log_density(predictive: Any, y: Any) -> np.ndarray:
    """The log density or log mass. SciPy's newer discrete classes have both, and an infinite density."""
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
    """One log density for each value. Without features, they are asked for one number at a time."""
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


def draw(predictive: Any, rng: np.random.Generator) -> Any:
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
