"""Compute Σ weight · exp(log_size) · G(location, τ·v) over rows, straight from the formula for G."""

from collections.abc import Sequence

import numpy as np

from predcp._backend import Array, xp
from predcp._likelihood.row_kl import ExponentialGrowth, RowKL

BLOCK = 2048
"""A processor's cache holds this many rows times values of τ."""


def sum_over_rows(shape: RowKL, rows: Sequence[Array], log_tau: Array) -> tuple[Array, Array]:
    """Return log κ and the log elasticity, from the weight, log size, location and v of the rows."""
    weight, log_size, location, v = rows
    counts = xp.unequal(v, 0) & xp.unequal(weight, 0)
    log_s = xp.trailing(log_tau) + xp.log(xp.where(counts, v, 1.0))
    log_g, elasticity = _each_row(shape, location, log_s)
    log_terms = xp.where(counts, log_size + log_g, -np.inf)
    top = xp.stop_gradient(xp.largest(log_terms, axis=-1))
    terms = weight * xp.exp(log_terms - xp.trailing(top))
    total = xp.total(terms, axis=-1)
    # Under exponential growth one row takes over. Measuring from its elasticity keeps rounding error
    # out of the gradient, where the huge slope of log_g would magnify it.
    pivot = 0.0
    if isinstance(shape.asymptote, ExponentialGrowth):
        pivot = xp.stop_gradient(xp.largest(xp.where(log_terms > -np.inf, elasticity, 0.0), axis=-1))
    mean_elasticity = pivot + xp.total(terms * (elasticity - xp.trailing(pivot)), axis=-1) / total
    return top + xp.log(total), xp.log(mean_elasticity)


def ceiling_over_rows(shape: RowKL, rows: Sequence[Array], moves: Array = None) -> Array:
    """Return the log of the limit, over the rows that move: by default, those whose v is not zero."""
    weight, log_size, location, v = rows
    moves = xp.unequal(v, 0) if moves is None else moves
    return xp.log(xp.total(xp.where(moves, weight * xp.exp(log_size) * shape.ceiling(location), 0.0)))


def _each_row(shape: RowKL, location: Array, log_s: Array) -> Array:
    if xp.is_symbolic(log_s, location) or np.size(log_s) <= BLOCK:
        return shape.evaluate(location, log_s)
    count = min(log_s.size // BLOCK, log_s.shape[-1])
    places = np.array_split(location, count) if np.size(location) > 1 else [location] * count
    return np.concatenate([*map(shape.evaluate, places, np.array_split(log_s, count, -1))], -1)
