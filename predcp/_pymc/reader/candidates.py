"""Find the variables that look like the scale of some effects, whether or not that can be proved.

A variable that is found wrongly costs a warning. One that is missed keeps its prior in silence.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.distributions import transforms
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import LogNormalRV

from predcp._backend import ops, private_api
from predcp._backend.graphs import (
    evaluate,
    freeze,
    has_named_axes,
    is_fixed,
    is_random_variable,
    known_shape,
    parents,
)
from predcp._blocks.base import definition_of, effects_of
from predcp._pymc.reader.correlated import is_correlation
from predcp._pymc.reader.shaping import Use, shape_parameters


def scale_names(model: pm.Model) -> list[str]:
    """In the model's order, and without the residual sds."""
    free = {x for x in model.free_RVs if x.dtype.startswith("float")}
    effects = {x for x in free if _is_unbounded(x, model)}
    spreads = {x: _spread_parameters(x) for x in effects}
    uses = [Use(scale, graphs, {x}) for x, graphs in spreads.items() for scale in _spreads(graphs, model)]
    found = {use.variable for use in uses}

    multiplied: dict[TensorVariable, set[TensorVariable]] = {}
    for factors in map(_factors, ancestors([*model.basic_RVs, *model.potentials])):
        for i, factor in enumerate(factors):
            if these := effects.intersection(_linear_parents(factor)):
                for scale in _spreads(others := factors[:i] + factors[i + 1 :], model):
                    uses.append(Use(scale, others, these))
                    multiplied.setdefault(scale, set()).update(these)
    # The product of two single numbers is a fixed effect.
    found.update(scale for scale, these in multiplied.items() if len(these) > 1 or any(map(_is_many, these)))

    # Bounded variables, such as rates, may be hierarchical too.
    for x in filter(_is_many, free - effects - found):
        found.update(positive_parents(x, model))
    found.update(*(log_scale_sds(x, model) for x in found & free))
    if has_named_axes(model.basic_RVs):  # The products of pymc.dims cannot be seen.
        found.update(x for x in free if is_positive(x, model))
    found = found & free - _residual(model) - set(filter(is_correlation, free))
    found -= shape_parameters([use for use in uses if use.variable in found])
    return [x.name for x in model.free_RVs if x in found]


def log_scale_sds(x: TensorVariable, model: pm.Model) -> list[TensorVariable]:
    """What sets the spread of x, if that is an array of effects on the log scale, as discriminations are."""
    if not (isinstance(x.owner.op, LogNormalRV) and _is_many(x)):
        return []
    return [y for y in parents(ops.dist_params(x)[1:]) if y in model.free_RVs and is_positive(y, model)]


def positive_parents(x: TensorVariable, model: pm.Model) -> list[TensorVariable]:
    return [y for y in parents(x.owner.inputs) if y in model.free_RVs and is_positive(y, model)]


def is_positive(x: TensorVariable, model: pm.Model | None = None) -> bool:
    """By its distribution or its transform. A beta or a Dirichlet is taken for a weight, not a scale."""
    truncated = getattr(x.owner.op, "base_rv_op", x.owner.op)
    kinds = *transforms_of(x, model), private_api.transform_of(truncated, x)
    if any(kind is not None and kind.name == "log" for kind in kinds):
        return True
    for transform in transforms_of(x, model):
        if isinstance(transform, transforms.Interval):
            lower = transform.args_fn(*x.owner.inputs)[0]
            if lower is not None and is_fixed(lower := freeze(pm.math.as_tensor(lower))):
                return bool(np.all(evaluate(lower) >= 0))
    return False


def transforms_of(x: TensorVariable, model: pm.Model | None) -> list[transforms.Transform]:
    """The one that the model gives it and its distribution's own, with chains taken apart."""
    both = model and model.rvs_to_transforms.get(x), private_api.transform_of(x.owner.op, x)
    return [part for chain in both if chain is not None for part in getattr(chain, "transform_list", [chain])]


def _is_unbounded(x: TensorVariable, model: pm.Model) -> bool:
    transform = private_api.transform_of(x.owner.op, x)
    return isinstance(transform, transforms.ZeroSumTransform | None) and not is_positive(x, model)


def _is_many(x: TensorVariable) -> bool:
    return any(length != 1 for length in known_shape(x))


def _spread_parameters(x: TensorVariable) -> list[TensorVariable]:
    with suppress(ops.Refusal):
        if effects := effects_of(x.owner.op, x):
            return [effects.sd, *(getattr(effects.block, name) for name in effects.block.spreads)]
    return list(x.owner.inputs)


def _factors(x: TensorVariable) -> list[TensorVariable]:
    """The inputs, if x is a product of them, or an op such as an einsum that may hide one."""
    if x.owner is None or is_random_variable(x):
        return []
    is_product = ops.multiplied_inputs(x.owner) or definition_of(x.owner.op, x) is not None
    return list(x.owner.inputs) if is_product else []


def _linear_parents(x: TensorVariable) -> Iterator[TensorVariable]:
    def inputs(y: TensorVariable) -> list[TensorVariable]:
        if y.owner is None or is_random_variable(y):
            return []
        linear = ops.summed_inputs(y.owner) or ops.multiplied_inputs(y.owner)
        return [y.owner.inputs[i] for i in linear] or _factors(y)

    return filter(is_random_variable, walk([x], inputs))


def _spreads(graphs: Iterable[TensorVariable], model: pm.Model) -> Iterator[TensorVariable]:
    """The variables that can keep these graphs positive: by their bounds, or through an exponential."""

    def inputs(y: TensorVariable) -> list[TensorVariable]:
        return y.owner.inputs if y.owner and (y.name is None or not is_random_variable(y)) else []

    for x in walk(graphs, inputs):
        if is_random_variable(x):
            if x.name is not None and not _is_unbounded(x, model):
                yield x
        elif ops.is_elemwise(x, ps.Exp, ps.Softplus, ps.Abs, ps.Sqrt):
            yield from _linear_parents(x.owner.inputs[0])
        elif ops.is_elemwise(x, ps.Pow):
            yield from _linear_parents(x.owner.inputs[1])


def _residual(model: pm.Model) -> set[TensorVariable]:
    """The positive variables that make up a parameter of a likelihood. They may scale the effects too."""
    by_parameter = (parents([x]) for y in model.observed_RVs for x in y.owner.inputs)
    return {x for these in by_parameter if all(is_positive(y, model) for y in these) for x in these}
