"""Turn what users pass into float64 arrays or frozen graphs, or say what is wrong with it."""

import numbers
import os
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from scipy import sparse

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, freeze, is_fixed, known_shape

type Sign = Literal["any", "non-negative", "positive"]


def warn(message: str) -> None:
    """Attribute the warning to the user's own line."""
    warnings.warn(message, stacklevel=2, skip_file_prefixes=(f"{Path(__file__).parents[1]}{os.sep}",))


def choice(value: Any, name: str, known: Collection[str]) -> str:
    """Return one of the known strings, whatever its letter case."""
    if isinstance(value, str) and value.lower() in known:
        return value.lower()
    raise ValueError(f"{name} must be one of {', '.join(map(repr, known))}, not {value!r}.")


def number(value: Any, name: str, *, above: float = -np.inf, below: float = np.inf) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a plain number, not {value!r}.")
    if not above < float(value) < below:
        raise ValueError(f"{name} must lie strictly between {above:g} and {below:g}, not {value}.")
    return float(value)


def count(value: Any, name: str, least: int = 1, most: float = np.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= int(value) <= most:
        limits = f"at least {least}" if most == np.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {limits}, not {value}.")
    return int(value)


def array(value: Any, name: str, log_of_zero: bool = False) -> Array:
    """Return a finite float64 array, a CSR matrix, or a graph if the value is random.

    An array that JAX is tracing is returned as it is. `log_of_zero` admits −∞.
    """
    if xp.is_traced(value):
        return value
    if isinstance(value, list | tuple) and any(isinstance(item, Variable) for item in value):
        value = pt.stack(value)
    if isinstance(value, Variable):
        value = freeze(value)
        if not is_fixed(value):
            return _random(value, name)
        value = evaluate(value)
    values = _floats(value, name)
    entries = values.data if sparse.issparse(values) else values
    if not np.isfinite(np.maximum(entries, 0) if log_of_zero else entries).all():
        raise ValueError(f"{name} has missing, NaN or infinite values. Drop or impute them first.")
    return values


def vector(value: Any, name: str, sign: Sign = "any", log_of_zero: bool = False) -> Array:
    """Return a scalar or a vector. A random value of the wrong sign becomes NaN, and its density −∞."""
    values = array(value, name, log_of_zero)
    if values.ndim > 1:
        raise ValueError(
            f"{name} must be a number or a vector, but has {values.ndim} dimensions. Flatten it."
        )
    if values.ndim == 1 and length(values) == 0:
        raise ValueError(f"{name} is empty. Pass at least one value.")
    if not isinstance(values, Variable):
        values = values.copy()
    elif length(values) == 1:  # PyMC broadcasts a variable of shape 1.
        values = values[0]
    if sign == "any":
        return values
    allowed = values > 0 if sign == "positive" else values >= 0
    if isinstance(values, Variable) or xp.is_traced(values):
        return xp.where(allowed, values, np.nan)
    if not allowed.all():
        raise ValueError(f"{name} must be {sign}, but holds {values.min():g}. Correct or drop such values.")
    return values


def length(values: Array) -> int | None:
    """Return the length of the first axis, or None for a scalar or if only a value could tell."""
    shape = values.type.shape if isinstance(values, Variable) else np.shape(values)
    return shape[0] if shape else None


def check_length(values: Array, name: str, expected: int | None, unit: str) -> None:
    found = length(values)
    if None not in (found, expected) and found != expected:
        raise ValueError(
            f"{name} has length {found}, but there are {expected} {unit}s. "
            f"Pass a single number or one value per {unit}."
        )


def _random(variable: Variable, name: str) -> Variable:
    if type(variable.type) is not pt.TensorType:
        raise TypeError(f"{name} is random, so it must be a plain dense tensor, not {variable.type}.")
    shape = known_shape(variable)
    variable = variable.astype("float64")
    return variable if shape == variable.type.shape else pt.specify_shape(variable, shape)


def _floats(value: Any, name: str) -> Array:
    if isinstance(value, pd.DataFrame):
        return _frame(value, name)
    if sparse.issparse(value):
        value = sparse.csr_matrix(value.reshape(-1, 1) if value.ndim == 1 else value)
        return sparse.csr_matrix(
            (_floats(value.data, name), value.indices, value.indptr), value.shape, copy=True
        )
    if (
        isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)
        and value.dtype.categories.dtype.kind in "biuf"
    ):
        warn(
            f"{name} is categorical, and its labels are read as numbers. If they are groups, encode them "
            "with pd.get_dummies; if they are numbers, say so with .astype(float)."
        )
    if isinstance(value, np.ma.MaskedArray):
        return np.where(value.mask, np.nan, _floats(value.data, name))
    try:
        values = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged. Give every row the same length.") from error
    if values.dtype == object and not any(isinstance(item, str | bytes) for item in values.flat):
        try:
            values = np.where(pd.isna(values), np.nan, values).astype(float)
        except TypeError as error:
            raise TypeError(f"{name} must hold real numbers only: {error}.") from error
    if values.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must hold real numbers, not text or other {values.dtype} values. "
            "Convert them, or encode categories with pd.get_dummies."
        )
    return values.astype(float, copy=False)


def _frame(frame: pd.DataFrame, name: str) -> Array:
    dtypes = list(frame.dtypes)
    if dtypes and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return _floats(frame.sparse.to_coo(), name)
    for position, dtype in enumerate(dtypes):
        column = f"{name}'s column {frame.columns[position]!r}"
        if isinstance(dtype, pd.CategoricalDtype):
            raise TypeError(f"{column} is categorical. Encode it with pd.get_dummies.")
        if dtype.kind not in "biuf":
            frame = frame.copy(deep=False)
            frame.isetitem(position, _floats(frame.iloc[:, position], column))
    return frame.to_numpy(dtype=float, na_value=np.nan)
