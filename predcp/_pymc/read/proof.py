"""Prove that a predictor is rest + scale^power · (a linear map of zero-mean effects)."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import ops
from predcp._backend.graphs import has_named_axes, parents, substitute
from predcp._backend.ops import Refusal, shape_of
from predcp._blocks.base import ONE, ZERO
from predcp._blocks.dense import gram, refuse_roots
from predcp._blocks.heavy_tailed import HeavyTailed
from predcp._blocks.independent import Improper, Independent
from predcp._description import HierarchicalScale, Likelihood, LinearMap, ScaledEffects
from predcp._priors.scale_kinds import log_kind
from predcp._pymc.read.elements import elements_read, may_be_nonzero, multiples
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.likelihoods import NAMED_AXES
from predcp._pymc.read.splitting import NoLogarithm, OtherLink, splitter
from predcp._pymc.read.tracing import Origin, tracer

_ON = {1.0: "sd", 0.5: "variance", -0.5: "precision"}
_SHARED = "several of its elements scale the same coefficient"
_NOT_EFFECTS = (
    "what it multiplies is not a zero-mean Normal, or another known Gaussian, that enters linearly and has "
    "no effect without it"
)


class FinalRefusal(Refusal):
    """Simulation cannot overrule this reason: it is no scale, or there is more to its prior than it shows."""


def proved(
    model: FrozenModel, name: str, likelihoods: Mapping[str, list[Likelihood]], unread: Mapping[str, str]
) -> HierarchicalScale:
    """Return what a variable does to each observed variable that it reaches, or raise a `Refusal`."""
    _check_it_reaches_data(model, model.free[name], unread)
    try:
        return _proved(model, name, likelihoods, in_logs=False)
    except FinalRefusal:
        raise
    except Refusal:
        with suppress(NoLogarithm):
            return _proved(model, name, likelihoods, in_logs=True)
        raise


def _proved(
    model: FrozenModel, name: str, likelihoods: Mapping[str, list[Likelihood]], in_logs: bool
) -> HierarchicalScale:
    scale = model.free[name]
    # A vector of scales is one number times `pattern`, which is random so that it is kept apart as a factor.
    pattern = ONE if math.prod(shape := shape_of(scale)) == 1 else pm.Exponential.dist(1, size=shape)
    split, found, powers, own = splitter(model, scale, pattern, in_logs=in_logs), [], set[str](), {scale}
    for likelihood in (predictor_of(scale, likelihoods[y], model) for y in model.outcomes(scale)):
        for parameter, value in likelihood.family.parameters.items():
            if scale in model.sources(pt.as_tensor(value)):
                raise Refusal(f"the likelihood's {parameter} depends on it")
        if scale in model.sources_of(given := likelihood.family._symbols()):
            raise Refusal("a parameter of the likelihood depends on it")
        try:
            rest, unit, power = split(likelihood.predictor)
        except OtherLink:
            raise Refusal(likelihood.other_link) from None
        if unit is None or not (on := log_kind(power) if in_logs else _ON.get(round(power, 12))):
            raise Refusal(
                f"the predictor grows as its power {power:g}, so it is no sd, variance or precision"
            )
        maps, effects = _zero_mean_maps(
            model, unit, likelihood.shape, given if rest is None else [*given, rest]
        )
        _check_nothing_else_shapes_it(model, scale, effects, unit, likelihood)
        _check_uncorrelated(maps)
        found.append((likelihood, maps))
        powers.add(on)
        own.update(effects)
    if len(powers) > 1:
        raise FinalRefusal(f"it is the {' of some effects, and the '.join(sorted(powers))} of others")
    return HierarchicalScale(
        name,
        powers.pop(),
        shape,
        model.outcomes(*own),
        frozenset(x.name for x in own if x.name),
        tuple(_by_element(*x, pattern, model) for x in found),
        remove_from=lambda x: split(x).rest,
    )


def _check_it_reaches_data(model: FrozenModel, scale: TensorVariable, unread: Mapping[str, str]) -> None:
    reasons = [unread[y] for y in model.outcomes(scale) if y in unread]
    if NAMED_AXES in reasons or has_named_axes([scale]):
        raise FinalRefusal(NAMED_AXES)
    if not scale.dtype.startswith("float"):
        raise FinalRefusal("it is not continuous")
    if reasons:
        raise Refusal(reasons[0])
    if not model.outcomes(scale):
        for potential in filter(model.potentials.__contains__, model.dependants(scale)):
            raise FinalRefusal(
                f"it reaches the data only through the Potential {potential!r}, which is not just fixed "
                "weights times `pm.logp` of one plain distribution at the data"
            )
        raise FinalRefusal("no observed variable depends on it")


def predictor_of(scale: TensorVariable, predictors: list[Likelihood], model: FrozenModel) -> Likelihood:
    """Choose the one that the scale is in. That another scale's prior is conditional on it does not count."""
    if len(reached := [x for x in predictors if scale in model.sources(x.predictor)] or predictors[:1]) > 1:
        others = [x for x in model.free.values() if model.transforms[x] and not model.known_prior(x)]
        return max(reached, key=lambda x: scale in ancestors([x.predictor], others))
    return reached[0]


