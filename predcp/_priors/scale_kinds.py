"""Say what a variable x stands for: an sd, a variance or a precision, or a logarithm of one.

`on` names the kind. The variance τ is a power of x or, if x is a logarithm, of exp(x). NumPy callers silence
floating-point warnings.
"""

import math

import numpy as np

from predcp._backend import Array, xp

POWERS = {"sd": 2, "variance": 1, "precision": -1}
"""τ is x to this power. These are the kinds that a user can name."""
LOG_POWERS = {"log sd": 2, "log variance": 1, "log precision": -1, "log10 sd": 2 * math.log(10)}
"""τ is exp(x) to this power. Any other logarithm is called "log sd / k", and its sd is exp(k·x)."""


def log_kind(k: float) -> str:
    """Return the kind of x if the sd is exp(k·x)."""
    return next((on for on, power in LOG_POWERS.items() if math.isclose(power, 2 * k)), f"log sd / {k:.15g}")


def is_log(on: str) -> bool:
    return on not in POWERS


def power_of(on: str) -> float:
    """Return the power of x, or of exp(x), that is τ."""
    return (POWERS | LOG_POWERS).get(on) or 2 * float(on.removeprefix("log sd / "))


def to_log(x: Array, on: str) -> Array:
    """Return log x, or x itself if it is a logarithm."""
    return x if is_log(on) else xp.log(x)


def to_log_sd(x: Array, on: str) -> Array:
    return np.float64(power_of(on) / 2) * to_log(x, on)


def to_sd(x: Array, on: str) -> Array:
    return xp.exp(to_log_sd(x, on)) if is_log(on) else x if on == "sd" else x ** (POWERS[on] / 2)


def from_sd(sd: Array, on: str) -> Array:
    if is_log(on):
        return np.float64(2 / power_of(on)) * xp.log(sd)
    return sd if on == "sd" else sd ** (2 // POWERS[on])


def limits(on: str, dtype: str = "float64") -> tuple[Array, Array]:
    """Return the least and the greatest x whose sd, variance or precision floating point can hold."""
    floats = np.finfo(dtype)
    if not is_log(on):
        return floats.tiny, floats.max
    reach = -np.log(floats.tiny) / max(abs(power_of(on)) / 2, 1)
    return -reach, reach
