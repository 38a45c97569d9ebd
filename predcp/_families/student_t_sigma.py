"""Define the Student-t family, with η the log of σ."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from predcp._backend import Array, xp
from predcp._families.student_t import StudentT
from predcp._likelihood.family import parameter
from predcp._likelihood.links import log_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.second_parameter import SecondParameter, under_exp


class StudentTSigma(SecondParameter):
    name, pymc, predicts = "student_t_sigma", StudentT.pymc, "sigma"
    separable, centred, needs_offset = True, True, False

    nu: Array = parameter("the degrees of freedom")

    def log_information(self, eta: Array) -> Array:
        """Return log[2ν / (ν + 3)]."""
        return np.log(2) - xp.log1p(3 / self.nu)

    def outcomes(self, eta: Array) -> Outcomes:
        main = StudentT(self.nu, xp.bounded_exp(eta)).outcomes(0.0)
        return replace(main, score=lambda z, rows: rows(self.nu + 1) * (2 * xp.sigmoid(z) - 1) ** 2 - 1)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        nu, _, sigma = params
        return (log_of(sigma), cls(nu)) if under_exp(sigma) else None
