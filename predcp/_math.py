"""Array functions that compute on NumPy values and build a graph on PyTensor variables.

Formulas are written against this module, so each exists once, and whatever part of one is
constant is computed at once and never enters a graph.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from scipy import special

type Array = Any
"""A number, a NumPy array or a PyTensor variable."""

# Extreme constants are NumPy scalars: PyTensor rounds a Python float to floatX.
LOG_HUGE = np.float64(230.0)
"""Logs are clipped to this before `exp`, which leaves room to cube the result."""


def is_symbolic(*values: Array) -> bool:
    return any(isinstance(value, Variable) for value in values)


def _either(numeric: Callable[..., Array], symbolic: Callable[..., Array]) -> Callable[..., Array]:
    def function(*args: Array, **kwargs: Any) -> Array:
        return (symbolic if is_symbolic(*args) else numeric)(*args, **kwargs)

    return function


def _log1mexp(x: Array) -> Array:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


arctan2 = _either(np.arctan2, pt.arctan2)
betainc = _either(special.betainc, pt.betainc)
erfc = _either(special.erfc, pt.erfc)
exp = _either(np.exp, pt.exp)
expm1 = _either(np.expm1, pt.expm1)
log = _either(np.log, pt.log)
log1mexp = _either(_log1mexp, pt.log1mexp)
log1p = _either(np.log1p, pt.log1p)
maximum = _either(np.maximum, pt.maximum)
minimum = _either(np.minimum, pt.minimum)
ones_like = _either(np.ones_like, pt.ones_like)
searchsorted = _either(np.searchsorted, pt.searchsorted)
sigmoid = _either(special.expit, pt.sigmoid)
softplus = _either(special.softplus, pt.softplus)
sqrt = _either(np.sqrt, pt.sqrt)
stop_gradient = _either(np.asarray, disconnected_grad)
unequal = _either(np.not_equal, pt.neq)
where = _either(np.where, pt.where)
largest = _either(np.max, pt.max)
total = _either(np.sum, pt.sum)
trailing = _either(lambda x: np.asarray(x)[..., None], lambda x: x[..., None])
take = _either(lambda x, i: x[i], lambda x, i: pt.as_tensor(x)[i])
clip = _either(np.clip, pt.clip)


def excess(x: Array, limit: Array) -> Array:
    """How far x is above the limit. At the limit its slope is 0 where that of `clip` is 1."""
    return where(x > limit, x - limit, 0.0)


def bounded_exp(log_x: Array) -> Array:
    """exp(log_x), held between 1e-100 and 1e100."""
    return exp(clip(log_x, -LOG_HUGE, LOG_HUGE))
