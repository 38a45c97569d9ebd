"""Hold one linear predictor of an observed variable, and the family that goes with it."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, broadcast, shape_of
from predcp._backend.row_means import fixed_and_random, weighted_sum
from predcp._blocks.base import ZERO
from predcp._families import Family
from predcp._likelihood.links import log_of, logit_of
from predcp._reference.component import Component
from predcp._reference.design import Design

_LINKS: list[tuple[Callable, Callable]] = [
    (pt.as_tensor, pt.as_tensor),
    (log_of, pt.exp),
    (logit_of, pt.sigmoid),
]


class Removable(Protocol):
    """This is what a likelihood needs of a `HierarchicalScale`."""

    @property
    def name(self) -> str: ...

    @property
    def remove_from(self) -> Callable[[TensorVariable], TensorVariable | None]: ...


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The predictor and the family's parameters are graphs that broadcast to the shape of `observed`."""

    name: str
    """This is the name of the observed variable."""
    predictor: TensorVariable
    family: Family
    observed: TensorVariable
    variables: frozenset[str]
    """The observed variable depends on these free variables."""

    @property
    def label(self) -> str:
        """Return a name that tells apart the predictors of one observed variable."""
        return f"{self.name}_{self.family.predicts}" if self.family.predicts else self.name

    @property
    def other_link(self) -> str:
        """Say why a predictor is not linear, if what is left in it comes from undoing the family's link."""
        return (
            f"the {self.family.name} family's {self.family.link.name} link does not undo the function "
            f"through which it reaches {self.name!r}"
        )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.observed)

    @property
    def rows(self) -> int:
        return math.prod(self.shape)

    @property
    def observations(self) -> int:
        return self.rows // self.family.rows_per_observation

    @cached_property
    def y(self) -> np.ndarray:
        return np.ravel(evaluate(self.observed)).astype(float)

    @cached_property
    def family_by_row(self) -> Family:
        """Return the family with each parameter as one number or a vector."""
        return self.family.mapped(self._by_row).checked()

    @cached_property
    def trials(self) -> np.ndarray:
        """Return each row's number of trials, times any weight."""
        rows = self.component(0.0)
        if xp.is_symbolic(trials := rows.weights * rows.family.per_trial()[1]):
            raise Refusal("the number of trials is random")
        return np.broadcast_to(trials, self.rows)

    @cached_property
    def trial_shares(self) -> np.ndarray:
        """Return each row's share of the trials."""
        return self.trials / self.trials.sum()

    def component(self, offset: Any, design: Design | None = None) -> Component:
        """Return the component that adds effects of variance v, which is 1 by default, to an offset."""
        design, family = design or Design(np.ones(self.rows)), self.family_by_row
        if design.variances is None and not xp.is_symbolic(v := design.v()) and (v == v[0]).all():
            # If nothing else differs between the rows either, one of them stands for all.
            return Component.of(family, Design(v[0]), self.rows if np.ndim(offset) else None, offset)
        return Component.of(family, design, self.rows, offset)

    def offset(self, without: Sequence[Removable], given: Any = None) -> Any:
        """Return, by row, the offset that a user gave, or else the predictor less some scales' effects."""
        if given is not None:
            return self.family.given_offset(given, self.rows)
        rest = _without(self.predictor, without)
        if rest is not None and is_fixed(rest) and not np.all(evaluate(rest) < np.inf):
            raise Refusal("the rest of the predictor is missing or infinite in some row")
        return 0.0 if rest is None else self._by_row(rest)

    def apart_from(self, scales: Sequence[Removable], *, typical: bool = False) -> "Likelihood":
        """Take some scales' effects out of the family's parameters, so that no two priors read each other.

        With `typical`, what is random in the rest of such a parameter's predictor gives way to its mean.
        """
        names = {x.name for x in scales}

        def reduced(x: TensorVariable) -> TensorVariable:
            if not isinstance(x, TensorVariable) or names.isdisjoint(y.name for y in ancestors([x])):
                return x
            for link, inverse in _LINKS:
                with suppress(Refusal):
                    rest = _without(link(x), scales)
                    return inverse(ZERO if rest is None else _typical(rest) if typical else rest)
            return x

        return replace(self, family=self.family.mapped(reduced))

    def _by_row(self, x: TensorVariable) -> TensorVariable:
        return x.reshape(()) if math.prod(shape_of(x)) == 1 else broadcast(x, self.shape).ravel()


def _without(x: TensorVariable | None, scales: Sequence[Removable]) -> TensorVariable | None:
    """Remove the last scale first, so that the offsets of a sequence of priors share their work."""
    for scale in reversed(scales):
        x = None if x is None else scale.remove_from(x)
    return x


def _typical(x: TensorVariable) -> TensorVariable:
    if is_fixed(x) or (size := math.prod(shape := shape_of(x))) == 1:
        return x
    fixed, random = fixed_and_random(x)
    return (fixed if np.ptp(fixed) else fixed.flat[0]) + weighted_sum(random, np.full(shape, 1 / size))
