"""Hold a hierarchical scale, and find the variance v that its effects add to each row when it is 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array, xp
from predcp._backend.ops import Refusal, known, may_be_zero
from predcp._backend.row_means import weighted_sum
from predcp._description.likelihood import Likelihood
from predcp._description.linear_map import LinearMap
from predcp._reference.component import log
from predcp._reference.design import Design


@dataclass(frozen=True, eq=False)
class ScaledEffects:
    """The predictor is the rest + Σ maps of (a zero-mean block × the sd that the scale stands for).

    The columns of all the maps are uncorrelated in each row, unless they are elements of one block.
    """

    likelihood: Likelihood
    maps: tuple[LinearMap, ...]
    elements: tuple[np.ndarray, ...]
    """For each map, this says which element of the scale multiplies each of its `distinct_columns`."""
    count: int
    """The scale has this many elements."""

    @cached_property
    def sizes(self) -> Array:
        """Return the mean of v over the trials, for each element of the scale."""
        return self.mean_variances(self.likelihood.trial_shares)

    def mean_variances(self, weights: np.ndarray) -> Array:
        """Return Σ weights · v for each element. Random factors count as 1 while they make that zero."""
        means: Array = 0
        bare, can_vanish = np.zeros(self.count), False
        for x, element in zip(self.maps, self.elements, strict=True):
            if x.has_local_factors:
                sizes = weights @ x.matrix.power(2)
            else:
                v = x.block.variances(x.on_block())
                sizes = (weighted_sum(v, weights) if xp.is_symbolic(v) else np.sum(weights * v))[None]
            factors = _factors(x)
            can_vanish |= any(xp.is_symbolic(y) and may_be_zero(y) for y in factors)
            bare = bare + self._add_up(sizes, element)
            means = means + self._add_up(math.prod((y**2 for y in factors), start=sizes), element)
        if not xp.is_symbolic(numbers := bare if xp.is_symbolic(means) else means):
            self._check(np.isfinite(numbers), numbers != 0)
        self._log_remarks()
        return xp.where(means > 0, means, bare) if can_vanish else means

    def designs(self) -> list[Design]:
        """Return v by row, for each element of the scale."""
        pairs = list(zip(self.maps, self.elements, strict=True))
        designs = [_design([_only(x, at == i) for x, at in pairs if i in at]) for i in range(self.count)]
        patterns = [x.fixed_pattern() for x in designs]
        self._check(np.array([np.isfinite(x).all() for x in patterns]), np.array([x.any() for x in patterns]))
        self._log_remarks()
        return designs

    def _add_up(self, values: Array, element: np.ndarray) -> Array:
        if not xp.is_symbolic(values):
            return np.bincount(element, values, self.count)
        if self.count == 1:
            return values.sum(keepdims=True)
        return pt.zeros(self.count, dtype="float64")[element].inc(values)

    def _check(self, is_finite: np.ndarray, moves: np.ndarray) -> None:
        if not is_finite.all():
            raise Refusal("its coefficients are multiplied by missing or infinite values")
        if not moves.all():
            whose = (
                f"the coefficients of its element {moves.argmin()}" if self.count > 1 else "its coefficients"
            )
            raise Refusal(f"{whose} are multiplied by zero in every row, so it has no effect")

    def _log_remarks(self) -> None:
        for remark in dict.fromkeys(filter(None, (x.block.remarks() for x in self.maps))):
            log.info("Note: %s.", remark)


class SimulatedVariance(NamedTuple):
    """Near zero, a scale's effects add variance · sd² to one predictor, averaged over its rows or trials."""

    label: str
    variance: np.ndarray
    error: np.ndarray
    spread: float
    """This is the spread of y on the predictor's scale."""
    rows: float


class SimulatedInformation(NamedTuple):
    """Near zero, κ ≈ information · sd², in nats per row or trial of the observed variables."""

    on: str
    information: np.ndarray
    error: np.ndarray
    """This is the standard error of the information, for each element of the scale."""
    observed: dict[str, int]
    """This holds the number of elements of each observed variable that the scale reaches."""
    variances: tuple[SimulatedVariance, ...]


@dataclass(frozen=True, eq=False)
class HierarchicalScale:
    """A variable is the sd, variance or precision of zero-mean effects, or a log of one. `on` says which."""

    name: str
    on: str
    shape: tuple[int, ...]
    reaches: tuple[str, ...]
    """These observed variables depend on it, or on its effects."""
    variables: frozenset[str]
    """These are its own name and those of its effects. Its prior must not be conditional on them."""
    effects: tuple[ScaledEffects, ...] = ()
    """There is one for each observed variable, if the graph proves what the scale does."""
    simulated: SimulatedInformation | None = None
    """This stands in for the `effects` if it does not."""
    remove_from: Callable[[TensorVariable], TensorVariable | None] = lambda x: x
    """It returns a predictor less the `effects`, with None for zero."""


def _factors(x: LinearMap) -> list[Array]:
    """Return the value of each factor in each distinct column."""
    columns = x.distinct_columns
    return [known(y).ravel()[columns[:, i]].astype("float64") for i, y in enumerate(x.factors, 1)]


def _only(x: LinearMap, columns: np.ndarray) -> LinearMap:
    return x if columns.all() else replace(x, matrix=x.matrix[:, columns], columns=x.columns[columns])


def _design(maps: list[LinearMap]) -> Design:
    v, matrices, scales = [], [], []
    each = [math.prod(_factors(x), start=np.ones(len(x.distinct_columns))) for x in maps]
    for x, scale in zip(maps, each, strict=True):
        variances = None if x.has_local_factors else x.block.variances(x.on_block())
        if xp.is_symbolic(variances) or not xp.is_symbolic(*each):
            v.append(x.matrix.power(2) @ scale**2 if variances is None else variances * scale[0] ** 2)
        else:  # As columns with random scales, a sum over the rows can be taken before sampling.
            matrices.append(x.matrix if variances is None else sparse.csr_array(variances[:, None] ** 0.5))
            scales.append(scale)
    if matrices:
        X = sparse.hstack(matrices, format="csr")
        design = Design.of(X.toarray() if 4 * X.nnz > np.prod(X.shape) else X, pt.concatenate(scales))
        if not v:
            return replace(design, scales=None)
        v.append(design.v())
    return Design(sum(v, start=np.float64(0)))
