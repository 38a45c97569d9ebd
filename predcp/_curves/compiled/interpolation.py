"""Compute the sum over rows, and its gradient.

G is smooth, so many rows hand their weights to a Chebyshev grid over their range of location and v, and a
row costs a few multiplications. The values at the nodes show whether the grid was fine enough. If it was not,
a finer one is tried, until that would save nothing and every row is a point of its own.
"""

import math
from typing import Any

import numpy as np
from numba import types

from predcp._curves.compiled.chebyshev import PACK, differentiate, evaluate, moments
from predcp._curves.compiled.points import POINT, SCRATCH, SUMS, add_up, look_up, point_at, pull_back
from predcp._curves.compiled.surface import LOCATION, LOG_S, SURFACE
from predcp._curves.compiled.vectors import LANES, exp, inner, view

SIZES_APART = 600.0
"""Beyond this difference in log size, the smaller would underflow."""
FEW_ROWS = 1 << 17
"""Memory for more points than this takes time to come by, so it is set aside only once a grid has failed."""
MOST_NODES = 1024
_POINT_COST = 200
"""A point costs as much as this many terms for one row, and more with two axes or past `FEW_ROWS`."""
_TOLERANCE = 1e-8
"""This bounds the last terms of the series, relative to the sum, unless the table itself is coarser."""
_NARROWEST = 0.25
"""A range of locations is widened to this, or rounding would swamp the slope."""
_KNEE = 1.5
"""A bounded G is smooth in 1 − 1/√(1 + s/_KNEE), however large s is."""

_HEAD = np.dtype(
    [
        ("sums", SUMS),
        *((name, "f8") for name in ("x_radius", "y_centre", "y_radius", "y_per_v", "bounded")),
        *((name, "i8") for name in ("outer", "terms")),
    ]
)
"""y is the axis along which the rows differ. If they differ along two, x is the location.

With no terms, each row that counts is a point.
"""
_numbers, _head, _surface = view(), view(_HEAD), view(SURFACE)

# The state, for the gradient: the head, the nodes' x and y, each row's x, y and share, and the points.
_HEAD_SIZE, POINT_SIZE = _HEAD.itemsize // 8, POINT.itemsize // 8
_BY_ROW = _HEAD_SIZE + 2 * MOST_NODES
STATE_FIXED, STATE_PER_ROW = _BY_ROW + 3 * PACK, 3
SCRATCH_FIXED = SCRATCH + (LANES + 1) * MOST_NODES + PACK
"""The gradient needs a number more for each row."""

_NUMBERS = types.CPointer(types.float64)
_ROWS = _NUMBERS, types.intp, *[_NUMBERS, types.intp] * 3
"""A call passes the weights, their number, and the log size, location and v, each with a step of 0 or 1."""
FORWARD = types.void(_NUMBERS, _NUMBERS, types.float64, *_ROWS, types.intp, *[_NUMBERS] * 5)
BACKWARD = types.void(*_ROWS, _NUMBERS, *[types.float64] * 3, *[_NUMBERS] * 6, types.intp)


@inner
def _ends(values: Any, count: int) -> tuple[float, float]:
    """Return the least and the greatest, or NaN."""
    low, high, missing = np.inf, -np.inf, False
    for n in range(count):
        x = values[n]
        low, high, missing = x if x < low else low, x if x > high else high, missing | (x != x)
    return (np.nan, np.nan) if missing else (low, high)


@inner
def _normalise(values: Any, count: int, low: float, high: float, places: Any) -> tuple[float, float]:
    """Map the values to places from −1 to 1. Return the centre and the radius."""
    centre, radius = (low + high) / 2, (high - low) / 2
    inverse = 1 / radius
    for n in range(count):
        places[n] = (values[n] - centre) * inverse
    return centre, radius


