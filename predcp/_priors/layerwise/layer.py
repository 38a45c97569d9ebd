"""Define the prior on one layer's scale, given the layers before it."""

from dataclasses import dataclass

import numpy as np

from predcp._backend import Array, xp
from predcp._curves import Linear
from predcp._priors.density import POWERS, Density, representable


@dataclass(frozen=True, eq=False)
class Layer(Density):
    """This is a residual layer. Its curve may hold one value for each value that a method is given."""

    curve: Linear


@dataclass(frozen=True, eq=False)
class PlainLayer(Layer):
    """π is truncated at the floor of the curve."""

    def _log_mass(self, log_ceiling: Array | None) -> Array:
        return self.prior._log_sf(self.curve.log_floor)

    def logpdf(self, x: Array) -> Array:
        return xp.where(self.log_mass() <= -np.inf, -np.inf, super().logpdf(x))

    def ppf(self, q: np.ndarray) -> np.ndarray:
        log_above = np.log1p(-q) if POWERS[self.on] > 0 else np.log(q)
        return self.from_log_kappa(self.prior._log_upper_quantile(log_above + self.log_mass()))

    def draws(self, uniform: np.ndarray) -> np.ndarray:
        return representable(self.ppf(uniform))

    def typical(self, like: np.ndarray) -> np.ndarray:
        return self.draws(np.full_like(like, 0.5))

    def _log_tails(self, log_kappa: Array) -> tuple[Array, Array]:
        log_above = xp.minimum(self.prior._log_sf(log_kappa) - self.log_mass(), 0.0)
        return xp.log1mexp(log_above), log_above
