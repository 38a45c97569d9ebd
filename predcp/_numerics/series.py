"""Compute differences that would cancel, for the families to share."""

import math

import numpy as np

from predcp._backend import Array

SMALL = 0.01
"""Below this, differences that cancel give way to series."""

_POISSON = [0, 0, *((k - 1) / math.factorial(k) for k in range(2, 7))]


def log_remainder(u: Array) -> Array:
    """Return [u − log(1 + u)]/u², to rounding where |u| is below `SMALL`."""
    value = 0.0
    for power in reversed(range(math.ceil(math.log(1e-15, SMALL)))):
        value = np.float64(1 / (power + 2)) - u * value
    return value


def mass_kl(log_mass: np.ndarray, log_reference: np.ndarray) -> np.ndarray:
    """Return m·log(m/r) − m + r, for numbers only.

    It is never negative. So in a KL divergence written as a sum of these, nothing cancels when η is close to
    η0 or an outcome is nearly certain.
    """
    d, reference = log_mass - log_reference, np.exp(log_reference)
    kl, near = np.exp(log_mass) * (d - 1) + reference, np.abs(d) < 0.03
    kl[near] = np.broadcast_to(reference, d.shape)[near] * np.polynomial.polynomial.polyval(d[near], _POISSON)
    return kl
