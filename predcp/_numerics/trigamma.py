"""Compute the digamma and trigamma functions in forms that are finite at any shape."""

from collections.abc import Callable

import numpy as np

from predcp._backend import Array, xp

_STEPS = 8
_BERNOULLI_NUMBERS = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66
_REACH = 40.0
"""Beyond this |log a| the result is at its limit, to rounding."""


def trigamma_excess(log_a: Array) -> Array:
    """Return h(a) = a²·ψ′(a) − a, to 1e-10. It falls from 1 at a = 0 to ½ at a = ∞.

    The recurrence of ψ′ carries a to where its asymptotic series holds. Nothing cancels on the way.
    """
    a = xp.exp(xp.clip(log_a, -_REACH, _REACH))
    u, series = 1 / (a + _STEPS), 0.0
    for number in reversed(_BERNOULLI_NUMBERS):
        series = np.float64(number) + u**2 * series
    return sum((a / (a + j)) ** 2 / (a + j + 1) for j in range(_STEPS)) + (a * u) ** 2 * (0.5 + u * series)


def digamma_after(a: Array) -> Array:
    """Return ψ(a + 1), to 1e-11, in the same way. Unlike PyTensor's, every backend has its gradient."""
    u, series = 1 / (a + _STEPS), 0.0
    for i, number in reversed(list(enumerate(_BERNOULLI_NUMBERS, start=1))):
        series = np.float64(number / (2 * i)) + u**2 * series
    return -xp.log(u) - u / 2 - u**2 * series - sum(1 / (a + j) for j in range(1, _STEPS))


def shape_score(a: Array, log_x: Array, rows: Callable[[Array], Array] = lambda x: x) -> Array:
    """Return a·[log x − ψ(a)], which is the slope in log a of a standard gamma's log density."""
    return 1 + rows(a) * (log_x - rows(digamma_after(a)))


def rising_score(a: Array, count: Array) -> Array:
    """Return a·[ψ(a + count) − ψ(a)], the slope in log a of the log of a·(a + 1)···(a + count − 1)."""
    return xp.minimum(count, 1.0) + a * (digamma_after(a + xp.maximum(count - 1, 0.0)) - digamma_after(a))
