"""Compute Chebyshev series in two variables at many places at once. An axis may have just one term.

The arrays are padded to whole packs, the weights with zeros. Coefficients are by outer and then inner degree.
"""

from typing import Any

from predcp._curves.compiled.vectors import LANES, accumulate, inner, loader, store, times_minus, times_plus

PACK = 16
_load = loader(PACK)


@inner
def moments(x: Any, y: Any, weight: Any, count: int, outer: int, terms: int, sums: Any) -> None:
    """Write Σ weight·T_a(x)·T_b(y), scaled so that over Chebyshev nodes it gives the interpolating series.

    `sums` needs room for `LANES` times as many.
    """
    for k in range(LANES * outer * terms):
        sums[k] = 0.0
    for start in range(0, count, PACK):
        now = _load(weight, start)
        before, twice_y = times_plus(now, _load(x, start), 0.0), times_plus(_load(y, start), 2.0, 0.0)
        for a in range(outer):
            term, last = now, times_plus(now, _load(y, start), 0.0)
            for b in range(terms):
                accumulate(sums, LANES * (a * terms + b), term)
                term, last = times_minus(twice_y, term, last), term
            now, before = times_minus(times_plus(_load(x, start), 2.0, 0.0), now, before), now
    for a in range(outer):
        for b in range(terms):
            total, k = 0.0, a * terms + b
            for lane in range(LANES):
                total += sums[LANES * k + lane]
            sums[k] = total * (2 if a else 1) * (2 if b else 1) / (outer * terms)


@inner
def evaluate(x: Any, y: Any, coefficients: Any, count: int, outer: int, terms: int, values: Any) -> None:
    """Write Σ c_ab·T_a(x)·T_b(y), by Clenshaw's recurrence along each axis."""
    for start in range(0, count, PACK):
        twice_y = times_plus(_load(y, start), 2.0, 0.0)
        now = before = zero = times_plus(twice_y, 0.0, 0.0)
        for a in range(outer - 1, -1, -1):
            term = last = zero
            for b in range(terms - 1, -1, -1):
                term, last = (
                    times_minus(twice_y, term, times_minus(last, 1.0, coefficients[a * terms + b])),
                    term,
                )
            less = times_plus(_load(y, start), last, times_minus(before, 1.0, term))
            now, before = times_minus(times_plus(_load(x, start), 2.0 if a else 1.0, 0.0), now, less), now
        store(values, start, now)


@inner
def differentiate(coefficients: Any, lines: int, line_step: int, terms: int, step: int, slopes: Any) -> None:
    """Write the series of the derivative along the axis that has so many terms, a `step` apart."""
    for line in range(lines):
        above = now = 0.0
        for k in range(terms - 1, -1, -1):
            at = line * line_step + k * step
            slopes[at] = now if k else now / 2
            above, now = now, above + 2 * k * coefficients[at]
