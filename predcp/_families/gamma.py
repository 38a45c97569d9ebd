"""The gamma family with the log link and shape α: g = α·(exp(s/2) − 1)."""

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array
from predcp._families.base import Family


class Gamma(Family):
    name = "gamma"
    nuisance = "alpha"

    def standardise(self, offset: Array, nuisance: Array) -> tuple[Array, Array]:
        return xp.log(nuisance), 0.0

    def divergence(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        factor = -xp.expm1(-s / 2) / s  # G / (s·exp(s/2))
        return log_s + s / 2 + xp.log(factor), 0.5 / factor
