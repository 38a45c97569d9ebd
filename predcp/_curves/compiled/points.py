"""Sum the table over points, whose weights may be negative, and give the gradient of that in each."""

import math
from typing import Any

import numpy as np

from predcp._backend import xp
from predcp._curves.compiled.surface import CELL, LOCATION, LOG_S, MOST_PIECES, TERMS
from predcp._curves.compiled.vectors import by_name, inner, loader, store, times_plus, view

_GIVEN = "weight", "log_size", "location", "v"
_FOUND = "g", "h", "g_by_location", "g_by_log_s", "e_by_location", "e_by_log_s", "ceiling", "ceiling_slope"
POINT = np.dtype([(name, "f8") for name in (*_GIVEN, *_FOUND)])
"""`look_up` leaves log G − rate·s in g and the log elasticity in h, with the slopes of those two.

`add_up` then leaves the point's terms of κ in g, and of dκ/d log τ in h. They are per unit of weight, and
up to a factor.
"""
SUMS = np.dtype([(name, "f8") for name in ("g", "h", "ceiling", "largest_v", "exponent")])
"""These are the sums of those terms, and rate·s at the largest v."""

_REDUCED = 4 * TERMS + 1
"""A cell that is summed along one axis holds its values, its slopes, and where along that axis this was."""
SCRATCH = MOST_PIECES * _REDUCED + 8
_NEGLIGIBLE = 1e-10
_LOG_HUGE = float(xp.LOG_HUGE)

point_at = view(POINT)
_load_sixteen, _load_eight, _load_pair = loader(16), loader(8), loader(2)
BEYOND = "predcp_beyond_the_table"
"""This names the function that does what `look_up` does, by the formula, for points below the table."""
_beyond_the_table = by_name(BEYOND)


@inner
def _place(axis: Any, x: float) -> tuple[Any, float, float, float]:
    """Return the piece, the place in it from −1 to 1, the slope of that, and how far x is off the axis."""
    within = axis.high if x > axis.high else x if x > axis.low else axis.low
    piece = np.uintp(axis.piece[np.uintp((within - axis.low) * axis.bins_per_unit)])
    inverse_radius = axis.inverse_radius[piece]
    return np.intp(piece), (within - axis.centre[piece]) * inverse_radius, inverse_radius, x - within


@inner
def _sum_along(coefficients: Any, cell: int, u: float, scratch: Any, at: int) -> None:
    """Apply Horner's rule to a cell's 24 polynomials and their slopes. Packs must be powers of 2 wide."""
    start = cell + CELL - 2 * TERMS
    values, rest = _load_sixteen(coefficients, start), _load_eight(coefficients, start + 16)
    slopes, rest_slopes = times_plus(values, 0.0, 0.0), times_plus(rest, 0.0, 0.0)
    for _ in range(TERMS - 1):
        start -= 2 * TERMS
        slopes, rest_slopes = times_plus(slopes, u, values), times_plus(rest_slopes, u, rest)
        values = times_plus(values, u, _load_sixteen(coefficients, start))
        rest = times_plus(rest, u, _load_eight(coefficients, start + 16))
    store(scratch, at, values)
    store(scratch, at + 16, rest)
    store(scratch, at + 2 * TERMS, slopes)
    store(scratch, at + 2 * TERMS + 16, rest_slopes)


@inner
def look_up(
    surface: Any, coefficients: Any, scratch: Any, points: Any, count: int, log_tau: float, first: int
) -> None:
    """Read each point from the table. Points that agree on the axis summed `first` share that sum."""
    for piece in range(MOST_PIECES):
        scratch[(piece + 1) * _REDUCED - 1] = np.nan
    out, last_v, log_s = SCRATCH - 8, np.nan, np.nan
    for n in range(count):
        point = point_at(points, n)
        if point.v != last_v:
            last_v, log_s = point.v, log_tau + math.log(point.v)
        i, x, x_slope, x_outside = _place(surface.location, point.location)
        j, y, y_slope, y_outside = _place(surface.log_s, log_s)
        if first == LOG_S:
            cell, piece, u, other, key = (MOST_PIECES + j) * MOST_PIECES + i, i, y, x, log_s
        else:
            cell, piece, u, other, key = (LOCATION + i) * MOST_PIECES + j, j, x, y, point.location
        at = piece * _REDUCED
        if scratch[at + _REDUCED - 1] != key:
            _sum_along(coefficients, cell * CELL, u, scratch, at)
            scratch[at + _REDUCED - 1] = key
        value, by_first = _load_pair(scratch, at + 2 * TERMS - 2), _load_pair(scratch, at + 4 * TERMS - 2)
        by_other, ceiling, ceiling_slope = times_plus(value, 0.0, 0.0), surface.ceiling[i, TERMS - 1], 0.0
        for power in range(TERMS - 2, -1, -1):
            by_other = times_plus(by_other, other, value)
            value = times_plus(value, other, _load_pair(scratch, at + 2 * power))
            by_first = times_plus(by_first, other, _load_pair(scratch, at + 2 * (TERMS + power)))
            ceiling, ceiling_slope = ceiling * x + surface.ceiling[i, power], ceiling_slope * x + ceiling
        store(scratch, out, value)
        store(scratch, out + 2, by_other)
        store(scratch, out + 4, by_first)
        by_x, by_y = (out + 2, out + 4) if first == LOG_S else (out + 4, out + 2)
        point.g, point.h = scratch[out] + 0 * x_outside, scratch[out + 1]  # A NaN must get through.
        point.g_by_location, point.e_by_location = scratch[by_x] * x_slope, scratch[by_x + 1] * x_slope
        point.g_by_log_s, point.e_by_log_s = scratch[by_y] * y_slope, scratch[by_y + 1] * y_slope
        if y_outside != 0:
            g_slope, e_slope = (0.0, surface.last_slope) if y_outside > 0 else (surface.order, 0.0)
            point.g, point.h = point.g + g_slope * y_outside, point.h + e_slope * y_outside
            point.g_by_log_s, point.e_by_log_s = g_slope, e_slope
        point.ceiling_slope = ceiling_slope * x_slope
        point.ceiling = ceiling + point.ceiling_slope * x_outside


