"""The gamma family with η the log of the shape, at a fixed rate β, so that the mean is exp(η)/β."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate
from predcp._backend.ops import at_centre, shape_of
from predcp._families.gamma import Gamma
from predcp._likelihood.continuous import held_shape, log_gamma
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import LOG, log_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.second_parameter import under_exp
from predcp._numerics.trigamma import shape_score, trigamma_excess


@dataclass(frozen=True, eq=False)
class GammaFixedRate(Family):
    name, link, pymc = "gamma_fixed_rate", LOG, Gamma.pymc

    beta: Array = field(metadata=parameter("the rate"))

    def log_information(self, eta: Array) -> Array:
        """α²·ψ′(α) = α + h(α)."""
        log_rest = xp.log(trigamma_excess(eta))
        return log_rest + xp.softplus(eta - log_rest)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return shape_score(np.exp(eta), np.log(self.beta * y))

    def residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return LOG.residual(self.beta * y, eta)

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        """A random rate is taken at its centre."""
        return super().matching_offset(y * evaluate(at_centre(pt.as_tensor(self.beta))), known)

    def outcomes(self, eta: Array) -> Outcomes:
        alpha, log_mean = held_shape(eta), eta - xp.log(self.beta)
        return log_gamma(alpha, log_mean, lambda z, rows: shape_score(alpha, z + rows(xp.log(alpha)), rows))

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Gamma.dist(xp.exp(eta), self.beta)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        shape, scale = params
        if _has_regression(shape) and not _has_regression(scale):
            return log_of(shape), cls(xp.exp(-log_of(scale)))
        return None


def _has_regression(x: TensorVariable) -> bool:
    return bool(under_exp(x) and np.prod(shape_of(log_of(x))) > 1)
