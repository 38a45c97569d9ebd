"""Give the rows and the captions that beliefs add to the table of `auto_prior`."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import evaluate, parents
from predcp._backend.ops import shape_of
from predcp._pymc.beliefs import Believed
from predcp._pymc.names import element_names

_LEVELS, _DRAWS = (0.5, 0.05, 0.95), 20_000


def rows(believed: Believed, old_prior: Callable[[str], str]) -> Iterator[tuple[str, tuple]]:
    for name, parts in believed.parts.items():
        labels, found = element_names(believed.before, name), dict[int, tuple]()
        for part in parts:
            figures = _quantiles(part.shown).reshape(len(_LEVELS), -1)
            found |= {i: (part.on, old_prior(name), *figures[:, i], part.method, 0.0) for i in part.at}
        yield from ((labels[i], found[i]) for i in sorted(found))


def captions(believed: Believed, text: Callable[[TensorVariable], str]) -> Iterator[str]:
    for name, parts in believed.parts.items():
        labels = element_names(believed.before, name)
        for part in parts:
            label = labels[part.at[0]] if len(part.at) == 1 else name
            given = [x.name for x in parents(part.dist.owner.inputs) if x.name and name not in believed.sds]
            remark = f", described with {', '.join(given)} held at the start of sampling" * bool(given)
            if part.pair:
                low, high = part.pair
                yield f"{label}: moves a prediction by {low:g} to {high:g}, with probability 0.9{remark}"
            elif part.method == "belief":
                yield f"{label}: {text(part.dist)}"
            else:
                yield f"{label}: the default prior, outside the budget like the rest of {name!r}{remark}"


def _quantiles(dist: TensorVariable) -> np.ndarray:
    with suppress(NotImplementedError), np.errstate(all="ignore"):
        return np.array([evaluate(pm.icdf(dist, np.full(shape_of(dist), p))) for p in _LEVELS])
    with suppress(NotImplementedError):
        return np.quantile(evaluate(change_dist_size(dist, _DRAWS, expand=True)), _LEVELS, axis=0)
    return np.full((len(_LEVELS), *shape_of(dist)), np.nan)  # It is improper.
