"""Hold the maps of all the variables that get new coordinates, apart from any one model.

A map reads other variables, such as the scales and the earlier effects. It knows them only by name, so the
model's own graph gains no edge, and `pm.do`, pruning and prediction see the priors as they were written.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import parents
from predcp._backend.ops import shape_of
from predcp._coordinates.maps import CholeskyMap, Map
from predcp._kernel import Formula
from predcp._kernel.formula import copied
from predcp._storage import Stored

_STRETCH = 3.0
"""The sampler moves on z over this. PyMC jitters a start by up to 1, so each effect starts up to this many
posterior sds from its centre."""


class System(Stored):
    """The maps are graphs in `stand_ins`, which are in an order in which each reads only those before it."""

    last_binding: Any = None

    def __init__(self, maps: Mapping[TensorVariable, Map]) -> None:
        variables: dict[TensorVariable, None] = {}
        for x, found in maps.items():
            variables |= dict.fromkeys([*parents(found._symbols()), x])
        new = {x: pt.tensor(shape=shape_of(x), dtype=x.dtype) for x in variables}
        self.stand_ins = {x.name: y for x, y in new.items()}
        self.maps = {x.name: found._bind(copied(found._symbols(), new)) for x, found in maps.items()}

    def __getstate__(self) -> dict[str, Any]:
        """List the nodes first, in order, so that pickling a deep graph does not recurse."""
        nodes = list(toposort([x for found in self.maps.values() for x in found._symbols()]))
        return {"_nodes": nodes, "stand_ins": self.stand_ins, "maps": self.maps}

    def is_effect(self, name: str) -> bool:
        return not isinstance(self.maps[name], CholeskyMap)

    def given(self, name: str) -> list[str]:
        """Return the names that a map may read, the latest first.

        PyMC's `constrain_values` replaces variables in the order in which it meets them, and it meets a
        node's last input first. To list them all, and in this order, puts each before those that read it.
        """
        names = list(self.stand_ins)
        return names[: names.index(name)][::-1] if self.is_effect(name) else []

    def backward(self, name: str) -> Formula:
        """Return the op from the coordinates and what is given, to the variable and the log Jacobian."""
        if (name, "backward") not in self._formulas:
            like, found = self.stand_ins[name], self.maps[name]
            z, stretch = pt.tensor(shape=found.shape, dtype=like.dtype), self._stretch(name)
            x, log_jacobian = found.backward(z.astype("float64") * stretch)
            log_jacobian += np.prod(found.shape) * np.log(stretch)
            outputs = pt.specify_shape(x, like.type.shape).astype(like.dtype), log_jacobian.astype(like.dtype)
            self._formulas[name, "backward"] = Formula(
                [z, *map(self.stand_ins.get, self.given(name))], outputs
            )
        return self._formulas[name, "backward"]

    def forward(self, name: str) -> Formula:
        """Return the op from the variable and what is given, to the coordinates."""
        if (name, "forward") not in self._formulas:
            x, found = self.stand_ins[name], self.maps[name]
            z = pt.specify_shape(found.forward(x.astype("float64")) / self._stretch(name), found.shape)
            self._formulas[name, "forward"] = Formula(
                [x, *map(self.stand_ins.get, self.given(name))], [z.astype(x.dtype)]
            )
        return self._formulas[name, "forward"]

    def _stretch(self, name: str) -> np.float64:
        return np.float64(_STRETCH if self.is_effect(name) else 1)

    @cached_property
    def _formulas(self) -> dict[tuple[str, str], Formula]:
        return {}


def last_read(graphs: Iterable[Variable], variables: Sequence[Variable]) -> dict[Variable, int]:
    """For each graph, return the position of the last of the variables that it is or reads, or else −1."""
    graphs, found = list(graphs), {x: i for i, x in enumerate(variables)}
    for node in toposort(graphs):
        last = max((found.get(x, -1) for x in node.inputs), default=-1)
        found.update({x: max(last, found.get(x, -1)) for x in node.outputs})
    return {x: found.get(x, -1) for x in graphs}
