"""The digamma and trigamma functions, in the forms that the gamma and the beta need: finite at any shape."""

import numpy as np
from scipy import special

from predcp._backend import Array, xp

_STEPS = 8
_BERNOULLI_NUMBERS = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66
_REACH = 40.0
"""Beyond this |log a| the result is at its limit, to rounding."""


def trigamma_excess(log_a: Array) -> Array:
    """h(a) = a²·ψ′(a) − a, to 1e-10. It falls from 1 at a = 0 to ½ at a = ∞.

    The recurrence of ψ′ carries a to where its asymptotic series holds. Nothing cancels on the way.
    """
    a = xp.exp(xp.clip(log_a, -_REACH, _REACH))
    u, series = 1 / (a + _STEPS), 0.0
    for number in reversed(_BERNOULLI_NUMBERS):
        series = np.float64(number) + u**2 * series
    return sum((a / (a + j)) ** 2 / (a + j + 1) for j in range(_STEPS)) + (a * u) ** 2 * (0.5 + u * series)


def shape_score(a: np.ndarray, log_x: np.ndarray) -> np.ndarray:
    """a·[log x − ψ(a)], which is the slope in log a of a standard gamma's log density. For numbers only."""
    return 1 + a * (log_x - special.digamma(a + 1))
