"""Give a likelihood's noise, or its dispersion, a prior on the scale of the link.

Each such parameter is a power of an sd on that scale, and the sd gets a half-t whose scale is y's spread.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.tensor import TensorVariable
from scipy import stats

from predcp._backend import xp
from predcp._backend.graphs import evaluate, interpreted, parents
from predcp._backend.ops import shape_of
from predcp._description import Likelihood
from predcp._description.spread import spread_in
from predcp._families import Family
from predcp._likelihood.links import IDENTITY, Link
from predcp._likelihood.wrapper import Wrapper
from predcp._pymc.supports import is_positive
from predcp._reference.spread import spread_of_y

DEGREES, WIDTH = 4.0, 1.0
"""The sd has a half-t with these degrees of freedom, and a scale of this many spreads."""
_NEARLY_ZERO = 0.02

_DISPERSIONS: dict[str, tuple[str, float, Callable[[float], float]]] = {
    "normal": ("sigma", 1, lambda mean: 1.0),
    "student_t": ("sigma", 1, lambda mean: 1.0),
    "laplace": ("b", 1, lambda mean: 2**0.5),
    "logistic_residuals": ("s", 1, lambda mean: np.pi / 3**0.5),
    "negative_binomial": ("alpha", -0.5, lambda mean: 1.0),
    "gamma": ("alpha", -0.5, lambda mean: 1.0),
    "gamma_fixed_sd": ("sigma", 1, lambda mean: 1 / mean),
    "weibull": ("alpha", -1, lambda mean: np.pi / 6**0.5),
    "wald": ("lam", -0.5, np.sqrt),
    "beta": ("kappa", -0.5, lambda mean: (mean * (1 - mean)) ** -0.5),
    "beta_binomial": ("kappa", -0.5, lambda mean: 2.0),
}
"""The sd is about factor · parameter^power. These are the parameter, the power, and the factor at a mean."""


class Dispersion(NamedTuple):
    """The noise on the link's scale is factor · parameter^power, and y has this spread there."""

    name: str
    parameter: Any
    power: float
    factor: float
    spread: float
    link: Link

    @property
    def without_effects(self) -> float:
        """Return the parameter at which the noise is all of y's spread."""
        return (self.spread / self.factor) ** (1 / self.power)

    @property
    def typical_log(self) -> float:
        """Return the log of the parameter at which the noise is at its prior median."""
        return np.log(WIDTH * self.spread * stats.t.ppf(0.75, DEGREES) / self.factor) / self.power


class Noise(NamedTuple):
    """The variable is exp(shift + slope · log sd), or that exponent itself. The sd is the median row's."""

    variable: TensorVariable
    shift: float
    slope: float
    is_log: bool
    spread: float

    def prior(self) -> TensorVariable:
        width, shape = WIDTH * self.spread, shape_of(self.variable)
        dist, number = _log_of_half_t if self.is_log else _power_of_half_t, np.dtype(self.variable.dtype).type
        with pytensor.config.change_flags(floatX=self.variable.dtype):
            if self.slope == 1 and not self.is_log:
                return pm.HalfStudentT.dist(DEGREES, number(width * np.exp(self.shift)), shape=shape)
            shift, slope = number(self.shift + self.slope * np.log(width)), number(self.slope)
            return pm.CustomDist.dist(shift, slope, dist=dist, shape=shape, class_name="Dispersion")

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        logs = self.shift + self.slope * np.log(WIDTH * self.spread * stats.t.ppf((1 + levels) / 2, DEGREES))
        return np.sort(logs if self.is_log else np.exp(logs))

    def keeps_support(self, transform: transforms.Transform | None) -> bool:
        """Say whether the new prior allows what the old one does, and no more.

        An interval from zero, or nearly, is only a vague prior: its ends are not taken for constraints.
        """
        x = self.variable
        if self.is_log:
            return transform is None and not is_positive(x)
        if not isinstance(transform, transforms.IntervalTransform):
            return isinstance(transform, transforms.LogTransform | None) and is_positive(x, transform)
        lower, median = transform.args_fn(*x.owner.inputs)[0], self.quantiles(np.array([0.5]))[0]
        return lower is not None and all(0 <= y <= _NEARLY_ZERO * median for y in np.ravel(evaluate(lower)))


def base_of(family: Family) -> Family:
    return base_of(family.base) if isinstance(family, Wrapper) else family


def dispersion_of(likelihood: Likelihood) -> Dispersion | None:
    """Return None if the family has no such parameter, or if y has no spread to measure it by."""
    if (base := base_of(likelihood.family)).name not in _DISPERSIONS:
        return None
    name, power, factor = _DISPERSIONS[base.name]
    same_link = base.link is likelihood.family.link
    spread = spread_in(likelihood) if same_link else spread_of_y(base.link, likelihood.y) or 1.0
    if xp.is_symbolic(spread):
        return None
    mean = 0.0 if base.link is IDENTITY else float(np.mean(likelihood.y))
    return Dispersion(name, getattr(base, name), power, factor(mean), float(spread), base.link)


@np.errstate(all="ignore")
def noise_of(dispersion: Dispersion) -> Noise | None:
    """Return the one variable that the parameter is a power of, or of whose exponential it is one."""
    if len(variables := parents([graph := pt.as_tensor(dispersion.parameter)])) != 1:
        return None
    (x,), function = variables, interpreted(variables, [graph])
    if not x.dtype.startswith("float"):
        return None
    for is_log, points in [(False, np.exp([0.0, 1, 3])), (True, np.array([0.0, 1, 3]))]:
        logs = [np.log(function(np.full(shape_of(x), at))[0].ravel()) for at in points]
        first, second, third = (np.log(dispersion.factor) + dispersion.power * y for y in logs)
        rise = float(np.round(np.median(second - first), 6))
        if (
            rise
            and np.allclose(second - first, rise, atol=1e-5)
            and np.allclose(third - first, 3 * rise, atol=1e-5)
        ):
            return Noise(x, -np.median(first) / rise, 1 / rise, is_log, dispersion.spread)
    return None


def _log_of_half_t(shift: Any, slope: Any, size: Any) -> TensorVariable:
    return shift + slope * pt.log(pm.HalfStudentT.dist(DEGREES, 1.0, size=size))


def _power_of_half_t(shift: Any, slope: Any, size: Any) -> TensorVariable:
    return pt.exp(_log_of_half_t(shift, slope, size))
