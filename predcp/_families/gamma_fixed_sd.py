"""Define the gamma family with the log link and a fixed sd σ, so that the shape is α = μ²/σ²."""

from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.graphs import parents
from predcp._backend.ops import shape_of
from predcp._families.gamma import Gamma
from predcp._likelihood.condensing import Condensing
from predcp._likelihood.family import parameter
from predcp._likelihood.gamma_shape import GammaShape
from predcp._likelihood.links import LOG, log_of
from predcp._likelihood.second_parameter import under_exp


class GammaFixedSd(Condensing, GammaShape):
    name, link, pymc = "gamma_fixed_sd", LOG, Gamma.pymc
    slopes = 2, 1

    sigma: Array = parameter("the sd of y")

    def log_shape_and_mean(self, eta: Array) -> tuple[Array, Array]:
        return 2 * (eta - xp.log(self.sigma)), eta

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Gamma.dist(mu=xp.exp(eta), sigma=self.sigma)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        shape, scale = params
        mean, log_sd = shape * scale, log_of(pt.sqrt(shape) * scale)
        by_row = parents([log_of(mean)]) if np.prod(shape_of(log_of(mean))) > 1 else []
        if (sources := under_exp(mean) or set(by_row)) and sources.isdisjoint(parents([log_sd])):
            return log_of(mean), cls(xp.exp(log_sd))
        return None
