"""Count the rows of an observed variable."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import is_random_variable
from predcp._pymc.read.simulated.conditionals import Conditionals, Point


def count_rows(model: Conditionals, name: str, point: Point) -> float:
    """A row with trials counts as those, and a vector as its elements, unless they are proportions."""
    value = model.data[name]
    for x in _parts(model.distribution(name)):
        if isinstance(x.owner.op, pm.Multinomial | pm.DirichletMultinomial):
            return float(value.sum())
        if isinstance(x.owner.op, pm.Binomial | pm.BetaBinomial):
            trials = model.value(x.owner.op.dist_params(x.owner)[0], point)
            # The components of a mixture may lie along one more axis.
            trials = trials.max(axis=-1) if trials.ndim > value.ndim else trials
            return float(np.broadcast_to(trials, value.shape).sum())
        if isinstance(x.owner.op, pm.Dirichlet):
            return float(np.prod(value.shape[:-1]))
    return float(value.size)


def _parts(y: TensorVariable) -> Iterator[TensorVariable]:
    """Yield the distribution, and those that it is made of."""
    for x in filter(is_random_variable, ancestors([y])):
        yield x
        if hasattr(x.owner.op, "fgraph") and getattr(x.owner.op, "ndim_supp", 0) == 0:
            inside = x.owner.op.fgraph.bind(x.owner.inputs)[x.index]
            yield from filter(is_random_variable, ancestors([inside], x.owner.inputs))
