"""Define one row's divergence from its reference, as a function of the variance s of its predictor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from predcp._backend import Array
from predcp._storage import Stored

SMALL_VARIANCE = 1e-3
"""Below this variance a closed form that cancels gives way to an expansion about zero."""

NO_LOCATION = -1.0, 1.0
"""These are the `locations` of a G that ignores its location."""


@dataclass(frozen=True)
class Ceiling:
    """G has a limit, and the gap to it closes like s^−power."""

    power: float


@dataclass(frozen=True)
class PowerGrowth:
    """G grows like s^power."""

    power: float


@dataclass(frozen=True)
class ExponentialGrowth:
    """G grows like exp(rate·s), give or take a power of s."""

    rate: float


class RowKL(Stored, ABC):
    """This is G(location, s), which knows nothing of a family's parameters."""

    order: ClassVar[int] = 1
    """This is the power of s that G starts with."""
    asymptote: ClassVar[Ceiling | PowerGrowth | ExponentialGrowth]
    locations: ClassVar[tuple[float, float] | None] = None
    """Over this range Numba reads G from a table, if it has a ceiling or grows exponentially.

    No location may lie above it. For those below it, `evaluate` must take complex numbers.
    """
    accuracy: ClassVar[float] = 1e-9
    """This is the table's error in log G. It cannot be finer than the formula is smooth."""

    @abstractmethod
    def evaluate(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        """Return log G and its elasticity, d log G / d log s."""

    def ceiling(self, location: Array) -> Array:
        """Return the limit of G as s grows, if it ends in a `Ceiling`."""
        raise NotImplementedError


class ScaledKL(NamedTuple):
    """g(s) = size · G(location, stretch·s)."""

    shape: RowKL
    log_size: Array = 0.0
    location: Array = 0.0
    log_stretch: Array = None
