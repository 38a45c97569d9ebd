"""Read each of a model's scales that can be read, and say why the others cannot."""

from collections.abc import Iterable
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy.cluster.hierarchy import DisjointSet

from predcp._backend.graphs import known_shape, parents
from predcp._backend.ops import Refusal, shape_of
from predcp._pymc.editing import Free, redefined
from predcp._pymc.reader.candidates import is_positive, log_scale_sds, scale_names, transforms_of
from predcp._pymc.reader.likelihood import NoScale, upstream
from predcp._pymc.reader.predictor import Part, Predictor, trial_shares
from predcp._pymc.reader.scale import Reading
from predcp._pymc.reader.terms import check_uncorrelated

__all__ = ["Predictor", "Survey", "Unproved", "is_positive", "placeholder", "scale_names", "survey"]


class Unproved(str):
    """A reason that says only that the graph cannot be read. Simulation may still serve."""


class Survey(NamedTuple):
    model: pm.Model
    """A copy, whose variables the readings are in. There the scales' priors are conditional on nothing."""
    predictors: list[Predictor]
    unread: dict[str, str]
    """The reason for each name. It continues "…, because"."""

    def without_shapes(self) -> "Survey":
        """Forget what is no scale: a length scale, a mixing weight, or log-normal effects with an sd."""
        terms = [term for x in self.predictors for reading in x.readings for term in reading.terms]
        of_blocks = set(ancestors(x for term in terms for x in term.block.parameters))
        weights = [
            x for x in ancestors(y for term in terms for y in term.factors) if x in self.model.free_RVs
        ]
        shapes = {x.name for x in of_blocks} | {x.name for x in weights if _is_proportion(x, self.model)}
        shapes |= {name for name in self.unread if log_scale_sds(self.model[name], self.model)}
        return self._replace(unread={k: reason for k, reason in self.unread.items() if k not in shapes})


def survey(model: pm.Model, names: Iterable[str]) -> Survey:
    """Read the named scales. Their own priors are ignored, since one may be conditional on another."""
    names = list(names)
    settled = {name: reason for name in names if (reason := _why_no_scale(model[name], model))}
    while True:
        unread = dict(settled)
        conditional = [x for name in names if parents((x := model[name]).owner.inputs) and name not in unread]
        copy = redefined(model, {x: Free(placeholder(x)) for x in conditional})
        predictors = _read(copy, [name for name in names if name not in unread], unread)
        if not (staying := {x.name: unread[x.name] for x in conditional if x.name in unread}):
            return Survey(copy, predictors, {name: unread[name] for name in names if name in unread})
        settled |= staying  # Those priors matter, so the others are read again.


def placeholder(like: TensorVariable) -> TensorVariable:
    shape = [
        now if fixed is None else fixed for fixed, now in zip(like.type.shape, known_shape(like), strict=True)
    ]
    return pm.HalfNormal.dist(shape=shape, dtype=like.dtype)


def _read(model: pm.Model, names: list[str], unread: dict[str, str]) -> list[Predictor]:
    read: dict[str, Part] = {}
    for name in names:
        try:
            readings = Reading.all_of(model, model[name])
            for reading in readings:
                check_uncorrelated(reading.terms)
        except Refusal as reason:
            unread[name] = str(reason) if isinstance(reason, NoScale) else Unproved(reason)
            continue
        try:
            _check_outcomes(readings, model)
            read[name] = [(x, x.mean_variances(trial_shares(x))) for x in readings]
        except Refusal as reason:
            unread[name] = str(reason)
    unread |= _rivals([found[0][0] for found in read.values()])
    return _grouped({name: found for name, found in read.items() if name not in unread})


def _grouped(read: dict[str, Part]) -> list[Predictor]:
    """Predictors that have a scale in common are one group. No group's prior reads another's components."""
    scales, parts = [found[0][0].scale for found in read.values()], dict[str, Part]()
    linked = DisjointSet(x.likelihood.label for found in read.values() for x, _ in found)
    for found in read.values():
        for reading, size in found:
            parts.setdefault(reading.likelihood.label, []).append(
                (reading.apart_from(scales, typical=True), size)
            )
            linked.merge(reading.likelihood.label, found[0][0].likelihood.label)
    predictors = []
    for labels in linked.subsets():
        these = {label: part for label, part in parts.items() if label in labels}
        first = {x.scale: x for part in reversed(these.values()) for x, _ in part}
        predictors.append(Predictor(these, [first[x] for x in scales if x in first]))
    return predictors


def _why_no_scale(x: TensorVariable, model: pm.Model) -> str | None:
    """What its prior alone shows."""
    kinds = transforms_of(x, model)
    if any(isinstance(kind, transforms.CholeskyCovPacked) for kind in kinds):
        return "it is a covariance matrix whose sds have a joint prior, or a transform of its own"
    if any(isinstance(kind, transforms.Ordered) for kind in kinds):
        return "its elements are ordered"
    if is_positive(x, model) or not x.dtype.startswith("float"):
        return None
    if _is_proportion(x, model):
        return "it is a proportion, and not an sd, a variance or a precision"
    return "it can be negative, so it is no sd, variance or precision itself (it may be the log of one)"


def _is_proportion(x: TensorVariable, model: pm.Model) -> bool:
    return any(
        isinstance(kind, type(transforms.logodds) | type(transforms.simplex))
        for kind in transforms_of(x, model)
    )


def _check_outcomes(readings: list[Reading], model: pm.Model) -> None:
    own = {readings[0].scale, *(term.origin for x in readings for term in x.terms)}
    reached = [y.name for y in model.observed_RVs if own & upstream(y, model)]
    if len(reached) > len(readings):
        raise Refusal(f"what it multiplies is shared by several observed variables ({', '.join(reached)})")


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
