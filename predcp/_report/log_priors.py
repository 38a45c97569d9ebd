"""Compute parts of a model's log prior at many draws, with nothing compiled."""

from collections.abc import Collection, Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.graph.basic import Constant
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import freeze, interpreted
from predcp._report.draws import flat

_MOST_VALUES = 2_000_000
"""Draws are taken in batches, so that no array has many more values than this."""

type Draws = dict[str, np.ndarray]


def values_of(model: pm.Model) -> dict[str, TensorVariable]:
    """Return a named input for each free variable, and the data of each observed one."""
    free = {x.name: x.type(name=x.name) for x in model.free_RVs}
    return free | {x.name: model.rvs_to_values[x] for x in model.observed_RVs}


def draws_of(model: pm.Model, posterior: xr.Dataset) -> Draws:
    return {x.name: flat(posterior, x.name) for x in model.free_RVs}


def log_prior(
    model: pm.Model, names: Collection[str], values: Mapping[str, TensorVariable]
) -> TensorVariable:
    """Return the sum of some variables' log densities, on their own scales."""
    terms = transformed_conditional_logp(
        [model[name] for name in names],
        rvs_to_values={x: values[x.name] for x in model.basic_RVs},
        rvs_to_transforms=dict.fromkeys(model.basic_RVs),
    )
    return pt.add(0.0, *(x.sum() for x in terms))


class AtDraws:
    """This evaluates a graph of the named inputs at each of some draws."""

    def __init__(self, graph: TensorVariable, values: Mapping[str, TensorVariable], draws: Draws) -> None:
        used = set(ancestors([graph := freeze(graph)]))
        self._names = [name for name in draws if values[name] in used]
        batches = {
            values[name]: pt.tensor(shape=(None, *values[name].type.shape), dtype=values[name].dtype)
            for name in self._names
        }
        self._function = interpreted(
            [*batches.values()], [vectorize_graph(graph, batches) if batches else graph[None]]
        )
        sizes = [np.size(x.data) for x in used if isinstance(x, Constant)]
        self._batch = max(1, _MOST_VALUES // max([1, *sizes, *(draws[name][0].size for name in self._names)]))

    def __call__(self, draws: Draws) -> np.ndarray:
        count = len(next(iter(draws.values())))
        parts = (slice(i, i + self._batch) for i in range(0, count if self._names else 1, self._batch))
        found = np.concatenate(
            [self._function(*(draws[name][at] for name in self._names))[0] for at in parts]
        )
        return np.broadcast_to(found, (count, *found.shape[1:]))
