"""Find a model's hierarchical scales, and read each one that can be read."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.distributions import transforms
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor import TensorVariable

from predcp._backend import Array, ops, private_api
from predcp._backend.graphs import evaluate, freeze, is_fixed, is_random_variable, known_shape, parents
from predcp._backend.ops import Refusal
from predcp._blocks.base import definition_of
from predcp._pymc.budget import LogOfEach
from predcp._pymc.editing import Free, redefined
from predcp._pymc.reader.likelihood import Likelihood
from predcp._pymc.reader.scale import Reading
from predcp._reference.component import Component
from predcp._reference.design import Design
from predcp._reference.typical import per_trial, typical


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
    names, unread = list(names), dict[str, str]()
    while True:
        conditional = [x for name in names if parents((x := model[name]).owner.inputs) and name not in unread]
        copy = redefined(model, {x: Free(placeholder(x)) for x in conditional})
        predictors = _read(copy, [name for name in names if name not in unread], unread)
        if not any(x.name in unread for x in conditional):  # Otherwise that prior stays, and matters.
            return Survey(copy, predictors, unread)


def placeholder(like: TensorVariable) -> TensorVariable:
    shape = [
        now if fixed is None else fixed for fixed, now in zip(like.type.shape, known_shape(like), strict=True)
    ]
    return pm.HalfNormal.dist(shape=shape, dtype=like.dtype)


def scale_names(model: pm.Model) -> list[str]:
    """The variables that look like the scale of some effects, whether or not that can be proved."""
    found: set[TensorVariable] = set()
    for x in ancestors(model.observed_RVs):
        if x in model.free_RVs and _is_effect(x):
            found.update(_spreads(x.owner.inputs))
        elif x.owner and not is_random_variable(x) and (factors := _factors(x)):
            for i, factor in enumerate(factors):
                if any(map(_is_effect, _linear_parents(factor))):
                    found.update(_spreads(factors[:i] + factors[i + 1 :]))
    return [x.name for x in model.free_RVs if x in found and not _is_residual(x, model)]


def is_positive(x: TensorVariable) -> bool:
    """By its distribution. One that is confined to the unit interval is taken for a weight, not a scale."""
    transform = private_api.transform_of(x.owner.op, x)
    if isinstance(transform, transforms.Interval):
        lower = transform.args_fn(*x.owner.inputs)[0]
        return lower is not None and is_fixed(lower := freeze(lower)) and bool(np.all(evaluate(lower) >= 0))
    return isinstance(transform, type(transforms.log) | LogOfEach)


def _read(model: pm.Model, names: list[str], unread: dict[str, str]) -> list[Predictor]:
    read: dict[str, tuple[Reading, Array]] = {}
    for name in names:
        try:
            reading = Reading.of(model, model[name], vector=True)
            if not is_positive(model[name]):
                raise Refusal("its prior is not one of a positive scale")
            rows = Design(np.ones(size := int(np.prod(reading.likelihood.shape))))
            weights = per_trial(reading.component(rows, 0.0)).weights
            if not isinstance(weights, np.ndarray):
                raise Refusal("the number of trials is random")
            read[name] = reading, reading.mean_variances(np.broadcast_to(weights, size) * len(weights) / size)
        except Refusal as reason:
            unread[name] = str(reason)

    # Of two that multiply each other, such as a global and a local scale, the one that reaches further stays.
    kept: list[TensorVariable] = []
    for name in sorted(read, key=lambda name: _reach(read[name][0])):
        factors = set(ancestors(x for term in read[name][0].terms for x in term.factors))
        if rivals := [x for x in kept if x in factors]:
            unread[name] = f"it multiplies the coefficients that {rivals[0].name!r} scales"
        else:
            kept.append(model[name])
    groups: dict[str, Predictor] = {}
    for reading, size in (entry for name, entry in read.items() if name not in unread):
        y = next(y.name for y in model.observed_RVs if reading.scale in ancestors([y]))
        group = groups.setdefault(y, Predictor(y, [], []))
        group.readings.append(reading)
        group.sizes.append(size)
    return list(groups.values())


def _reach(reading: Reading) -> tuple[int, int, str]:
    coefficients = sum({term.origin: term.block.size for term in reading.terms}.values())
    return -coefficients, int(np.prod(ops.shape_of(reading.scale))), reading.scale.name


def _factors(x: TensorVariable) -> list[TensorVariable]:
    """The inputs, if x is a product of them, or an op such as an einsum that may hide one."""
    is_product = ops.multiplied_inputs(x.owner) or definition_of(x.owner.op, x) is not None
    return list(x.owner.inputs) if is_product else []


def _linear_parents(x: TensorVariable) -> Iterator[TensorVariable]:
    def inputs(y: TensorVariable) -> list[TensorVariable]:
        if y.owner is None or is_random_variable(y):
            return []
        return [y.owner.inputs[i] for i in ops.summed_inputs(y.owner) or ops.multiplied_inputs(y.owner)]

    return filter(is_random_variable, walk([x], inputs))


def _is_effect(x: TensorVariable) -> bool:
    transform = private_api.transform_of(x.owner.op, x)
    return x.dtype.startswith("float") and isinstance(transform, transforms.ZeroSumTransform | None)


def _spreads(graphs: list[TensorVariable]) -> Iterator[TensorVariable]:
    """The variables that make these graphs positive: by their distribution, or through an exponential."""
    for x in walk(
        graphs, lambda y: y.owner.inputs if y.owner and (y.name is None or not is_random_variable(y)) else []
    ):
        if is_random_variable(x):
            if is_positive(x) or isinstance(
                private_api.transform_of(x.owner.op, x), transforms.CholeskyCovPacked
            ):
                yield x
        elif ops.is_elemwise(x, ps.Exp, ps.Softplus):
            yield from filter(_is_effect, _linear_parents(x.owner.inputs[0]))


def _is_residual(x: TensorVariable, model: pm.Model) -> bool:
    """A residual sd may scale the effects too, as in a conjugate prior."""
    with suppress(Refusal):
        given = parents(Likelihood.reached_by(x, model).family.parameters.values())
        return x in given and all(map(is_positive, given))
    return False
