"""The normal family with the identity link: g = s / 2σ²."""

import math

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array
from predcp._families.base import Family


class Normal(Family):
    name = "normal"
    nuisance = "sigma"
    linear = True

    def standardise(self, offset: Array, nuisance: Array) -> tuple[Array, Array]:
        return -2 * xp.log(nuisance), 0.0

    def divergence(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        return log_s - math.log(2), 1.0