def _zero_mean_maps(
    model: FrozenModel, unit: TensorVariable, shape: tuple[int, ...], given: list[TensorVariable]
) -> tuple[list[LinearMap], set[TensorVariable]]:
    """Write `unit` in zero-mean effects that are independent of `given`. Return those variables too."""

    def origin(x: TensorVariable) -> Origin | None:
        effects = model.effects(x) if model.definition(x) is None else None
        if not effects or isinstance(effects.block, Improper) or not ops.is_zero(effects.mean):
            return None
        rank = (not isinstance(effects.block, HeavyTailed),)
        return None if _tell_of(given, x, unit, model) else Origin(ZERO, effects.sd, effects.block, rank)

    maps, remainder = tracer(model, origin)(unit, shape)
    for reason in filter(None, remainder.values()):
        raise Refusal(f"its {reason}" if reason.startswith("coefficients") else reason)
    if remainder and maps:
        raise Refusal("it also scales something that is not a zero-mean Gaussian")
    if any(x.mixing and gram(x.mixing[0]) is None for x in maps):
        raise Refusal("its coefficients are multiplied by a random matrix")
    refuse_roots([y for x in maps for y in x.factors])
    effects = {x.origin for x in maps}
    # A walk is traced as its steps, which are no variables of the model.
    walks = {x: model.definition(x) for x in parents([unit])}
    effects |= {x for x, steps in walks.items() if steps is not None and effects & model.sources(steps)}
    conditions = [*given, *(y for x in maps for y in (*x.factors, *x.block.parameters))]
    if not maps or any(_tell_of(conditions, x, unit, model) for x in effects & model.sources_of(conditions)):
        raise Refusal(_NOT_EFFECTS)
    return maps, effects


def _tell_of(
    graphs: list[TensorVariable], x: TensorVariable, unit: TensorVariable, model: FrozenModel
) -> bool:
    """Return whether the graphs tell of the elements of x that `unit` reads. One z may serve many scales."""
    if not any(x in model.sources(y) for y in graphs):
        return False
    if (effects := model.effects(x)) is None or type(effects.block) is not Independent:
        return True
    mine = elements_read(x, [unit])
    return not mine.any() or bool((mine & elements_read(x, graphs)).any())


def _check_nothing_else_shapes_it(
    model: FrozenModel,
    scale: TensorVariable,
    effects: set[TensorVariable],
    unit: TensorVariable,
    likelihood: Likelihood,
) -> None:
    for source in (scale, *effects):
        for name in model.dependants(source):
            if (x := model.potentials.get(name, model.free.get(name))) is None or x is scale:
                continue
            if name in model.free and (model.known_prior(x) or x not in model.sources(likelihood.predictor)):
                continue
            if source is scale or _tell_of([x], source, unit, model):
                if name in model.potentials:
                    raise FinalRefusal(f"the Potential {name!r} reads it or its coefficients")
                if model.transforms[x] or model.effects(x):
                    raise FinalRefusal(f"{name!r} has a transform that changes its distribution")


def _check_uncorrelated(maps: list[LinearMap]) -> None:
    """Check that the variance of a row is the sum of those that the maps give it."""
    if any(x.has_local_factors and not isinstance(x.block, Independent) for x in maps):
        raise Refusal("the elements of a correlated block are multiplied by different random variables")
    by_origin: dict[TensorVariable, list[LinearMap]] = {}
    for x in maps:
        by_origin.setdefault(x.origin, []).append(x)
    for first, *others in by_origin.values():
        if others and not all(isinstance(x.block, Independent) for x in (first, *others)):
            raise Refusal("one correlated block enters the predictor along two routes")
        may_repeat = others or first.has_local_factors
        counts = (x.on_block(pattern=True) for x in others)
        if may_repeat and sum(counts, start=first.on_block(pattern=True)).max() > 1:
            raise Refusal("one coefficient enters a row twice, with different random multipliers")


def _by_element(
    likelihood: Likelihood, maps: list[LinearMap], pattern: TensorVariable, model: FrozenModel
) -> ScaledEffects:
    """Find which element of the scale multiplies each column, and then set all the elements to 1."""
    if pattern is ONE:
        return ScaledEffects(
            likelihood, tuple(maps), tuple(np.zeros(len(x.distinct_columns), int) for x in maps), 1
        )

    def reads(x: TensorVariable) -> bool:
        return pattern in model.sources(x)

    elements = []
    for x in maps:
        columns, factors = x.distinct_columns, enumerate(x.factors, 1)
        found = [_owners(y, pattern, reads).ravel()[columns[:, i]] for i, y in factors if reads(y)]
        if (
            not found
            or np.ptp(found, axis=0).any()
            or found[0].min() < 0
            or any(map(reads, x.block.parameters))
        ):
            raise FinalRefusal(_SHARED)
        elements.append(found[0])
    _check_one_element_each(maps, elements)
    ones = {pattern: pt.constant(np.ones(shape_of(pattern), pattern.dtype))}
    at_one = (replace(x, factors=tuple(substitute(y, ones.get) for y in x.factors)) for x in maps)
    return ScaledEffects(likelihood, tuple(at_one), tuple(elements), math.prod(shape_of(pattern)))


def _owners(factor: TensorVariable, pattern: TensorVariable, reads: Callable) -> np.ndarray:
    """Where other scales are stacked beside the vector, the factor is zero, and any element will do."""
    return np.where(may_be_nonzero(factor), multiples(factor, pattern, reads), 0)


def _check_one_element_each(maps: list[LinearMap], elements: Iterable[np.ndarray]) -> None:
    """Loadings and discriminations are positive multipliers of one shared variable, and are no scales."""
    owners = {x.block: np.full(x.block.size, -1) for x in maps}
    for x, element in zip(maps, elements, strict=True):
        used = np.unique(x.matrix.indices[x.matrix.data != 0])
        owner, at, new = owners[x.block], x.columns[used, 0], np.broadcast_to(element, len(x.columns))[used]
        owner[at] = np.where(owner[at] < 0, new, owner[at])
        if (owner[at] != new).any():
            raise FinalRefusal(f"{_SHARED}, as loadings do")