def forward(
    table: Any,
    coefficients: Any,
    log_tau: float,
    weight: Any,
    rows: int,
    log_size: Any,
    size_step: int,
    location: Any,
    location_step: int,
    v: Any,
    v_step: int,
    room: int,
    state: Any,
    scratch: Any,
    log_kappa: Any,
    log_elasticity: Any,
    log_ceiling: Any,
) -> None:
    """Sum the rows. If they need more points than the state has `room` for, log κ is left at −∞."""
    surface, head = _surface(table, 0), _head(state, 0)
    node_x, node_y = _numbers(state, _HEAD_SIZE), _numbers(state, _HEAD_SIZE + MOST_NODES)
    x, y = _numbers(state, _BY_ROW), _numbers(state, _BY_ROW + rows + PACK)
    shares, points = _numbers(y, rows + PACK), _numbers(y, 2 * (rows + PACK))
    at_nodes, series = _numbers(scratch, SCRATCH), _numbers(scratch, SCRATCH + MOST_NODES)

    # Place the rows, and guess how many terms each axis needs. A NaN there rules a grid out.
    outer, terms, x_centre, x_radius, furthest = 1.0, 1.0, location[0], 0.0, abs(location[0])
    y_centre, y_radius, tau, top_size = location[0], 0.0, math.exp(log_tau), log_size[0]
    y_per_v = tau / _KNEE if surface.bounded else tau * surface.rate
    if location_step:
        low, high = _ends(location, rows)
        low = min(low, surface.location.high - _NARROWEST)
        high, furthest = max(high, low + _NARROWEST), -low
        y_centre, y_radius = _normalise(location, rows, low, high, x if v_step else y)
        terms = 11 + 4 * y_radius
    if v_step:
        if location_step:
            outer, x_centre, x_radius = terms, y_centre, y_radius
        for n in range(rows):
            y[n] = v[n] * y_per_v
        for n in range(rows if surface.bounded else 0):
            root = math.sqrt(1 + y[n])
            y[n] /= root * (root + 1)
        low, high = _ends(y, rows)
        usable = low >= 0 and high > 1e-100 and (high < 1 - 1e-9 or not surface.bounded)
        low = min(low, high - min(high / 2, 0.05))
        y_centre, y_radius = _normalise(y, rows, low, high, y)
        terms = 8 + 9 * math.sqrt(y_radius) + surface.bounded * y_radius * (14 + 2 * furthest)
        terms += 0 if location_step else 3  # Along one axis they cost little.
        terms = terms if usable else np.nan
    elif not location_step:
        for n in range(rows):
            y[n] = 0.0
    for n in range(rows):
        shares[n] = weight[n] if v[n * v_step] != 0 else 0.0
    if size_step:
        top_size = _ends(log_size, rows)[1]
        too_small = 0
        for n in range(rows):
            below = log_size[n] - top_size
            shares[n] *= 0.0 if below == -np.inf else exp(below)
            too_small += (below < -SIZES_APART) & (below > -np.inf)
        terms = np.nan if too_small else terms
    for n in range(rows, rows + PACK):
        x[n] = y[n] = shares[n] = 0.0
    x = x if outer > 1 else y
    head.x_radius, head.y_centre, head.y_radius = x_radius, y_centre, y_radius
    head.y_per_v, head.bounded = y_per_v, surface.bounded

    while True:
        point_cost = _POINT_COST * (1.5 if outer > 1 else 1.0) * (2 if rows > room else 1)
        nodes = outer * terms
        pays = nodes * (rows + nodes + _POINT_COST) < rows * point_cost and room <= FEW_ROWS
        across, along = (int(outer), int(terms)) if pays and nodes <= min(room, MOST_NODES - PACK) else (0, 0)
        head.outer, head.terms, count = across, along, across * along
        if count:
            for b in range(along):
                node_y[b] = math.cos(math.pi * (b + 0.5) / along)
            for a in range(across):
                node = math.cos(math.pi * (a + 0.5) / across)
                for b in range(along):
                    node_x[a * along + b], node_y[a * along + b] = node, node_y[b]
            for n in range(count, count + PACK):
                node_x[n] = node_y[n] = 0.0
            moments(x, y, shares, rows, across, along, series)
            evaluate(node_x, node_y, series, count, across, along, at_nodes)
            for n in range(count):
                point, place = point_at(points, n), y_centre + y_radius * node_y[n]
                point.weight, point.log_size, point.location, point.v = at_nodes[n], top_size, place, v[0]
                if v_step:
                    stretch = (2 - place) / ((1 - place) * (1 - place)) if surface.bounded else 1.0
                    point.location, point.v = x_centre + x_radius * node_x[n], place * stretch / y_per_v
        elif rows > room:
            log_kappa[0] = -np.inf
            return
        else:
            for n in range(rows):
                point = point_at(points, count)
                point.weight, point.log_size = weight[n], log_size[n * size_step]
                point.location, point.v = location[n * location_step], v[n * v_step]
                count += point.weight != 0 and point.v != 0 and point.log_size != -np.inf
        look_up(surface, coefficients, scratch, points, count, log_tau, LOCATION if v_step else LOG_S)
        sums = head.sums
        log_kappa[0], log_elasticity[0], log_ceiling[0] = add_up(surface, table, points, count, log_tau, sums)
        if along == 0 or (along == 1 and sums.g > 0):
            return

        # One series stands for all three sums. With these factors their errors cancel only by chance.
        total = 0.0
        for n in range(count):
            point = point_at(points, n)
            at_nodes[n] = point.g / sums.g + 1.3 * point.h / sums.h + 0.7 * point.ceiling / sums.ceiling
            total += point.weight
        for n in range(count, count + PACK):
            at_nodes[n] = 0.0
        moments(node_x, node_y, at_nodes, count, across, along, series)
        x_error = y_error = 0.0
        for a in range(across):
            for b in range(along):
                size = abs(series[a * along + b])
                x_error = max(size * (0.25 if a == across - 2 else a == across - 1 > 0), x_error)
                y_error = max(size * (0.25 if b == along - 2 else b == along - 1), y_error)
        allowed = 3 * max(_TOLERANCE, surface.accuracy) / total if sums.g > 0 and sums.h > 0 else np.nan
        if x_error <= allowed and y_error <= allowed:
            return
        outer = outer if x_error <= allowed or across == 1 else 1.5 * outer
        terms = terms if y_error <= allowed else 1.5 * terms if allowed == allowed else 2 * terms


