"""Fit a row's G by piecewise polynomials in its location and log s, in the layout that the kernel reads."""

from collections.abc import Sequence

import numpy as np

from predcp._likelihood.row_kl import SMALL_VARIANCE, Ceiling, ExponentialGrowth, RowKL
from predcp._numerics.condense import chebyshev_rule

TERMS = 12
"""Each polynomial has this many terms along each axis."""
BINS, MOST_PIECES = 512, 64
"""An axis has this many equal intervals, and at most this many pieces, each a run of them."""
LOCATION, LOG_S = 0, 1
CELL = 2 * TERMS * TERMS
"""A cell has polynomials for log G − rate·s and for the log elasticity."""

AXIS = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("bins_per_unit", "f8"),
        ("piece", "i8", BINS + 1),
        ("centre", "f8", MOST_PIECES),
        ("inverse_radius", "f8", MOST_PIECES),
    ]
)
SURFACE = np.dtype(
    [
        ("location", AXIS),
        ("log_s", AXIS),
        ("order", "f8"),
        ("rate", "f8"),
        ("last_slope", "f8"),  # Of the log elasticity, past the last piece.
        ("accuracy", "f8"),
        ("bounded", "i8"),
        ("ceiling", "f8", (MOST_PIECES, TERMS)),
    ]
)

_LOWEST = np.log(SMALL_VARIANCE) - 18
"""Below it G is proportional to s. A break then falls where a closed form gives way to its series."""


_NODES, _TO_CHEBYSHEV, _CHEBYSHEV_TO_POWERS = chebyshev_rule(TERMS)
_TO_POWERS = _CHEBYSHEV_TO_POWERS @ _TO_CHEBYSHEV


@np.errstate(all="ignore")
def fitted(shape: RowKL) -> tuple[np.ndarray, np.ndarray]:
    """Return a `SURFACE` and its coefficients.

    Those are by the axis that is summed first, the piece of each axis, the power along that axis, the power
    along the other, and the quantity.
    """
    assert shape.locations is not None
    rate = shape.asymptote.rate if isinstance(shape.asymptote, ExponentialGrowth) else 0.0

    ends = np.array(shape.locations), np.linspace(_LOWEST, _LOWEST + (48 if rate else 96), 9)
    breaks, values = _refined(shape, rate, *ends)

    surface, coefficients = np.zeros((), SURFACE), np.zeros((2, MOST_PIECES, MOST_PIECES, TERMS, TERMS, 2))
    surface["location"], surface["log_s"] = map(_axis, breaks)
    mean = values.mean(axis=(-2, -1), keepdims=True)
    powers, (across, along) = _TO_POWERS @ (values - mean) @ _TO_POWERS.T, values.shape[:2]
    powers[..., :1, :1] += mean
    coefficients[LOCATION, :across, :along] = powers.transpose(0, 1, 3, 4, 2)
    coefficients[LOG_S, :along, :across] = powers.transpose(1, 0, 4, 3, 2)
    if isinstance(shape.asymptote, Ceiling):
        surface["ceiling"][:across] = shape.ceiling(_nodes(breaks[LOCATION])) @ _TO_POWERS.T
    surface["order"], surface["rate"], surface["bounded"] = shape.order, rate, not rate
    surface["accuracy"] = shape.accuracy
    surface["last_slope"] = -shape.asymptote.power if isinstance(shape.asymptote, Ceiling) else 1
    return surface, coefficients


def _nodes(breaks: np.ndarray) -> np.ndarray:
    return ((breaks[1:] + breaks[:-1]) / 2)[:, None] + np.diff(breaks)[:, None] / 2 * _NODES


def _refined(shape: RowKL, rate: float, *breaks: np.ndarray) -> tuple[Sequence[np.ndarray], np.ndarray]:
    """Halve each piece of each axis for as long as one of its cells is rough along that axis.

    Return the breaks, and the values by each axis's piece, quantity, and each axis's node.
    """
    known: dict[tuple[float, float], np.ndarray] = {}  # A piece's first node tells it from all others.
    while True:
        locations, log_s = map(_nodes, breaks)
        for location in locations:
            if len(new := log_s[[(location[0], first) not in known for first in log_s[:, 0]]]):
                log_g, elasticity = shape.evaluate(location[:, None], new[:, None])
                both = np.broadcast_arrays(
                    log_g - rate * np.exp(new[:, None]), np.log(elasticity), location[:, None]
                )
                known |= {(location[0], y[0]): x for y, x in zip(new, np.stack(both[:2], 1), strict=True)}
        values = np.array([[known[x, y] for y in log_s[:, 0]] for x in locations[:, 0]])
        # Taking rate·s away leaves its rounding error, which is as nothing beside log G.
        allowed = shape.accuracy + 1e-14 * rate * np.exp(breaks[LOG_S][1:])
        terms = np.abs(_TO_CHEBYSHEV @ values @ _TO_CHEBYSHEV.T).max(axis=2) / allowed[:, None, None]
        rough = terms[:, :, -1].max(axis=(1, 2)) > 1, terms[..., -1].max(axis=(0, 2)) > 1
        halved = [x & (np.diff(b) > 1.5 * np.ptp(b) / BINS) for x, b in zip(rough, breaks, strict=True)]
        if not any(x.any() for x in halved):
            return breaks, values
        breaks = tuple(np.union1d(b, (b[1:] + b[:-1])[x] / 2) for x, b in zip(halved, breaks, strict=True))


def _axis(breaks: np.ndarray) -> tuple[object, ...]:
    low, high, spare = breaks[0], breaks[-1], (0, MOST_PIECES + 1 - len(breaks))
    by_bin = np.searchsorted(breaks[1:-1], low + (np.arange(BINS + 1) + 0.5) * (high - low) / BINS)
    centres, inverse_radii = (breaks[1:] + breaks[:-1]) / 2, 2 / np.diff(breaks)
    return low, high, BINS / (high - low), by_bin, np.pad(centres, spare), np.pad(inverse_radii, spare)
