"""The Bernoulli or binomial curve at an offset of zero, where a row needs no exp, log or erf.

With p, a and b from the probit mixture, and c = p·a²/√(2π),

    G = Σ c·s / (a·b·(a + b)),    G′ = Σ c / 2b³,    G″ = −Σ 3c / 4b⁵
"""

from dataclasses import dataclass

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import DisconnectedType

from predcp import _math as xp
from predcp._curves.rows import Rows
from predcp._families.probit_mixture import SCALES, WEIGHTS
from predcp._math import Array


@dataclass(frozen=True, eq=False)
class FairCoin(Rows):
    """The same sum as `Rows`, for a location of zero."""

    def _evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        unit = xp.total(self.weight * self.v)
        log_mean = log_tau + xp.log(unit)
        s = xp.trailing(xp.bounded_exp(log_mean) / unit) * self.v
        g, slope = _with_gradient(s) if xp.is_symbolic(s) else _derivatives(s)[:2]
        weight = self.weight * xp.exp(self.log_size)
        log_kappa = xp.log(xp.total(weight * g, axis=-1))
        log_elasticity = xp.log(xp.total(weight * s * slope, axis=-1)) - log_kappa
        # Beyond the bounds κ is proportional to τ, or is flat with an elasticity that falls like 1/√τ.
        below, above = xp.excess(-log_mean, xp.LOG_HUGE), xp.excess(log_mean, xp.LOG_HUGE)
        return log_kappa - below, log_elasticity - above / 2


def _derivatives(s: Array) -> tuple[Array, Array, Array]:
    # The terms take the first axis, so that the inner loop is the long one, over rows.
    a, p = (x.reshape(-1, *[1] * s.ndim) for x in (SCALES, WEIGHTS))
    c, b = p * a**2 / np.sqrt(2 * np.pi), xp.sqrt(a**2 + s)
    shared = 1 / (b * (a + b))
    inverse_b = shared * (a + b)
    square = inverse_b * inverse_b
    first = c * square * inverse_b
    return (
        s * xp.total(c / a * shared, axis=0),
        xp.total(first, axis=0) / 2,
        xp.total(first * square, axis=0) * -0.75,
    )


def _with_gradient(s: Array) -> list[Array]:
    """G and G′, in a graph whose gradient shares their pass over the terms."""

    def pullback(inputs: list[Array], outputs: list[Array], cotangents: list[Array]) -> list[Array]:
        pairs = zip(cotangents, _derivatives(inputs[0])[1:], strict=True)
        return [sum(g * slope for g, slope in pairs if not isinstance(g.type, DisconnectedType))]

    inner = s.type()
    return OpFromGraph([inner], list(_derivatives(inner)[:2]), inline=True, pullback=pullback)(s)
