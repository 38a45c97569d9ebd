"""Define array functions that compute on NumPy and JAX values, and build a graph on PyTensor variables.

Formulas are written against this module, so each exists once, and whatever part of one is
constant is computed at once and never enters a graph.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from scipy import special

type Array = Any
"""An array may be a number, a NumPy or JAX array, or a PyTensor variable."""

# Extreme constants are NumPy scalars: PyTensor rounds a Python float to floatX.
LOG_HUGE = np.float64(230.0)
"""Logs are clipped to this before `exp`, which leaves room to cube the result."""

_UNROLLED = 3


def is_symbolic(*values: Array) -> bool:
    return any(isinstance(value, Variable) for value in values)


def is_jax(*values: Array) -> bool:
    """Return whether any is a JAX array. JAX is slow to import, and whoever holds one has imported it."""
    loaded = "jax.numpy" in sys.modules  # Another library may have left a lazy stand-in for "jax" itself.
    return loaded and any(isinstance(value, sys.modules["jax"].Array) for value in values)


def is_traced(*values: Array) -> bool:
    """Return whether any is inside `jax.jit` or `jax.grad`, where it has a shape but no values to check."""
    return any(is_jax(value) and isinstance(value, sys.modules["jax"].core.Tracer) for value in values)


def either(
    numeric: Callable[..., Array], symbolic: Callable[..., Array], in_jax: str | None = None
) -> Callable[..., Array]:
    """Return a function for numbers and graphs. `in_jax` names one for JAX, if `numeric` will not serve."""

    def function(*args: Array, **kwargs: Any) -> Array:
        if is_symbolic(*args):
            return symbolic(*args, **kwargs)
        return (resolve_name(in_jax) if in_jax and is_jax(*args) else numeric)(*args, **kwargs)

    return function


def _same(name: str) -> Callable[..., Array]:
    return either(getattr(np, name), getattr(pt, name), f"jax.numpy:{name}")


def _log1mexp(x: Array) -> Array:
    far = x < -np.log(2)
    return where(far, log1p(-exp(where(far, x, -1.0))), log(-expm1(x)))


arcsinh = _same("arcsinh")
arctan2 = _same("arctan2")
betainc = either(special.betainc, pt.betainc, "jax.scipy.special:betainc")
clip = _same("clip")
cumsum = _same("cumsum")
erfc = either(special.erfc, pt.erfc, "jax.scipy.special:erfc")
exp = _same("exp")
expm1 = _same("expm1")
gammaln = either(special.gammaln, pt.gammaln, "jax.scipy.special:gammaln")
log = _same("log")
log1mexp = either(_log1mexp, pt.log1mexp)
log1p = _same("log1p")
log_ndtr = either(special.log_ndtr, partial(normal_lcdf, 0.0, 1.0), "jax.scipy.special:log_ndtr")
logsumexp = either(special.logsumexp, pt.logsumexp, "jax.nn:logsumexp")
maximum = _same("maximum")
minimum = _same("minimum")
moveaxis = _same("moveaxis")
ones_like = _same("ones_like")
searchsorted = _same("searchsorted")
sigmoid = either(special.expit, pt.sigmoid, "jax.nn:sigmoid")
softplus = either(special.softplus, pt.softplus, "jax.nn:softplus")
sqrt = _same("sqrt")
stop_gradient = either(np.asarray, disconnected_grad, "jax.lax:stop_gradient")
unequal = either(np.not_equal, pt.neq, "jax.numpy:not_equal")
where = _same("where")
largest = _same("max")
total = _same("sum")
take = either(lambda x, i: x[i], lambda x, i: pt.as_tensor(x)[i], "predcp._backend.arrays:_take_in_jax")
_as_array = either(np.asarray, pt.as_tensor, "jax.numpy:asarray")


def _take_in_jax(x: Array, index: Array) -> Array:
    return sys.modules["jax"].numpy.asarray(x)[index]


def trailing(x: Array) -> Array:
    return _as_array(x)[..., None]


def stack(values: Sequence[Array], axis: int = -1) -> Array:
    module = pt if is_symbolic(*values) else sys.modules["jax"].numpy if is_jax(*values) else np
    return module.stack(values, axis=axis)


def states(step: Callable[..., tuple[Array, ...]], start: tuple[Array, ...], xs: Array, count: int) -> Array:
    """Run `state = step(xs[i], *state)` for i below `count`. Return the first part of each new state.

    A long loop becomes a `scan`, because the time to compile an unrolled one grows faster than its length.
    """
    if count > _UNROLLED and is_symbolic(xs, *start):
        return pytensor.scan(
            step, [xs], [*map(pt.as_tensor, start)], n_steps=count, return_list=True, return_updates=False
        )[0]
    found = [start]
    for index in range(count):
        found.append(step(xs[index], *found[-1]))
    return stack([state[0] for state in found[1:]], axis=0)


def piecewise(
    x: Array, threshold: float, *others: Array, below: Callable[..., Any], above: Callable[..., Any]
) -> list[Array]:
    """Return the outputs of `below(x, *others)` or of `above`, element by element.

    A gradient flows through both, so each is given only values of x from its own side of the threshold.
    """
    small = x < threshold
    if isinstance(small, np.ndarray) and (small.all() or not small.any()):
        return list((below if small.all() else above)(x, *others))
    near, far = below(where(small, x, threshold), *others), above(where(small, threshold, x), *others)
    return [where(small, *pair) for pair in zip(near, far, strict=True)]


def excess(x: Array, limit: Array) -> Array:
    """Return how far x is above the limit. At the limit its slope is 0 where that of `clip` is 1."""
    return where(x > limit, x - limit, 0.0)


def bounded_exp(log_x: Array) -> Array:
    """Return exp(log_x), held between 1e-100 and 1e100."""
    return exp(clip(log_x, -LOG_HUGE, LOG_HUGE))
