"""What a family must supply."""

from abc import ABC, abstractmethod
from typing import ClassVar

from predcp._backend.arrays import Array

SMALL_VARIANCE = 1e-3
"""Below this variance a closed form that cancels gives way to an expansion about zero."""


class Family(ABC):
    """The expected KL of one row, whose linear predictor is N(offset, s), from the row at its offset.

    It is factored as g = size · G(location, s), so that G knows nothing of the nuisance parameter.
    """

    name: ClassVar[str]
    nuisance: ClassVar[str | None] = None
    linear: ClassVar[bool] = False
    """Whether g equals its Fisher limit."""
    bounded: ClassVar[bool] = False
    """Whether g has a ceiling."""
    order: ClassVar[int] = 1
    """The power of s that g starts with."""

    @property
    def exponential(self) -> bool:
        """Whether g grows like exp(s/2). If not, and it has no ceiling, it grows like s."""
        return not (self.bounded or self.linear)

    @abstractmethod
    def standardise(self, offset: Array, nuisance: Array) -> tuple[Array, Array]:
        """Return log size and the location."""

    @abstractmethod
    def divergence(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        """Return log G and its elasticity, d log G / d log s."""

    def log_information(self, location: Array) -> Array:
        """Return the log of the Fisher information about the predictor, at size 1."""
        return 0.0

    def ceiling(self, location: Array) -> Array:
        """Return the limit of G as s grows."""
        return float("inf")