@inner
def add_up(surface: Any, table: Any, points: Any, count: int, log_tau: float, sums: Any) -> tuple[float, ...]:
    """Return log κ, the log elasticity and the log ceiling. `table` is the surface's address."""
    largest_v, top_size, lowest, top_inside, top_outside = 0.0, -np.inf, np.inf, -np.inf, -np.inf
    for n in range(count):
        point = point_at(points, n)
        largest_v, top_size = max(largest_v, point.v), max(top_size, point.log_size)
        lowest = min(lowest, point.location)
    for n in range(count if lowest < surface.location.low else 0):
        point = point_at(points, n)
        term = point.log_size + point.g + math.log(abs(point.weight))
        if point.location < surface.location.low:
            top_outside = max(top_outside, term + math.log(count))
        else:
            top_inside = max(top_inside, term)
    # Such a point was given the value at the table's edge, which is no smaller than its own while it is tiny.
    if top_outside > top_inside + math.log(_NEGLIGIBLE):
        _beyond_the_table((table, points, count, log_tau))

    # Under exponential growth the largest v takes over. Measuring from it keeps rounding out of the rest.
    exponent = surface.rate * math.exp(min(log_tau + math.log(largest_v), _LOG_HUGE))
    top_g = top_h = -np.inf
    for n in range(count):
        point = point_at(points, n)
        point.g += point.log_size - top_size + exponent * ((point.v - largest_v) / largest_v)
        point.h += point.g
        top_g, top_h = max(top_g, point.g), max(top_h, point.h)
    g = h = ceiling = 0.0
    for n in range(count):
        point = point_at(points, n)
        point.g, point.h = math.exp(point.g - top_g), math.exp(point.h - top_h)
        if surface.bounded and point.log_size != top_size:
            size = math.exp(point.log_size - top_size)
            point.ceiling, point.ceiling_slope = size * point.ceiling, size * point.ceiling_slope
        g, h = g + point.weight * point.g, h + point.weight * point.h
        ceiling += point.weight * point.ceiling
    ceiling = ceiling if surface.bounded else 1.0
    sums.g, sums.h, sums.ceiling, sums.largest_v, sums.exponent = g, h, ceiling, largest_v, exponent
    log_kappa = exponent + top_size + top_g + math.log(g)
    return log_kappa, top_h - top_g + math.log(h / g), top_size + math.log(ceiling)


@inner
def pull_back(point: Any, sums: Any, to_kappa: float, to_e: float, to_ceiling: float) -> tuple[float, ...]:
    """Return the gradient in a point's weight, location and log v, and its part of the gradient in log τ.

    Those parts leave out `to_kappa` times the exponent, which all share.
    """
    of_g, of_h, to_ceiling = point.g / sums.g, point.h / sums.h, to_ceiling / sums.ceiling
    to_g, to_h = to_kappa * of_g + to_e * (of_h - of_g), to_e * of_h
    by_location = to_g * point.g_by_location + to_h * point.e_by_location + to_ceiling * point.ceiling_slope
    by_log_s, growth = to_g * point.g_by_log_s + to_h * point.e_by_log_s, to_g * sums.exponent
    inverse_v = 1 / sums.largest_v
    return (
        to_g + to_ceiling * point.ceiling,
        point.weight * by_location,
        point.weight * (by_log_s + growth * (point.v * inverse_v)),
        point.weight * (by_log_s + growth * ((point.v - sums.largest_v) * inverse_v)),
    )
