"""Define the distribution functions that turn η into a probability, each accurate in both its tails."""

from collections.abc import Callable
from typing import NamedTuple

from predcp._backend import Array, xp
from predcp._numerics.probit_mixture import normal_cdf, normal_pdf


class Cdf(NamedTuple):
    below: Callable[[Array], Array]
    above: Callable[[Array], Array]
    density: Callable[[Array], Array]
    reach: tuple[float, float]
    """Outside it an outcome has a probability below 1e-43, whose powers in a gradient may underflow."""

    def within(self, x: Array) -> Array:
        return xp.clip(x, *self.reach)

    def log_information(self, x: Array) -> Array:
        """Return log[f²/(F·(1 − F))], the log information of one binary outcome of probability F(x)."""
        x = self.within(x)
        return 2 * xp.log(self.density(x)) - xp.log(self.below(x) * self.above(x))

    def residual(self, y: Array, x: Array) -> Array:
        x = self.within(x)
        return (y * self.above(x) - (1 - y) * self.below(x)) / self.density(x)


LOGISTIC = Cdf(xp.sigmoid, lambda x: xp.sigmoid(-x), lambda x: xp.sigmoid(x) * xp.sigmoid(-x), (-100, 100))
NORMAL = Cdf(normal_cdf, lambda x: normal_cdf(-x), normal_pdf, (-14, 14))
GUMBEL = Cdf(
    lambda x: -xp.expm1(-xp.exp(x)),
    lambda x: xp.exp(-xp.exp(x)),
    lambda x: xp.exp(x - xp.exp(x)),
    (-100, 4.6),
)
"""This is the distribution of a minimum, which the cloglog link inverts."""
