"""Tell whether a variable is the scale of zero-mean effects, by identities that hold for nothing else.

This is for graphs that the proof cannot follow.

How κ grows near zero cannot tell. An HSGP's length scale acts there as a variance does, and a beta's
concentration as a precision does. So these hold at sds of all sizes, to rounding error:

- a centred variable moves in proportion to the sd, given the same random numbers;
- the likelihood reads the sd only in its product with the standard variables;
- the effects are as likely as their negatives.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from pymc.distributions import transforms

from predcp._backend import private_api
from predcp._backend.ops import Refusal
from predcp._pymc.read.candidates import kinds_of
from predcp._pymc.read.simulated.conditionals import Conditionals, Point
from predcp._pymc.read.simulated.hierarchy import ZERO, Hierarchy
from predcp._pymc.read.simulated.start import is_continuous

_SIZES = 1.0, 1e-3, 1e3, 1e-6, 1e6
"""Effects of these sizes are tried, until one neither saturates a link nor is lost in rounding."""
_FACTORS = 1e-6, 1e-2, 0.3, 3.0, 1e2, 1e6
_ROUNDING, _VISIBLE, _TOLERANCE = 1e-13, 1e-7, 1e-5
_MOST_SUBSETS = 64


def hierarchy_of(model: Conditionals, name: str, point: Point, seed: Sequence[int]) -> Hierarchy:
    """The point is any at which nothing is zero by accident."""
    kinds = kinds_of(model.variables[name], model.model)
    centred = tuple(model.below([name]))
    _check_potentials(model, [name, *centred])
    guesses = [Hierarchy(model, name, on, centred) for on in kinds]
    if not guesses[0].observed:
        raise Refusal("no observed variable depends on it")
    if any(np.isnan(x).any() for x in model.parameters(point)):
        raise Refusal("the likelihood is undefined where the model starts (give its variables an initval)")
    _check_transforms(model, centred)
    if centred and not (guesses := [x for x in guesses if _is_proportional(x, point, seed)]):
        raise Refusal(
            f"it shapes the distribution of {quoted(centred)}, but not as the sd, variance or precision of "
            "zero-mean effects does"
        )

    vanishing = {x.on: _vanishing(x, point, seed) for x in guesses}
    candidates = (replace(x, standard=these) for x in guesses for these in _subsets(vanishing[x.on]))
    if not (products := [x for x in candidates if x.block and _is_product(x, point)]):
        raise Refusal(_why_no_product(centred, sorted({x for these in vanishing.values() for x in these})))
    _check_potentials(model, products[0].standard)
    for scale in products:
        _check_transforms(model, scale.standard)
        if _is_symmetric(scale, point, seed):
            _check_potentials(model, scale.standard)
            return scale
    raise Refusal(
        f"what it scales ({quoted(products[0].block)}) is not symmetric about zero"
        + ", or keeps a spread when it is zero" * bool(centred)
    )


def rivals(scales: Sequence[Hierarchy], point: Point, seed: Sequence[int]) -> Iterator[tuple[str, str]]:
    """Yield those that multiply effects which have another scale, as a discrimination does, with why."""
    for x in scales:
        for y in scales:
            if x is not y and not set(x.block).isdisjoint(y.block):
                below = x.model.below([x.name, y.name])
                here, there = (x.drawn(y.at(x.at(point, 0.0), sd), below, seed) for sd in (0.01, 1.0))
                if _change(x.model, here, there) <= _ROUNDING:
                    yield x.name, f"it multiplies effects that {y.name!r} scales too"


def quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def _why_no_product(centred: Sequence[str], vanishing: Sequence[str]) -> str:
    if centred:
        return f"the likelihood depends on it directly, and not only through {quoted(centred)}"
    if vanishing:
        return f"it does more than multiply {quoted(vanishing)}, so it is not their sd, variance or precision"
    return (
        "no effects were found that are unbounded and lose their influence on the likelihood's parameters "
        "when it is zero (or infinite), as is so too for a residual sd, a shape, a length scale or a slope"
    )


def _check_potentials(model: Conditionals, names: Sequence[str]) -> None:
    for potential, graph in model.potentials.items():
        if not set(names).isdisjoint(model.read_by([graph])):
            raise Refusal(f"the Potential {potential!r} reads it or its coefficients")


def _check_transforms(model: Conditionals, names: Sequence[str]) -> None:
    for name in names:
        x, transform = model.variables[name], model.transform(name)
        if transform is not None and type(transform) is not type(private_api.transform_of(x.owner.op, x)):
            raise Refusal(f"{name!r} has a transform that changes its distribution")


def _is_proportional(scale: Hierarchy, point: Point, seed: Sequence[int]) -> bool:
    if not all(is_continuous(scale.model, x) for x in scale.centred):
        return False

    def unit(sd: float) -> np.ndarray:
        return np.concatenate([*map(np.ravel, scale.deviations(point, sd, seed).values())]) / sd

    sds = (1e-3, 0.1, 3.0) if any(map(scale.link_name, scale.centred)) else (1e-2, 0.3, 3.0, 1e3, 1e6)
    try:
        first = unit(1.0)
        size = np.max(abs(first))
        return bool(0 < size < np.inf) and all(
            np.max(abs(unit(sd) - first)) < _TOLERANCE * size for sd in sds
        )
    except (ValueError, ArithmeticError):  # NumPy will not draw at such a value.
        return False


def _vanishing(scale: Hierarchy, point: Point, seed: Sequence[int]) -> list[str]:
    """Return the unbounded variables that act beside the scale, and have no influence when it is zero."""
    model, inside = scale.model, {*scale.centred, *scale.observed}
    beside = {x for y in inside for x in model.parents[y]} - inside - {scale.name}
    rng, found = np.random.default_rng(seed), list[str]()
    try:
        here = scale.drawn(scale.at(point, 0.0), scale.centred, seed)
        if _change(model, here, scale.drawn(scale.at(point, 1e3 * ZERO), scale.centred, seed)) > _ROUNDING:
            return []  # It swamps all else at this end.
        for name in reversed(model.free):
            is_unbounded = isinstance(model.transform(name), transforms.ZeroSumTransform | None)
            if name in beside and is_continuous(model, name) and is_unbounded:
                there = here | {name: np.asarray(point[name] + rng.normal(size=point[name].shape))}
                has_other_use = any(name in model.parents[x] for x in {*model.free} - inside - {*found})
                if (
                    not has_other_use
                    and _change(model, here, scale.drawn(there, scale.centred, seed)) <= _ROUNDING
                ):
                    found.insert(0, name)
    except (ValueError, ArithmeticError):
        return []
    return found


def _subsets(names: list[str]) -> list[tuple[str, ...]]:
    """Return the smallest first. Those that are left out may be the logs of a multiplier, say."""
    if 2 ** len(names) > _MOST_SUBSETS:
        return [(), tuple(names)]
    return [these for size in range(len(names) + 1) for these in combinations(names, size)]


def _is_product(scale: Hierarchy, point: Point) -> bool:
    model = scale.model

    def at(sd: float, size: float) -> Point:
        return scale.at(point, sd) | {x: np.asarray(point[x] * size / sd) for x in scale.standard}

    if not any(scale.name in model.parents[y] for y in model.observed):
        return _change(model, at(1.0, 1.0), at(3.0, 1.0)) <= _ROUNDING
    for size in _SIZES if scale.standard else ():
        if _VISIBLE < (change := _change(model, at(1.0, size), at(1.0, 2 * size))) < np.inf:
            limit = _TOLERANCE * min(change, 1.0)
            return all(_change(model, at(1.0, size), at(sd, size)) < limit for sd in _FACTORS)
    return False


def _is_symmetric(scale: Hierarchy, point: Point, seed: Sequence[int]) -> bool:
    def logp(point: Point) -> float:
        total = sum(scale.model.logp(x, point, point[x]).sum() for x in scale.block)
        for x in scale.centred:  # On the scale of the link.
            if kind := scale.link_name(x):
                total += np.log(point[x] if kind == "log" else point[x] * (1 - point[x])).sum()
        return float(total)

    for i in range(3):
        effects = scale.effects(point, 0.5, (*seed, i))
        still = scale.drawn(scale.at(point, 0.0), scale.centred, (*seed, i))
        up, down = (logp(scale.moved(still, 0.5, effects, sign)) for sign in (1, -1))
        if not (np.isfinite(up) and np.isclose(up, down, rtol=1e-7, atol=1e-6)):
            return False
    return True


def _change(model: Conditionals, here: Point, there: Point) -> float:
    """Return the largest relative change in a parameter of a likelihood, or ∞ if one is undefined."""
    largest = 0.0
    for x, y in zip(model.parameters(here), model.parameters(there), strict=True):
        if (differ := x != y).any():
            size = np.max(abs(x), initial=1e-12, where=np.isfinite(x))
            largest = max(
                largest, np.nan_to_num(np.max(abs(x - y)[differ]) / size, nan=np.inf, posinf=np.inf)
            )
    return largest
