"""Simulate the information about a scale, in any model that PyMC can draw from and evaluate.

`structure` finds each scale's effects, `null_fit` fits the model without them, and `information` draws.
`variances` measures the same draws on the scale of each predictor.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from predcp._backend.graphs import quietly
from predcp._backend.ops import Refusal
from predcp._backend.progress import track
from predcp._description import Likelihood, SimulatedInformation
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.simulated import structure
from predcp._pymc.read.simulated.conditionals import Conditionals, Point
from predcp._pymc.read.simulated.counting import count_rows
from predcp._pymc.read.simulated.hierarchy import Hierarchy
from predcp._pymc.read.simulated.information import Experiment
from predcp._pymc.read.simulated.null_fit import fitted
from predcp._pymc.read.simulated.start import jittered, start
from predcp._pymc.read.simulated.variances import variances

_MOST_ELEMENTS, _MOST_GAIN = 100, 5.0


def simulate(
    model: FrozenModel, names: Iterable[str], likelihoods: Collection[Likelihood] = (), *, seed: int = 0
) -> tuple[dict[str, SimulatedInformation], dict[str, str]]:
    """Return what was found, and for each other name a reason that continues "…, because".

    Every hierarchical scale is zero in the reference model, named or not, so that the result for one does
    not depend on which others are asked for.
    """
    names, found, refused = list(names), dict[str, SimulatedInformation](), dict[str, str]()
    if names:
        with quietly(), _refusing(names, refused):
            _simulate(Conditionals(model), names, likelihoods, [seed], found, refused)
    return found, {name: refused[name] for name in names if name not in found}


def reference_point(model: FrozenModel, *, seed: int = 0) -> Point:
    """Return the mode of the model without its hierarchical effects, which is empty if none is found."""
    with quietly(), _refusing([], {}):
        first = start(conditionals := Conditionals(model), [seed])
        return fitted(conditionals, _scales(conditionals, [], first, [seed], {}), first, [seed])
    return {}


def _scales(
    model: Conditionals, names: list[str], first: Point, seed: list[int], refused: dict[str, str]
) -> list[Hierarchy]:
    """Return all the scales that the model has, named or not."""
    generic, scales = jittered(model, first, np.random.default_rng(seed)), list[Hierarchy]()
    for name in dict.fromkeys([*model.free, *names]):
        with _refusing([name], refused):
            scales.append(structure.hierarchy_of(model, name, generic, seed))
    refused |= dict(structure.rivals(scales, generic, seed))
    return [x for x in scales if x.name not in refused]


def _simulate(
    model: Conditionals,
    names: list[str],
    likelihoods: Collection[Likelihood],
    seed: list[int],
    found: dict[str, SimulatedInformation],
    refused: dict[str, str],
) -> None:
    scales = _scales(model, names, first := start(model, seed), seed, refused)
    for scale in scales:  # Before the fit, which would be wasted.
        with _refusing([scale.name], refused):
            scale.drawn(first, scale.observed, seed)
    if wanted := [x for x in scales if x.name in names and x.name not in refused]:
        point = fitted(model, scales, first, seed)
        wholes = [Experiment(x, point, np.ones(point[x.name].shape), (*seed, 0)) for x in scales]
        for whole in (x for x in wholes if x.scale in wanted):
            with _refusing([name := whole.scale.name], refused):
                result = _measure(whole, likelihoods)
                _check_it_acts_alone(whole, [x for x in wholes if x is not whole])
                found[name] = result


def _measure(whole: Experiment, likelihoods: Collection[Likelihood]) -> SimulatedInformation:
    scale, shape, size = whole.scale, whole.sds.shape, whole.sds.size
    if size > _MOST_ELEMENTS:
        raise Refusal(f"it has {size} elements, and at most {_MOST_ELEMENTS} are simulated")
    each = track(np.eye(size).reshape(size, *shape), f"Simulating the effects of {scale.name!r}")
    parts = (whole if size == 1 else whole.with_sds(sds, i) for i, sds in enumerate(each))
    estimates = {x: x.estimate() for x in parts}
    totals, errors = np.transpose([*estimates.values()])
    if size > 1:
        together, error = whole.with_sds(totals.reshape(shape) ** -0.5, size).estimate()
        if abs(together - size) > 0.1 * size + 4 * np.linalg.norm([error, *(errors / totals)]):
            raise Refusal("its elements scale the same effects, so their κ do not add up")
    observed = {y: scale.model.data[y].size for y in scale.observed}
    added = tuple(variances(whole, [*estimates], likelihoods))
    return SimulatedInformation(scale.on, totals / _rows(whole), errors / _rows(whole), observed, added)


def _check_it_acts_alone(whole: Experiment, others: list[Experiment]) -> None:
    """A discrimination that multiplies other effects has next to no information where those are zero."""
    point, moved = whole.point, list[str]()
    for other in others:
        if not set(other.scale.observed).isdisjoint(whole.scale.observed):
            with suppress(Refusal):
                point, moved = other.moderate(point, _rows(other)), [*moved, other.scale.name]
    if moved and whole.gain_at(point) > _MOST_GAIN:
        raise Refusal(f"it acts mostly through the effects of other scales ({structure.quoted(moved)})")


def _rows(experiment: Experiment) -> float:
    return sum(count_rows(experiment.scale.model, y, experiment.point) for y in experiment.scale.observed)


@contextmanager
def _refusing(names: list[str], refused: dict[str, str]) -> Iterator[None]:
    """A model may hold any code, and each distribution fails in its own way."""
    try:
        yield
    except Exception as error:
        failure = f"the model could not be simulated ({type(error).__name__}: {error})".splitlines()[0]
        for name in names:
            refused.setdefault(name, str(error) if isinstance(error, Refusal) else failure)
