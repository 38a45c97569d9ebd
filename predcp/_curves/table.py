"""Fit a fixed curve by piecewise polynomials in log τ, whose cost does not depend on the number of rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from predcp._backend import Array, xp
from predcp._curves.curve import Curve, flatten, unflatten
from predcp._likelihood.row_kl import Ceiling, ExponentialGrowth, PowerGrowth, RowKL
from predcp._numerics.condense import chebyshev_rule

_DEGREE = 13
_TOLERANCE = 1e-9
_WIDEST = 8.0


_POINTS, _TO_CHEBYSHEV, _TO_POWERS = (x.T for x in chebyshev_rule(_DEGREE + 1))


@dataclass(frozen=True, eq=False)
class Table(Curve):
    """Each piece has polynomials in (log τ − centre) / radius for log κ and the log elasticity.

    The two outer pieces are the asymptotes, which are straight lines.
    """

    breaks: np.ndarray
    centres: np.ndarray
    radii: np.ndarray
    coefficients: np.ndarray
    """Its axes are the piece, the quantity and the power."""
    ceiling: float | None
    flattened: bool = True
    """If so, the polynomials are for `flatten(log κ)`, as they must be if κ grows exponentially."""
    source: Curve | None = None
    """If it stands in for a prior's own curve, this is that curve."""

    @classmethod
    def of(cls, curve: Curve, shape: RowKL, log_size: np.ndarray, location: Array, v: np.ndarray) -> "Table":
        """Fit a sum over rows that have these sizes, locations and v."""
        flattened, log_extreme = isinstance(shape.asymptote, ExponentialGrowth), np.abs(log_size).max()

        def quantities(log_tau: np.ndarray) -> np.ndarray:
            log_kappa, log_elasticity = curve.evaluate(log_tau)
            return np.stack([flatten(log_kappa) if flattened else log_kappa, log_elasticity], axis=1)

        # Outside this range of τ every row is on its asymptote to within rounding.
        low, high = -np.log(v.max()) - 32, -np.log(v.min()) + 2 * np.log1p(np.abs(location).max())
        match shape.asymptote:
            case ExponentialGrowth(rate):
                high, final_slopes = low + 72 + np.log1p(log_extreme) - np.log(2 * rate), [1.0, 1.0]
                low -= max(np.log(2 * rate), 0)
            case Ceiling(power):
                high, final_slopes = high + 32 / power, [0, -power]
            case PowerGrowth(power):
                high, final_slopes = high + 64, [power, 0]
        low -= max(curve.evaluate(np.array(low))[0] + 32, 0)  # `flatten` is straight only where κ is tiny.
        # The rarer the events, the sharper the turn from κ ≪ 1 to κ ≫ 1. Anything finer is rounding.
        widest = np.arange(low, high + _WIDEST, _WIDEST) + _WIDEST / 2
        centres, radii, coefficients = _fit(quantities, widest, narrowest=1 / (8 + log_extreme))

        ends = np.array([centres[0] - radii[0], centres[-1] + radii[-1]])
        asymptotes = np.zeros((2, 2, _DEGREE + 1))
        asymptotes[:, :, 0] = quantities(ends)
        asymptotes[:, :, 1] = np.array([[shape.order, 0], final_slopes])
        return cls(
            breaks=np.append(centres - radii, ends[1]),
            centres=np.concatenate([ends[:1], centres, ends[1:]]),
            radii=np.pad(radii, 1, constant_values=1),
            coefficients=np.concatenate([asymptotes[:1], coefficients @ _TO_POWERS, asymptotes[1:]]),
            ceiling=curve.log_ceiling(),
            flattened=flattened,
        )

    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        piece = xp.searchsorted(self.breaks, xp.stop_gradient(log_tau))
        x = xp.trailing((log_tau - xp.take(self.centres, piece)) / xp.take(self.radii, piece))
        coefficients = xp.take(self.coefficients, piece)
        value = coefficients[..., _DEGREE]
        for power in reversed(range(_DEGREE)):
            value = value * x + coefficients[..., power]
        return unflatten(value[..., 0]) if self.flattened else value[..., 0], value[..., 1]

    def log_ceiling(self) -> float | None:
        return self.ceiling


def _fit(
    quantities: Callable[[np.ndarray], np.ndarray], centres: np.ndarray, narrowest: float
) -> tuple[np.ndarray, ...]:
    """Halve each piece until its last Chebyshev coefficients are negligible. Return the pieces in order."""
    radius, finished = _WIDEST / 2, []
    while len(centres):
        coefficients = quantities(centres[:, None] + radius * _POINTS) @ _TO_CHEBYSHEV
        done = (np.abs(coefficients[..., -2:]).max(axis=(1, 2)) < _TOLERANCE) | (2 * radius <= narrowest)
        finished.append((centres[done], np.full(done.sum(), radius), coefficients[done]))
        radius /= 2
        centres = np.concatenate([centres[~done] - radius, centres[~done] + radius])
    columns = [np.concatenate(column) for column in zip(*finished, strict=True)]
    return tuple(column[np.argsort(columns[0])] for column in columns)
