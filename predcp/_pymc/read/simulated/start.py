"""Find where each variable starts, and its unconstrained coordinates."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pytensor.tensor as pt

from predcp._backend.ops import Refusal, shape_of
from predcp._pymc.read.simulated.conditionals import Conditionals, Point
from predcp._pymc.supports import is_positive

_JITTER = 0.1


def is_continuous(model: Conditionals, name: str) -> bool:
    return bool(model.symbols[name].dtype.startswith("float"))


def start(model: Conditionals, seed: Sequence[int]) -> Point:
    """Start as PyMC would, except that a discrete variable is drawn, so that its elements differ."""
    point = dict(model.data)
    for name in model.free:
        x, given = model.variables[name], model.model.starts.get(name)
        value = (
            _usual_start(model, name, point, seed) if given is None else model.value(model.cut(given), point)
        )
        point[name] = np.array(np.broadcast_to(value, shape_of(x)), x.dtype)
        if is_continuous(model, name) and not np.isfinite(free := unconstrained(model, name, point)).all():
            # Such as an ordered vector of zeros.
            point[name] = constrained(model, name, point, np.where(np.isfinite(free), free, 0.0))
    return point


def _usual_start(model: Conditionals, name: str, point: Point, seed: Sequence[int]) -> np.ndarray:
    if not is_continuous(model, name):
        with suppress(Refusal):
            return model.draw(name, point, seed)
    try:
        return model.value(model.centre(name), point)
    except NotImplementedError:
        return np.array(float(is_positive(model.variables[name], model.transform(name))))


def jittered(model: Conditionals, point: Point, rng: np.random.Generator) -> Point:
    """Return a point nearby at which nothing is zero, or equal to something else, by accident."""
    moved = dict(point)
    for name in model.free:
        if is_continuous(model, name):
            free = unconstrained(model, name, point)
            moved[name] = constrained(model, name, moved, free + rng.normal(0, _JITTER, free.shape))
    return moved


def unconstrained(model: Conditionals, name: str, point: Point) -> np.ndarray:
    if (transform := model.transform(name)) is None:
        return point[name]
    inputs = model.distribution(name).owner.inputs
    found = model.run(("forward", name), lambda: [transform.forward(model.symbols[name], *inputs)], point)
    return np.asarray(found[0])


def constrained(model: Conditionals, name: str, point: Point, free: np.ndarray) -> np.ndarray:
    if (transform := model.transform(name)) is None:
        return np.asarray(free)
    return model.value(transform.backward(pt.constant(free), *model.distribution(name).owner.inputs), point)
