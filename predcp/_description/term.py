"""Hold a free variable that enters linear predictors linearly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._blocks.base import Block, Effects
from predcp._description.linear_map import MOST_SUMMED, LinearMap


@dataclass(frozen=True, eq=False)
class Term:
    """Each predictor holds the sum of its `maps` of (the variable − its prior mean).

    The variables in that mean are terms too. If the prior is of no known kind, the mean counts as zero.
    """

    variable: TensorVariable
    role: Literal["intercept", "coefficient", "effects"]
    """Effects have a random size or are correlated. An intercept adds one of its elements to every row."""
    sign: Literal[-1, 0, 1]
    """It is 0 if the variable can take either sign."""
    prior: Effects | None
    """It is None if the distribution is of no known kind, or if a transform changes it."""
    maps: Mapping[str, tuple[LinearMap, ...]]
    """They go by the label of the likelihood. There is one for each set of random factors."""
    reaches: frozenset[str]
    """These observed variables and Potentials depend on it."""

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def block(self) -> Block | None:
        return self.prior.block if self.prior else None

    def design(self, label: str) -> sparse.csr_array | None:
        """Return the matrix from its elements to a predictor's rows, unless that is random."""
        if any(x.factors or x.mixing for x in self.maps[label]):
            return None
        first, *others = (x.on_origin(MOST_SUMMED).on_block() for x in self.maps[label])
        return sum(others, start=first)
