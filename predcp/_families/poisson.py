"""The Poisson family with the log link: g = exp(offset) · [(s − 1)·exp(s/2) + 1]."""

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array
from predcp._families.base import Family


class Poisson(Family):
    name = "poisson"

    def standardise(self, offset: Array, nuisance: Array) -> tuple[Array, Array]:
        return offset, 0.0

    def divergence(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        factor = 1 + xp.expm1(-s / 2) / s  # G / (s·exp(s/2)), between ½ and 1
        return log_s + s / 2 + xp.log(factor), (s + 1) / (2 * factor)
