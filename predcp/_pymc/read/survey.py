"""Decide which variables are scales: by proof where the graph allows, and otherwise by simulation."""

import math
from collections.abc import Collection, Mapping

from pytensor.tensor import TensorVariable

from predcp._backend.graphs import parents
from predcp._backend.ops import Refusal
from predcp._description import HierarchicalScale, Likelihood
from predcp._priors.scale_kinds import is_log
from predcp._pymc.read.candidates import NEGATIVE, hyperparameters, log_scale_sds
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.proof import FinalRefusal, proved
from predcp._pymc.read.simulated import simulate
from predcp._pymc.supports import is_positive, is_proportion


def by_proof(
    model: FrozenModel,
    names: list[str],
    likelihoods: tuple[Mapping[str, list[Likelihood]], Mapping[str, str]],
    jointly: bool,
) -> tuple[dict[str, HierarchicalScale], dict[str, Refusal]]:
    """Return the scales that can be proved, and why the others cannot."""
    found, refused = dict[str, HierarchicalScale](), dict[str, Refusal]()
    for name in names:
        try:
            scale = proved(model, name, *likelihoods)
            if jointly:
                _check_it_can_share(scale, model)
            found[name] = scale
        except Refusal as reason:
            refused[name] = reason
    if jointly:
        refused |= {name: FinalRefusal(reason) for name, reason in _rivals(found, model).items()}
    return {name: x for name, x in found.items() if name not in refused}, refused


def local_to(
    found: Mapping[str, HierarchicalScale], kept: Collection[str], model: FrozenModel
) -> dict[str, Refusal]:
    """Refuse the local scales under a global one that is to keep its prior, as in a horseshoe."""
    return {
        name: FinalRefusal(f"it multiplies the coefficients that {y.name!r} scales")
        for name, x in found.items()
        for y in model.sources_of(_conditions({name: x})[0])
        if y.name in kept and math.prod(y.type.shape) == 1 < math.prod(x.shape)
    }


def without_shapes(
    refused: dict[str, Refusal], found: Mapping[str, HierarchicalScale], model: FrozenModel
) -> dict[str, Refusal]:
    """Forget what is no scale: a length scale, a mixing weight, or log-normal effects with an sd."""
    factors, parameters = _conditions(found)
    weights = (x for x in model.sources_of(factors) if x in model.transforms)
    shapes = {*model.sources_of(parameters), *(x for x in weights if is_proportion(x, model.transforms[x]))}
    free = {name: model.free[name] for name in refused}
    return {
        name: refused[name] for name, x in free.items() if x not in shapes and not log_scale_sds(x, model)
    }


def by_simulation(
    model: FrozenModel,
    refused: dict[str, Refusal],
    found: Mapping[str, HierarchicalScale],
    likelihoods: Collection[Likelihood],
    barred: Collection[str],
    seed: int,
) -> tuple[dict[str, HierarchicalScale], dict[str, str]]:
    """Return those of the refused that can be simulated, and the reason for each that is still left."""
    spoken_for = {*barred, *(x.name for graphs in _conditions(found) for x in parents(graphs))}
    names = [
        x for x, reason in refused.items() if not isinstance(reason, FinalRefusal) and x not in spoken_for
    ]
    results, reasons = simulate(model, names, likelihoods, seed=seed)
    left = {name: str(reason) for name, reason in refused.items() if name not in results}
    left |= {name: f"{left[name]}; nor can it be simulated, because {why}" for name, why in reasons.items()}
    for name, x in [(name, model.free[name]) for name in left]:
        for y in hyperparameters(x, model) if x.ndim else ():
            if y.name not in found and y.name not in results:
                left.setdefault(y.name, f"it shapes the prior of {name!r}, which cannot be read")
    scales = {
        name: HierarchicalScale(
            name, x.on, model.free[name].type.shape, tuple(x.observed), frozenset([name]), simulated=x
        )
        for name, x in results.items()
    }
    return scales, left


def _conditions(found: Mapping[str, HierarchicalScale]) -> tuple[list[TensorVariable], list[TensorVariable]]:
    """Return the graphs that v is conditional on: the random factors, and the parameters of the blocks."""
    maps = [x for scale in found.values() for effects in scale.effects for x in effects.maps]
    return [y for x in maps for y in x.factors], [y for x in maps for y in x.block.parameters]


def _check_it_can_share(scale: HierarchicalScale, model: FrozenModel) -> None:
    """A budget needs each scale's mean v, over all the observed variables that its effects reach."""
    try:
        if not is_log(scale.on) and not is_positive(x := model.free[scale.name], model.transforms[x]):
            raise Refusal(NEGATIVE)
        if len(scale.reaches) > len(scale.effects):
            reached = ", ".join(scale.reaches)
            raise Refusal(f"what it multiplies is shared by several observed variables ({reached})")
        _ = [y.sizes for y in scale.effects]
    except Refusal as reason:
        raise FinalRefusal(reason) from None


def _rivals(scales: Mapping[str, HierarchicalScale], model: FrozenModel) -> dict[str, str]:
    """Of two that multiply each other, such as a global and a local scale, only the wider one stays."""
    width, multiplied = dict[str, tuple[int, int]](), dict[str, list[str]]()
    for name, scale in scales.items():
        maps = scale.effects[0].maps
        width[name] = sum({x.origin: x.block.size for x in maps}.values()), -math.prod(scale.shape)
        for source in model.sources_of(y for x in maps for y in x.factors):
            multiplied.setdefault(source.name, []).append(name)
    lost: dict[str, str] = {}
    for x in sorted(width, key=width.__getitem__, reverse=True):
        for y in multiplied.get(x, ()):
            if width[x] > width[y] and x not in lost:
                lost[y] = f"it multiplies the coefficients that {x!r} scales"
            elif width[x] == width[y]:
                lost.setdefault(
                    y, f"it and {x!r} multiply the same coefficients, and either may be the scale"
                )
    return lost
