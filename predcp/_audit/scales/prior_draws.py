"""Draw some of a model's variables jointly from their priors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import private_api
from predcp._backend.graphs import interpreted, is_random_variable, known_shape, parents
from predcp._backend.ops import Refusal
from predcp._backend.progress import track
from predcp._description import Description

type Held = Mapping[TensorVariable, np.ndarray]
"""These variables are not drawn, but have these values."""

_DRAWS = 4000
_MOST_BLOCKS, _FEWEST_BLOCKS, _MOST_VALUES = 400, 100, 4e6
"""There are fewer blocks when each has a value for every row."""
_PLAIN_BLOCKS = 16
"""There are this many if nothing is conditional, since a curve inverts so few values without a table."""


def blocks(
    scales: Sequence[TensorVariable], graphs: Sequence[TensorVariable], held: Held, rng: np.random.Generator
) -> Iterator[tuple[list[np.ndarray], list[np.ndarray]]]:
    """Yield draws of the scales, by draw and element, and the one value of the graphs that goes with them.

    A block draws once whatever something else is conditional on, and the other scales several times.
    """
    above = [*graphs, *(x for scale in scales for x in scale.owner.inputs)]
    given = variables(above, held)
    values = sum(np.prod([length or 1 for length in known_shape(x)]) for x in above if hasattr(x, "ndim"))
    count = (
        int(np.clip(_MOST_VALUES / (values + 1), _FEWEST_BLOCKS, _MOST_BLOCKS)) if given else _PLAIN_BLOCKS
    )
    size = _DRAWS // count

    roots = [x for x in given if x.ndim == 0 and not variables(x.owner.inputs, held)]
    strata = [_stratified(x, count, held, rng) for x in roots]
    single = {*given, *held}
    outputs = [x[None] if x in single else change_dist_size(x, size, expand=True) for x in scales]
    draw = _seeded([*held, *roots], [*outputs, *graphs], rng)
    for i in track(range(count), "Drawing from the priors"):
        drawn = draw(*held.values(), *(x[i] for x in strata))
        flat = (np.reshape(x, (len(x), -1)).astype(float) for x in drawn[: len(scales)])
        yield [np.broadcast_to(x, (size, x.shape[1])) for x in flat], drawn[len(scales) :]


def variables(graphs: Sequence[Any], held: Held) -> list[TensorVariable]:
    """Return the model's variables that must be drawn to evaluate some graphs."""
    return [x for x in ancestors(graphs, list(held)) if is_random_variable(x) and x.name and x not in held]


def refuse_if_not_drawn_as_fitted(
    graphs: Sequence[Any], held: Held, model: pm.Model, description: Description
) -> None:
    as_data = {x.name for x in description.likelihoods.values()}
    penalties = {x: y.name for y in model.potentials if y.name not in as_data for x in parents([y])}
    for x in variables(graphs, held):
        if x in penalties:
            raise Refusal(f"the Potential {penalties[x]!r} changes the prior of {x.name!r}")
        if isinstance(x.owner.op, pm.Flat | pm.HalfFlat):
            raise Refusal(f"the prior of {x.name!r} is improper, so it has no median")
        transform, usual = model.rvs_to_transforms.get(x), private_api.transform_of(x.owner.op, x)
        confining = transforms.Interval | transforms.Ordered | transforms.Chain
        if isinstance(transform, confining) and type(transform) is not type(usual):
            raise Refusal(f"{x.name!r} has a transform that changes its distribution")


def _stratified(x: TensorVariable, count: int, held: Held, rng: np.random.Generator) -> np.ndarray:
    """Return evenly spaced quantiles, shuffled. A few hundred serve as well as thousands of draws."""
    (many,) = _seeded(list(held), [change_dist_size(x, count * 25, expand=True)], rng)(*held.values())
    return rng.permutation(np.sort(many)[12::25])


def _seeded(given: list[TensorVariable], outputs: list[TensorVariable], rng: np.random.Generator) -> Any:
    function = interpreted(given, outputs)
    function.seed(rng.integers(2**31))
    return function
