"""Find a mode, whatever the units of the coordinates."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize

from predcp._backend.progress import track

type Loss = Callable[..., tuple[float, np.ndarray]]
"""A loss returns minus the log density, and its gradient. A keyword `power` tempers the likelihood."""

_ROUNDS, _STEPS, _RESTARTS, _MOST_PROBES = 12, 60, 3, 8
_GAIN = 0.05
"""A round that gains fewer nats than this is the last."""
_FEW_ROWS, _MOST_SLACK = 500, 20


class Mode(NamedTuple):
    at: np.ndarray
    loss: float
    converged: bool


def best_mode(
    loss: Loss, start: np.ndarray, sizes: Sequence[int], rows: int, rng: np.random.Generator
) -> Mode:
    """Start again from as far away as one row could tell apart, which leaves a mixture's saddle.

    With many rows, a rough search shows whether a start leads anywhere better.
    """
    best, widths = mode(loss, start, sizes), None
    slack = float(np.clip(rows / _FEW_ROWS, 1, _MOST_SLACK))
    for _ in track(range(_RESTARTS), "Fitting the reference model"):
        widths = _widths(partial(loss, power=1 / rows), best.at, sizes) if widths is None else widths
        other = mode(loss, best.at + widths * rng.normal(size=len(start)), sizes, slack)
        if best.converged and other.loss > best.loss - _GAIN:
            continue
        other = mode(loss, other.at, sizes) if slack > 1 else other
        if other.converged and (not best.converged or other.loss < best.loss - _GAIN):
            best, widths = other, None
    return best


def mode(
    loss: Loss, at: np.ndarray, sizes: Sequence[int], slack: float = 1.0, enough: float = -np.inf
) -> Mode:
    """Minimise the loss, or bring it below `enough`.

    `sizes` are those of the variables that make up the vector. `slack` loosens the tolerances.
    """
    value, gradient = loss(at)
    if not np.isfinite([value, *gradient]).all():
        return Mode(at, np.inf, False)
    for _ in range(_ROUNDS):
        widths, before = _widths(loss, at, sizes), value
        options = {"maxiter": _STEPS, "maxcor": 30, "maxls": 40, "gtol": 1e-3 * slack**2, "ftol": 1e-11}
        arguments = loss, at, widths, value
        found = optimize.minimize(_scaled, 0 * at, arguments, "L-BFGS-B", jac=True, options=options)
        if found.fun < 0:
            at, value = at + widths * found.x, value + found.fun
        if before - value < _GAIN * slack or value < enough:
            return Mode(at, value, True)
    return Mode(at, value, False)


def _scaled(step: np.ndarray, loss: Loss, at: np.ndarray, widths: np.ndarray, base: float) -> tuple:
    value, gradient = loss(at + widths * step)
    if np.isfinite(value) and np.isfinite(gradient).all():
        return value - base, widths * gradient
    return 1.0 + step @ step, 2 * step  # A wall that leads the line search back.


def _widths(loss: Loss, at: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Return 1/√curvature along each coordinate. The elements of a long variable share a few probes."""
    widths, gradient = np.ones(len(at)), loss(at)[1]
    for first, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        for i in range(min(size, _MOST_PROBES)):
            these, step = slice(first + i, first + size, _MOST_PROBES), np.zeros(len(at))
            step[these] = 1e-6 * (1 + abs(at[these]))
            curvature = abs(loss(at + step)[1] - gradient)[these] / step[these]
            # Far from the mode, or where the density is flat, the slope is the better guide.
            curvature = np.maximum(curvature, 1e-3 * abs(gradient[these]) / (1 + abs(at[these])))
            widths[these] = np.where((curvature > 0) & np.isfinite(curvature), curvature**-0.5, 1.0)
    return widths
