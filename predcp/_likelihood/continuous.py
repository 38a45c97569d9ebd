"""Compute a continuous family's moments in a range, by Gauss–Legendre quadrature over a standard z.

z is an increasing function of y whose log density is concave, with its mode at 0. A range is cut at its
densest point, and each side is followed until it ends or the density has become negligible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from predcp._backend import Array, xp
from predcp._likelihood.outcomes import TINY, Moments, Outcomes, at_least, at_most, is_absent, moments
from predcp._numerics.trigamma import digamma_after, shape_score

_DROP = 27.0
"""The log density is followed down this far."""
_NODES, _WEIGHTS = special.roots_sh_legendre(20)
_LOG_SHAPES = -8.0, 16.0
_SIDES = np.array([-1.0, 1.0])


POSITIVE, PROPORTION = (0.0, np.inf), (0.0, 1.0)
"""These are supports."""

type Broadcast = Callable[[Array], Array]
"""Such a function gives a value for each row the axes of z."""


class StandardDensity(NamedTuple):
    """This is the distribution of z. The functions take z, and then the parameters."""

    log_density: Callable[..., Array]
    slope: Callable[..., Array]
    curvature: Callable[..., Array]
    """This is taken at the mode, so its arguments are only the parameters."""
    limits: tuple[float, float]
    """A bound further out than these is moved in to them, where the density is nil but its log is precise."""


NORMAL = StandardDensity(lambda z: -(z**2) / 2, lambda z: -z, lambda: 1.0, (-1e3, 1e3))
LOG_GAMMA = StandardDensity(
    lambda z, a: a * (z - xp.expm1(z)), lambda z, a: -a * xp.expm1(z), lambda a: a, (-1e5, 15)
)
"""This is the density of the log of a gamma variable with mean 1."""
LOGIT_BETA = StandardDensity(
    lambda z, a, b: a * z - (a + b) * xp.softplus(z + xp.log(a / b)),
    lambda z, a, b: a - (a + b) * xp.sigmoid(z + xp.log(a / b)),
    lambda a, b: a * b / (a + b),
    (-1e5, 1e5),
)
"""This is the density of the logit of a beta variable, less the logit of its mean."""


@dataclass(frozen=True)
class Continuous(Outcomes):
    discrete = False

    shape: StandardDensity
    parameters: tuple[Array, ...]
    position: Callable[[Array], Array]
    """This gives z, from a y inside the support."""
    score: Callable[[Array, Broadcast], Array]
    support: tuple[float, float] = (-np.inf, np.inf)

    def part(self, lower: Array, upper: Array) -> Moments:
        lower, upper = self.ends(lower, upper)
        peak = at_most(at_least(np.float64(0), lower), upper)
        length = at_most(xp.stack([peak - lower, upper - peak]), xp.stop_gradient(self._reach(peak)))
        # The nodes spread out with the distance, for a long tail may begin with a sharp bend.
        span = xp.trailing(xp.log1p(length))
        distance = xp.expm1(span * _NODES)
        z = _by_node(peak) + _SIDES[:, None] * distance
        top = xp.stop_gradient(self.shape.log_density(peak, *self.parameters))
        density = xp.exp(self.shape.log_density(z, *map(_by_node, self.parameters)) - _by_node(top))
        total, mean, variance = moments(
            _WEIGHTS * span * (1 + distance) * density, self.score(z, _by_node), axes=2
        )
        return Moments(top + xp.log(total), mean, variance)

    def ends(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Return the bounds as values of z. A range that lies beyond a limit keeps some width."""
        least, most = self.shape.limits
        lower = xp.clip(self._z(lower), least - 1.0, most)
        return lower, at_least(xp.clip(self._z(upper), least, most + 1.0), lower)

    def _z(self, y: Array) -> Array:
        below, above = y <= self.support[0], y >= self.support[1]
        beyond = xp.where(below, -np.inf, np.inf)
        if is_absent(y):
            return beyond
        return xp.where(below | above, beyond, self.position(xp.where(below | above, 0.5, y)))

    def _reach(self, peak: Array) -> Array:
        """Return how far to each side the log density has fallen by _DROP, by Newton's method in logs."""
        shape, peak, given = self.shape, xp.trailing(peak), [*map(xp.trailing, self.parameters)]
        top, sides = shape.log_density(peak, *given), _SIDES
        # From a peak that is not the mode, the range lies on the falling side only.
        sides = xp.where(peak > 0, 1.0, xp.where(peak < 0, -1.0, sides))
        reach = _DROP / (abs(shape.slope(peak, *given)) + xp.sqrt(_DROP * shape.curvature(*given) / 2))
        reach = xp.minimum(reach, _DROP)
        for _ in range(3):
            z = peak + sides * reach
            drop = xp.maximum(top - shape.log_density(z, *given), TINY)
            power = xp.maximum(reach * abs(shape.slope(z, *given)) / drop, 1.0)
            reach = reach * (_DROP / drop) ** (1 / power)
        return reach


def log_gamma(alpha: Array, log_mean: Array, score: Callable[[Array, Broadcast], Array]) -> Continuous:
    """Return the outcomes of a gamma variable, with z = log(y / mean)."""
    return Continuous(LOG_GAMMA, (alpha,), lambda y: xp.log(y) - log_mean, score, POSITIVE)


def logit_beta(a: Array, b: Array, by_a: Array, by_b: Array) -> Continuous:
    """Return the outcomes of a beta variable, the logs of whose shapes have these slopes in η."""
    log_odds = xp.log(a) - xp.log(b)

    def score(z: Array, rows: Broadcast) -> Array:
        logit, whole = z + rows(log_odds), rows(digamma_after(a + b) - 1 / (a + b))
        log_a, log_b = whole - xp.softplus(-logit), whole - xp.softplus(logit)
        return rows(by_a) * shape_score(a, log_a, rows) + rows(by_b) * shape_score(b, log_b, rows)

    return Continuous(LOGIT_BETA, (a, b), lambda y: xp.log(y) - xp.log1p(-y) - log_odds, score, PROPORTION)


def clipped_shape(log_shape: Array) -> Array:
    """Return a shape that η sets, within the range that the quadrature can follow."""
    return xp.exp(xp.clip(log_shape, *_LOG_SHAPES))


def _by_node(x: Any) -> Array:
    return xp.trailing(xp.trailing(x))
