"""The information about a scale, by simulation, for any model that PyMC can draw from and evaluate.

`structure` finds each scale's effects, `reference` fits the model without them, and `information` draws.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor

from predcp._backend.graphs import INTERPRETED
from predcp._backend.ops import Refusal
from predcp._backend.progress import track
from predcp._pymc.simulated import rows, structure
from predcp._pymc.simulated.conditionals import Conditionals, Point
from predcp._pymc.simulated.information import MOST_DRAWS, Experiment
from predcp._pymc.simulated.reference import fitted
from predcp._pymc.simulated.scale import Scale
from predcp._pymc.simulated.start import jittered, start

__all__ = ["Simulated", "simulate"]

_MOST_ELEMENTS = 100
_MOST_VALUES = 4e6
"""Of y, over all the draws for one scale."""


class Simulated(NamedTuple):
    on: str
    information: np.ndarray
    """c in κ ≈ c·sd², for each element of the scale, in nats per row or trial of the observed variables."""
    error: np.ndarray
    """Its standard error."""
    observed: tuple[str, ...]


def simulate(
    model: pm.Model, names: Iterable[str], *, seed: int = 0
) -> tuple[dict[str, Simulated], dict[str, str]]:
    """Return what was found, and for each other name a reason that continues "…, because".

    Every hierarchical scale is zero in the reference model, named or not, so that the result for one does
    not depend on which others are asked for.
    """
    names, found, refused = list(names), dict[str, Simulated](), dict[str, str]()
    flags = pytensor.config.change_flags(mode=INTERPRETED, cxx="")
    with flags, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if names:
            with _refusing(names, refused):
                _simulate(Conditionals(model), names, [seed], found, refused)
    return found, {name: refused[name] for name in names if name not in found}


def _simulate(
    model: Conditionals,
    names: list[str],
    seed: list[int],
    found: dict[str, Simulated],
    refused: dict[str, str],
) -> None:
    first = start(model, seed)
    generic, scales = jittered(model, first, np.random.default_rng(seed)), list[Scale]()
    for name in dict.fromkeys([*model.free, *names]):
        with _refusing([name], refused):
            scales.append(structure.read(model, name, generic, seed))
    refused |= dict(structure.rivals(scales, generic, seed))
    scales = [x for x in scales if x.name not in refused]
    for scale in scales:  # Before the fit, which would be wasted.
        with _refusing([scale.name], refused):
            scale.drawn(first, scale.observed, seed)
    if wanted := [x for x in scales if x.name in names and x.name not in refused]:
        point = fitted(model, scales, first, seed)
        for scale in wanted:
            with _refusing([scale.name], refused):
                found[scale.name] = _measure(scale, point, seed)


def _measure(scale: Scale, point: Point, seed: Sequence[int]) -> Simulated:
    model, like = scale.model, point[scale.name]
    if like.size > _MOST_ELEMENTS:
        raise Refusal(f"it has {like.size} elements, and at most {_MOST_ELEMENTS} are simulated")
    values = sum(model.data[y].size for y in scale.observed)
    most = min(int(_MOST_VALUES / values / like.size), MOST_DRAWS)
    each = track(np.eye(like.size).reshape(-1, *like.shape), f"Simulating the effects of {scale.name!r}")
    totals, errors = np.transpose(
        [Experiment(scale, point, sds, (*seed, i)).estimate(most) for i, sds in enumerate(each)]
    )
    if like.size > 1:
        sds = totals.reshape(like.shape) ** -0.5
        together, error = Experiment(scale, point, sds, (*seed, like.size)).estimate(most)
        if abs(together - like.size) > 0.1 * like.size + 4 * np.linalg.norm([error, *(errors / totals)]):
            raise Refusal("its elements scale the same effects, so their κ do not add up")
    count = sum(rows.count(model, y, point) for y in scale.observed)
    return Simulated(scale.on, totals / count, errors / count, tuple(scale.observed))


@contextmanager
def _refusing(names: list[str], refused: dict[str, str]) -> Iterator[None]:
    """A model may hold any code, and each distribution fails in its own way."""
    try:
        yield
    except Exception as error:
        failure = f"the model could not be simulated ({type(error).__name__}: {error})".splitlines()[0]
        for name in names:
            refused.setdefault(name, str(error) if isinstance(error, Refusal) else failure)
