"""Define the Student-t family with the identity link. It has no KL curve, so κ is its Fisher limit."""

from typing import Any, Self

import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._likelihood.continuous import LOGIT_BETA, Broadcast, Continuous
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import IDENTITY


class StudentT(Family):
    name, link, pymc, bambi = "student_t", IDENTITY, (pm.StudentT,), "StudentT"
    separable = True

    nu: Array = parameter("the degrees of freedom")
    sigma: Array = parameter("the scale of the residuals")

    def log_information(self, eta: Array) -> Array:
        """Return log[(ν + 1) / ((ν + 3)·σ²)]."""
        return xp.log1p(-2 / (self.nu + 3)) - 2 * xp.log(self.sigma)

    def score(self, y: Array, eta: Array) -> Array:
        return (self.nu + 1) * (y - eta) / (self.nu * self.sigma**2 + (y - eta) ** 2)

    def outcomes(self, eta: Array) -> Continuous:
        """With y = η + σ·√ν·sinh(z/2), z is the logit of a Beta(ν/2, ν/2) variable."""
        nu, unit = self.nu, self.sigma * xp.sqrt(self.nu)

        def score(z: Array, rows: Broadcast) -> Array:
            tanh, sech = 2 * xp.sigmoid(z) - 1, 2 * xp.exp(z / 2 - xp.softplus(z))
            return rows((nu + 1) / unit) * tanh * sech

        return Continuous(LOGIT_BETA, (nu / 2, nu / 2), lambda y: 2 * xp.arcsinh((y - eta) / unit), score)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.StudentT.dist(self.nu, eta, sigma=self.sigma)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self]:
        nu, mu, sigma = params
        return mu, cls(nu, sigma)
