"""The logistic G at an offset of zero, where a row needs no exp, log or erf.

With p, a and b from the probit mixture, and c = p·a²/√(2π),

    G = Σ c·s / (a·b·(a + b)),    G′ = Σ c / 2b³,    G″ = −Σ 3c / 4b⁵

With t = 1/√(1 + s/1.5), each of G/st², G′/t³ and G″/t⁵ is smooth on 0 ≤ t ≤ 1. A graph uses their
interpolating polynomials, which agree to 2e-10 and need one square root a row, not one for each term.
"""

from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import DisconnectedType

from predcp._backend import Array, xp
from predcp._families.probit_mixture import SCALES, WEIGHTS
from predcp._storage import Stored

_KNEE, _DEGREE = 1.5, 24


def value_and_slope(s: Array) -> tuple[Array, Array]:
    """G and G′. In a graph, their gradient shares their pass over the rows."""
    if not xp.is_symbolic(s):
        return _derivatives(s)[:2]
    return _ValueAndSlope([inner := s.type()], interpolated(inner)[:2], inline=True)(s)


class _ValueAndSlope(Stored, OpFromGraph):
    def pullback(self, inputs: list[Array], outputs: list[Array], cotangents: list[Array]) -> list[Array]:
        pairs = zip(cotangents, [outputs[1], interpolated(inputs[0])[2]], strict=True)
        return [sum(g * slope for g, slope in pairs if not isinstance(g.type, DisconnectedType))]


def _derivatives(s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    a, c = SCALES, WEIGHTS * SCALES**2 / np.sqrt(2 * np.pi)
    b = np.sqrt(a**2 + s[..., None])
    return s * (1 / (a * b * (a + b)) @ c), b**-3 @ c / 2, b**-5 @ c * -0.75


def _factors(s: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    """2t − 1, and the factors that hold the behaviour of G, G′ and G″ at either end."""
    square = 1 / (1 + s / _KNEE)
    t = xp.sqrt(square)
    return 2 * t - 1, (s * square, t * square, t * square * square)


@cache
def _coefficients() -> list[np.ndarray]:
    """Of the three polynomials in 2t − 1, from the highest power down."""
    s = _KNEE * (4 / (1 + chebyshev.chebpts1(_DEGREE + 1)) ** 2 - 1)
    x, factors = _factors(s)
    smooth = np.divide(_derivatives(s), factors)
    return [chebyshev.cheb2poly(chebyshev.chebfit(x, values, _DEGREE))[::-1] for values in smooth]


def interpolated(s: Array) -> list[Array]:
    x, factors = _factors(s)
    return [factor * polynomial(x) for factor, polynomial in zip(factors, _polynomials(x.type), strict=True)]


@cache
def _polynomials(kind: Any) -> list[OpFromGraph]:
    """Each is an op of its own, because Numba would not vectorise the long loop that they fuse into."""
    x = kind()
    return [OpFromGraph([x], [reduce(lambda sum_, term: sum_ * x + term, c)]) for c in _coefficients()]
