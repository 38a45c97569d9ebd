"""The Student-t family with the identity link. It has no KL curve, so κ is its Fisher limit."""

from dataclasses import dataclass, field
from typing import Any, Self

import pymc as pm
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import StudentTRV

from predcp._backend import Array, xp
from predcp._families.base import Family, parameter
from predcp._families.links import IDENTITY


@dataclass(frozen=True, eq=False)
class StudentT(Family):
    name, link, pymc, bambi = "student_t", IDENTITY, (StudentTRV,), "StudentT"
    separable = True

    nu: Array = field(metadata=parameter("the degrees of freedom"))
    sigma: Array = field(metadata=parameter("the scale of the residuals"))

    def log_information(self, eta: Array) -> Array:
        """(ν + 1) / ((ν + 3)·σ²)."""
        return xp.log1p(-2 / (self.nu + 3)) - 2 * xp.log(self.sigma)

    def score(self, y: Array, eta: Array) -> Array:
        return (self.nu + 1) * (y - eta) / (self.nu * self.sigma**2 + (y - eta) ** 2)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.StudentT.dist(self.nu, eta, sigma=self.sigma)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self]:
        nu, mu, sigma = params
        return mu, cls(nu, sigma)