def backward(
    weight: Any,
    rows: int,
    log_size: Any,
    size_step: int,
    location: Any,
    location_step: int,
    v: Any,
    v_step: int,
    state: Any,
    to_kappa: float,
    to_e: float,
    to_ceiling: float,
    by_log_tau: Any,
    by_weight: Any,
    by_size: Any,
    by_location: Any,
    by_v: Any,
    scratch: Any,
    wanted: int,
) -> None:
    """Write the gradient in input k if bit k of `wanted` is set. Every input has room for one number."""
    head = _head(state, 0)
    node_x, node_y = _numbers(state, _HEAD_SIZE), _numbers(state, _HEAD_SIZE + MOST_NODES)
    y, across, along = _numbers(state, _BY_ROW + rows + PACK), head.outer, head.terms
    x = _numbers(state, _BY_ROW) if across > 1 else y
    shares, points = _numbers(y, rows + PACK), _numbers(y, 2 * (rows + PACK))
    series, values = _numbers(scratch, MOST_NODES), _numbers(scratch, (LANES + 1) * MOST_NODES)
    each_weight, each_size = wanted & 2, wanted & 4 and size_step
    each_location, each_v = wanted & 8 and location_step, wanted & 16 and v_step

    count, in_log_tau, in_size, in_location = 0, to_kappa * head.sums.exponent, 0.0, 0.0
    for n in range(across * along if along else rows):
        to_weight = to_size = to_location = to_v = 0.0
        if along or (weight[n] != 0 and v[n * v_step] != 0 and log_size[n * size_step] != -np.inf):
            point, count = point_at(points, count), count + 1
            to_weight, to_location, to_log_v, to_log_tau = pull_back(
                point, head.sums, to_kappa, to_e, to_ceiling
            )
            to_size, to_v = point.weight * to_weight, to_log_v / point.v
            in_log_tau += to_log_tau
            in_size += to_size
            in_location += to_location
        if along:
            scratch[n] = to_weight
            continue
        if each_weight:
            by_weight[n] = to_weight
        if each_size:
            by_size[n] = to_size
        if each_location:
            by_location[n] = to_location
        if each_v:
            by_v[n] = to_v

    if along:  # A row's gradient is that of the series through the nodes' gradients.
        for n in range(count, count + PACK):
            scratch[n] = 0.0
        moments(node_x, node_y, scratch, count, across, along, series)
        if each_weight or each_size:
            evaluate(x, y, series, rows, across, along, values)
            for n in range(rows if each_weight else 0):
                by_weight[n] = values[n] * shares[n] / weight[n] if shares[n] != 0 else 0.0
            for n in range(rows if each_size else 0):
                by_size[n] = values[n] * shares[n]
        if each_location and v_step:
            differentiate(series, along, 1, across, along, scratch)
            evaluate(x, y, scratch, rows, across - 1, along, values)
            for n in range(rows):
                by_location[n] = values[n] * shares[n] * (1 / head.x_radius)
        if each_v or (each_location and not v_step):
            differentiate(series, across, along, along, 1, scratch)
            evaluate(x, y, scratch, rows, across, along, values)
            # 1 − y is 1/√(1 + s/_KNEE), whose slope in v goes with its cube.
            bounded, slopes = head.bounded * v_step, by_v if v_step else by_location
            factor = (head.y_per_v / (1 + bounded) if v_step else 1.0) / head.y_radius
            middle, radius = 1 - bounded * head.y_centre, bounded * head.y_radius
            for n in range(rows):
                rest = middle - radius * y[n]
                slopes[n] = values[n] * shares[n] * (factor * rest * rest * rest)

    by_log_tau[0] = in_log_tau
    if not size_step:
        by_size[0] = in_size
    if not location_step:
        by_location[0] = in_location
    if not v_step:
        by_v[0] = in_log_tau / v[0]
