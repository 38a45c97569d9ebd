"""Check the arguments that the checks share."""

from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from predcp._backend import inputs

type Folder = str | PathLike[str] | None
type Seed = int | np.random.Generator | None

SMALLEST_LEVEL = 1e-4
"""A permutation test needs some 1/level shuffles to reach a level."""


@dataclass(eq=False, slots=True)
class Data:
    """These rows are read-only, so that a rule cannot change what later steps see."""

    y: np.ndarray
    X: np.ndarray | None

    def __len__(self) -> int:
        return len(self.y)

    @classmethod
    def copied(cls, y: Any, X: Any) -> "Data":
        """Copy the arguments of a rule, which a user who calls it may give as lists."""
        return cls(np.array(y), None if X is None else np.array(X))

    def __getitem__(self, rows: Any) -> "Data":
        return Data(_read_only(self.y[rows]), None if self.X is None else _read_only(self.X[rows]))

    def cycled(self, length: int) -> "Data":
        return self[np.arange(length) % len(self)]


def data(y: Any, X: Any, *, least: int, prefix: str = "") -> Data:
    """Rows are paired by position, whatever their index."""
    values = observations(y, f"{prefix}y")
    if len(values) < least:
        raise ValueError(f"{prefix}y has {len(values)} value(s). Pass at least {least}.")
    rows = None if X is None else features(X, f"{prefix}X")
    if rows is not None and len(rows) != len(values):
        raise ValueError(
            f"{prefix}X has {len(rows)} rows, but y has {len(values)} values. Pass one row of X for each."
        )
    return Data(values, rows)


def observations(y: Any, name: str) -> np.ndarray:
    """Return a vector: int64 if it came as integers or booleans, so that it can index; else float64."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    try:
        values = _dense(y, name)
    except TypeError as error:
        raise TypeError(f"{name} must hold numbers. Encode class labels with pd.factorize.") from error
    if values.ndim not in (1, 2) or values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be a vector, but has shape {values.shape}. Pass one value per row.")
    whole = pd.api.types.infer_dtype(np.ravel(y)) in ("integer", "boolean")
    return values.ravel().astype(np.int64 if whole else np.float64)


def features(X: Any, name: str) -> np.ndarray:
    """Return float64 rows by columns. A vector is one column."""
    values = _dense(X, name)
    if values.ndim not in (1, 2) or values.size == 0:
        raise ValueError(f"{name} must be rows by columns, but has shape {values.shape}. Reshape it.")
    return np.array(values.reshape(len(values), -1), order="C")


def columns(value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None
    if isinstance(value, str) or not np.iterable(value) or len(set(names := tuple(value))) < len(names):
        raise ValueError("columns must list a different name for each column of X. Pass list(X.columns).")
    return names


def level(value: Any) -> float:
    checked = inputs.number(value, "level", above=0, below=0.5)
    if checked < SMALLEST_LEVEL:
        raise ValueError(f"level must be at least {SMALLEST_LEVEL:g}, not {value}.")
    return checked


class Chain(NamedTuple):
    draws: int
    tune: int
    target_accept: float


def chain(draws: Any, tune: Any, target_accept: Any) -> Chain:
    accept = inputs.number(target_accept, "target_accept", above=0, below=1)
    return Chain(inputs.count(draws, "draws"), inputs.count(tune, "tune"), accept)


def function(value: Any, name: str, signature: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function {name}({signature}), not a {type(value).__name__}.")


def fallback(value: Any) -> None:
    if value is not None and not (hasattr(value, "logpdf") or hasattr(value, "logpmf")):
        raise TypeError("fallback must be a distribution, such as scipy.stats.norm(0, 10).")


def rule(value: Any, name: str = "rule") -> Any:
    """Models are callable too, in ways that would fail obscurely at the first step."""
    if not callable(value) or hasattr(value, "free_RVs") or hasattr(value, "save_pretrained"):
        raise TypeError(
            f"{name} must be a function of (X_past, y_past, X_next, seed), not a {type(value).__name__}. "
            "Make one from a model with from_pymc, from_stan, from_sklearn, from_online or from_transformers."
        )
    return value


def executor(value: Any) -> Any:
    found = value.get_executor() if hasattr(value, "get_executor") else value
    if value is not None and not hasattr(found, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures executor or a Dask client, not {value!r}. "
            "For two processes, pass ProcessPoolExecutor(2)."
        )
    return found


def entropy(seed: Seed) -> int:
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    return inputs.count(seed, "seed", 0)


def _dense(value: Any, name: str) -> np.ndarray:
    values = inputs.array(value, name)
    return np.asarray(values.toarray() if sparse.issparse(values) else values)


def _read_only(values: np.ndarray) -> np.ndarray:
    values.setflags(write=False)
    return values
