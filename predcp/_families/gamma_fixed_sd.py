"""The gamma family with the log link and an sd σ that does not follow the mean, so that the shape does."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.graphs import parents
from predcp._families.gamma import Gamma
from predcp._likelihood.condensing import Condensing
from predcp._likelihood.continuous import Rows, held_shape, log_gamma
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import LOG, log_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.second_parameter import under_exp
from predcp._numerics.trigamma import shape_score, trigamma_excess


@dataclass(frozen=True, eq=False)
class GammaFixedSd(Condensing, Family):
    name, link, pymc = "gamma_fixed_sd", LOG, Gamma.pymc

    sigma: Array = field(metadata=parameter("the sd of y"))

    def log_information(self, eta: Array) -> Array:
        """4α²·ψ′(α) − 3α = α + 4h(α), with α = μ²/σ²."""
        log_alpha = 2 * (eta - xp.log(self.sigma))
        log_rest = xp.log(4 * trigamma_excess(log_alpha))
        return log_rest + xp.softplus(log_alpha - log_rest)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        alpha, ratio = np.exp(2 * eta) / self.sigma**2, y * np.exp(-eta)
        return 2 * shape_score(alpha, np.log(alpha * ratio)) - alpha * (ratio - 1)

    def outcomes(self, eta: Array) -> Outcomes:
        alpha = held_shape(2 * (eta - xp.log(self.sigma)))

        def score(z: Array, rows: Rows) -> Array:
            return 2 * shape_score(alpha, z + rows(xp.log(alpha)), rows) - rows(alpha) * xp.expm1(z)

        return log_gamma(alpha, eta, score)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Gamma.dist(mu=xp.exp(eta), sigma=self.sigma)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        shape, scale = params
        mean, log_sd = shape * scale, log_of(pt.sqrt(shape) * scale)
        if (sources := under_exp(mean)) and sources.isdisjoint(parents([log_sd])):
            return log_of(mean), cls(xp.exp(log_sd))
        return None
