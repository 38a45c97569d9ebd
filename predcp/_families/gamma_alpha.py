"""Define the gamma family, with η the log of the shape α, at a fixed mean."""

from typing import Any, Self

from predcp._backend import Array, xp
from predcp._families.gamma import Gamma
from predcp._families.gamma_fixed_rate import GammaFixedRate
from predcp._families.gamma_fixed_sd import GammaFixedSd
from predcp._likelihood.links import log_of
from predcp._likelihood.second_parameter import SecondParameter, under_exp
from predcp._numerics.trigamma import trigamma_excess


class GammaAlpha(SecondParameter):
    name, pymc, predicts = "gamma_alpha", Gamma.pymc, "alpha"

    def log_information(self, eta: Array) -> Array:
        """Return log(α²·ψ′(α) − α)."""
        return xp.log(trigamma_excess(eta))

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        shape, _ = params
        if not under_exp(shape) or GammaFixedSd.read(*params) or GammaFixedRate.read(*params):
            return None  # In those two it is the main predictor that moves the shape.
        return log_of(shape), cls()
