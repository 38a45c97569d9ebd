"""Define the gamma family with η the log of the shape, at a fixed rate β, so that the mean is exp(η)/β."""

from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate
from predcp._backend.ops import at_centre, shape_of
from predcp._families.gamma import Gamma
from predcp._likelihood.family import parameter
from predcp._likelihood.gamma_shape import GammaShape
from predcp._likelihood.links import LOG, log_of
from predcp._likelihood.second_parameter import under_exp


class GammaFixedRate(GammaShape):
    name, link, pymc = "gamma_fixed_rate", LOG, Gamma.pymc
    slopes = 1, 1

    beta: Array = parameter("the rate")

    def log_shape_and_mean(self, eta: Array) -> tuple[Array, Array]:
        return eta, eta - xp.log(self.beta)

    def residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return LOG.residual(self.beta * y, eta)

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        """A random rate is taken at its centre."""
        return super().matching_offset(y * evaluate(at_centre(pt.as_tensor(self.beta))), known)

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
