"""Find the variables that look like the scale of some effects, whether or not that can be proved.

A variable that is found wrongly costs a warning. One that is missed keeps its prior in silence.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import pytensor.scalar as ps
from pymc.distributions import transforms
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import LogNormalRV

from predcp._backend import ops
from predcp._backend.graphs import has_named_axes, is_random_variable, parents, reader_of
from predcp._pymc.covariances import is_correlation
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.splitting import splitter
from predcp._pymc.supports import has_transform, is_positive, is_proportion, is_unbounded


class _Use(NamedTuple):
    """A variable is in some graphs that set the spread of some effects."""

    variable: TensorVariable
    graphs: list[TensorVariable]
    effects: frozenset[TensorVariable]
    is_product: bool


def scale_candidates(model: FrozenModel) -> list[str]:
    """Return their names in the model's order, without the residual sds."""
    free = {x for x in model.free.values() if x.dtype.startswith("float")}
    positive = {x for x in free if is_positive(x, model.transforms[x])}
    uses, found = model.once(_uses, model), set[TensorVariable]()
    for x, own in uses.items():
        effects = apparent_effects(x, model)
        # The product of two single numbers is a fixed effect.
        if len(effects) > 1 or any(map(_is_many, effects)) or not all(use.is_product for use in own):
            found.add(x)

    # Bounded variables, such as rates, may be hierarchical too.
    for x in filter(_is_many, free - found):
        found.update(() if is_unbounded(x, model.transforms[x]) else positive_parents(x.owner.inputs, model))
    found.update(*(log_scale_sds(x, model) for x in found & free))
    if has_named_axes([*free, *model.observed.values()]):  # The products of pymc.dims cannot be seen.
        found |= positive
    # Positive variables that make up a parameter of a likelihood are noise, even if they scale effects too.
    by_parameter = (parents([x]) for y in model.observed.values() for x in y.owner.inputs)
    found -= {x for these in by_parameter if positive.issuperset(these) for x in these}
    found = {x for x in found & free if not is_correlation(x)}
    found -= _shape_parameters([use for x in found for use in uses.get(x, ())], model)
    return [name for name, x in model.free.items() if x in found]


def apparent_effects(x: TensorVariable, model: FrozenModel) -> set[TensorVariable]:
    """Return the unbounded variables that x multiplies anywhere in the model, or sets the spread of."""
    return {y for use in model.once(_uses, model).get(x, ()) for y in use.effects}


def _uses(model: FrozenModel) -> dict[TensorVariable, list[_Use]]:
    effects = frozenset(x for x, y in model.transforms.items() if "float" in x.dtype and is_unbounded(x, y))
    places = [(_spread_parameters(x, model), frozenset([x]), False) for x in effects]
    for x in ancestors([*model.free.values(), *model.observed.values(), *model.potentials.values()]):
        for i, factor in enumerate(factors := x.owner.inputs if _is_product(x, model) else []):
            if these := effects & model.linear_sources(factor):
                places.append((factors[:i] + factors[i + 1 :], these, True))
    uses: dict[TensorVariable, list[_Use]] = {}
    for place in places:
        for x in _spreads(place[0], model):
            uses.setdefault(x, []).append(_Use(x, *place))
    return uses


def why_no_scale(x: TensorVariable, model: FrozenModel) -> str:
    """Return the reason, if the variable's own prior shows that it is no sd, variance or precision."""
    if not x.dtype.startswith("float"):
        return "it is not continuous"
    if has_transform(x, given := model.transforms[x], transforms.CholeskyCovPacked):
        return "it is a covariance matrix whose sds have a joint prior, or a transform of its own"
    if has_transform(x, given, transforms.Ordered):
        return "its elements are ordered"
    if is_positive(x, given):
        return ""
    if is_proportion(x, given):
        return "it is a proportion, and not an sd, a variance or a precision"
    return "it can be negative, so it is no sd, variance or precision itself (it may be the log of one)"


def log_scale_sds(x: TensorVariable, model: FrozenModel) -> list[TensorVariable]:
    """Return what sets the spread of x, if that is an array of log-normal effects, as discriminations are."""
    is_log_normal = isinstance(x.owner.op, LogNormalRV) and _is_many(x)
    return positive_parents(ops.dist_params(x)[1:], model) if is_log_normal else []


def positive_parents(graphs: list[TensorVariable], model: FrozenModel) -> list[TensorVariable]:
    return [x for x in parents(graphs) if x in model.transforms and is_positive(x, model.transforms[x])]


def _is_many(x: TensorVariable) -> bool:
    return any(length != 1 for length in x.type.shape)


def _is_product(x: TensorVariable, model: FrozenModel) -> bool:
    """Return whether x is a product of its inputs, or an op such as an einsum that may hide one."""
    if x.owner is None or is_random_variable(x) or not model.sources(x):
        return False
    return bool(ops.multiplied_inputs(x.owner)) or model.definition(x) is not None


def _spread_parameters(x: TensorVariable, model: FrozenModel) -> list[TensorVariable]:
    with suppress(ops.Refusal):
        if effects := model.effects(x):
            return [effects.sd, *(getattr(effects.block, name) for name in effects.block.spreads)]
    return list(x.owner.inputs)


def _spreads(graphs: Iterable[TensorVariable], model: FrozenModel) -> Iterator[TensorVariable]:
    """Yield the variables that can keep these graphs positive: by their bounds, or through an exponential."""
    for x in walk(graphs, lambda y: y.owner.inputs if y.owner and y not in model.transforms else []):
        if x in model.transforms:
            if not is_unbounded(x, model.transforms[x]):
                yield x
        elif ops.is_elemwise(x, ps.Exp, ps.Softplus, ps.Abs, ps.Sqrt, ps.Pow):
            yield from model.linear_sources(x.owner.inputs[-1])


def _shape_parameters(uses: list[_Use], model: FrozenModel) -> set[TensorVariable]:
    """Return those, like length scales, that do more than multiply effects which another only multiplies."""
    users: dict[TensorVariable, set[TensorVariable]] = {}
    for use in uses:
        for x in use.effects:
            users.setdefault(x, set()).add(use.variable)
    shared = [use for use in uses if any(len(users[x]) > 1 for x in use.effects)]
    suspects = {
        use.variable for use in shared if not all(_multiplies(use.variable, x, model) for x in use.graphs)
    }
    scaled = {x for use in shared if use.variable not in suspects for x in use.effects}
    return suspects - {use.variable for use in uses if not use.effects <= scaled}


def _multiplies(variable: TensorVariable, graph: TensorVariable, model: FrozenModel) -> bool:
    """Return whether it does so as a power of itself or, if it is the log of a scale, of its exponential."""

    def summed(x: TensorVariable) -> list[TensorVariable]:
        return [x.owner.inputs[i] for i in ops.summed_inputs(x.owner)] if x.owner else []

    exps = (x for x in ancestors([graph], parents([graph])) if ops.is_elemwise(x, ps.Exp, ps.Softplus))
    scale = next((x for x in exps if variable in walk(x.owner.inputs, summed)), variable)
    try:
        splitter(model, scale, reads=reader_of(scale))(graph)
    except ops.Refusal:
        return False
    return True
