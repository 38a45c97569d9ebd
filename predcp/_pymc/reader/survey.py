"""Read each of a model's scales that can be read, and say why the others cannot."""

from collections.abc import Iterable
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import Array
from predcp._backend.graphs import known_shape, parents
from predcp._backend.ops import Refusal, shape_of
from predcp._pymc.editing import Free, redefined
from predcp._pymc.reader.candidates import is_positive, scale_names, transforms_of
from predcp._pymc.reader.scale import Reading
from predcp._reference.component import Component
from predcp._reference.design import Design
from predcp._reference.typical import per_trial, typical

__all__ = ["Predictor", "Survey", "is_positive", "placeholder", "scale_names", "survey"]


class Predictor(NamedTuple):
    """The scales whose components add up in the linear predictor of one observed variable."""

    observed: str
    readings: list[Reading]
    sizes: list[Array]
    """For each scale, a vector: the mean of v over the trials, for each of its elements."""

    def reference(self, offset: Array = None) -> Component:
        """The typical row. The default offset is the predictor without any of these components."""
        first, *others = self.readings
        offset = first.offset([x.scale for x in others]) if offset is None else offset
        return typical(first.component(Design(np.ones(int(np.prod(first.likelihood.shape)))), offset))


class Survey(NamedTuple):
    model: pm.Model
    """A copy, whose variables the readings are in. There the scales' priors are conditional on nothing."""
    predictors: list[Predictor]
    unread: dict[str, str]
    """The reason for each name. It continues "…, because"."""


def survey(model: pm.Model, names: Iterable[str]) -> Survey:
    """Read the named scales. Their own priors are ignored, since one may be conditional on another."""
    names = list(names)
    unread = {name: reason for name in names if (reason := _why_no_scale(model[name], model))}
    while True:
        conditional = [x for name in names if parents((x := model[name]).owner.inputs) and name not in unread]
        copy = redefined(model, {x: Free(placeholder(x)) for x in conditional})
        predictors = _read(copy, [name for name in names if name not in unread], unread)
        if not any(x.name in unread for x in conditional):  # Otherwise that prior stays, and matters.
            return Survey(copy, predictors, {name: unread[name] for name in names if name in unread})


def placeholder(like: TensorVariable) -> TensorVariable:
    shape = [
        now if fixed is None else fixed for fixed, now in zip(like.type.shape, known_shape(like), strict=True)
    ]
    return pm.HalfNormal.dist(shape=shape, dtype=like.dtype)


def _read(model: pm.Model, names: list[str], unread: dict[str, str]) -> list[Predictor]:
    read: dict[str, tuple[Reading, Array]] = {}
    for name in names:
        try:
            reading = Reading.of(model, model[name], vector=True)
            _check_one_outcome(reading, model)
            read[name] = reading, reading.mean_variances(_trials(reading))
        except Refusal as reason:
            unread[name] = str(reason)
    unread |= _rivals([reading for reading, _ in read.values()])

    groups: dict[str, Predictor] = {}
    for reading, size in (entry for name, entry in read.items() if name not in unread):
        y = next(y.name for y in model.observed_RVs if reading.scale in ancestors([y]))
        group = groups.setdefault(y, Predictor(y, [], []))
        group.readings.append(reading)
        group.sizes.append(size)
    return list(groups.values())


def _why_no_scale(x: TensorVariable, model: pm.Model) -> str | None:
    """What its prior alone shows."""
    kinds = transforms_of(x, model)
    if any(isinstance(kind, transforms.CholeskyCovPacked) for kind in kinds):
        return "it is a covariance matrix, and correlated effects cannot be read"
    if any(isinstance(kind, transforms.Ordered) for kind in kinds):
        return "its elements are ordered"
    if is_positive(x, model) or not x.dtype.startswith("float"):
        return None
    if any(isinstance(kind, type(transforms.logodds) | type(transforms.simplex)) for kind in kinds):
        return "it is a proportion, and not an sd, a variance or a precision"
    return "it can be negative, so it is no sd, variance or precision itself (it may be the log of one)"


def _check_one_outcome(reading: Reading, model: pm.Model) -> None:
    if len(reached := [y.name for y in model.observed_RVs if reading.reads_own_block(y)]) > 1:
        raise Refusal(f"what it multiplies is shared by several observed variables ({', '.join(reached)})")


def _trials(reading: Reading) -> np.ndarray:
    """Each row's share of them."""
    size = int(np.prod(reading.likelihood.shape))
    weights = per_trial(reading.component(Design(np.ones(size)), 0.0)).weights
    if not isinstance(weights, np.ndarray):
        raise Refusal("the number of trials is random")
    return np.broadcast_to(weights, size) * len(weights) / size


def _rivals(readings: list[Reading]) -> dict[str, str]:
    """Of two that multiply each other, such as a global and a local scale, the wider one stays."""
    factors = {x.scale: set(ancestors(y for term in x.terms for y in term.factors)) for x in readings}
    reach, lost = {x.scale: _reach(x) for x in readings}, dict[str, str]()
    for x, y in permutations(sorted(reach, key=reach.__getitem__, reverse=True), 2):
        if x in factors[y] and reach[x] > reach[y] and x.name not in lost:
            lost[y.name] = f"it multiplies the coefficients that {x.name!r} scales"
        elif x in factors[y] and reach[x] == reach[y]:
            lost.setdefault(
                y.name, f"it and {x.name!r} multiply the same coefficients, and either may be the scale"
            )
    return lost


def _reach(reading: Reading) -> tuple[int, int]:
    coefficients = sum({term.origin: term.block.size for term in reading.terms}.values())
    return coefficients, -int(np.prod(shape_of(reading.scale)))
