"""Take other predictors' components out of a family's parameters, so that no two priors read each other."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import is_fixed
from predcp._backend.ops import Refusal, shape_of
from predcp._backend.row_means import fixed_and_random, weighted_sum
from predcp._blocks.base import ZERO
from predcp._families import Family
from predcp._likelihood.links import log_of, logit_of
from predcp._pymc.reader.elements import stand_in
from predcp._pymc.reader.split import split

_LINKS: list[tuple[Callable, Callable]] = [
    (pt.as_tensor, pt.as_tensor),
    (log_of, pt.exp),
    (logit_of, pt.sigmoid),
]


def without(x: TensorVariable | None, scales: Sequence[TensorVariable]) -> TensorVariable | None:
    """A predictor less the components of some scales. None stands for zero."""
    for scale in scales:
        x = None if x is None else split(x, scale, stand_in(scale)).rest
    return x


def family_without(family: Family, scales: Sequence[TensorVariable], *, typical: bool = False) -> Family:
    """With `typical`, what is random in the rest of such a parameter's predictor gives way to its mean."""

    def reduced(x: TensorVariable) -> TensorVariable:
        if not isinstance(x, TensorVariable) or set(scales).isdisjoint(ancestors([x])):
            return x
        for link, inverse in _LINKS:
            with suppress(Refusal):
                rest = without(link(x), scales)
                return inverse(ZERO if rest is None else _typical(rest) if typical else rest)
        return x

    return family.mapped(reduced)


def _typical(x: TensorVariable) -> TensorVariable:
    if is_fixed(x) or (size := np.prod(shape := shape_of(x))) == 1:
        return x
    fixed, random = fixed_and_random(x)
    return (fixed if np.ptp(fixed) else fixed.flat[0]) + weighted_sum(random, np.full(shape, 1 / size))
