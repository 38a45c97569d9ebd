"""Tell the scale of some effects from what only shapes them: a length scale, a mixing weight, ν."""

from typing import NamedTuple

import pytensor.scalar as ps
from pytensor.graph.traversal import walk
from pytensor.tensor import TensorVariable

from predcp._backend import ops
from predcp._backend.graphs import is_random_variable
from predcp._pymc.reader.split import split


class Use(NamedTuple):
    """A variable is in some graphs that set the spread of some effects."""

    variable: TensorVariable
    graphs: list[TensorVariable]
    effects: set[TensorVariable]


def shape_parameters(uses: list[Use]) -> set[TensorVariable]:
    """Those that do more than multiply their effects, where other variables do only that."""
    shared = [x for x in uses if any(x.effects & y.effects and x.variable is not y.variable for y in uses)]
    suspects = {use.variable for use in shared if not all(_multiplies(use.variable, x) for x in use.graphs)}
    scaled = {x for use in shared if use.variable not in suspects for x in use.effects}
    return suspects - {use.variable for use in uses if not use.effects <= scaled}


def _multiplies(variable: TensorVariable, graph: TensorVariable) -> bool:
    """As a power of itself or, if it is the log of a scale, of its exponential."""
    try:
        graph = ops.freeze_with_shapes(graph)
        exps = (x for x in walk([graph], _inputs) if ops.is_elemwise(x, ps.Exp, ps.Softplus))
        split(graph, next((x for x in exps if variable in walk(x.owner.inputs, _summed)), variable))
    except ops.Refusal:
        return False
    return True


def _inputs(x: TensorVariable) -> list[TensorVariable]:
    return x.owner.inputs if x.owner and not is_random_variable(x) else []


def _summed(x: TensorVariable) -> list[TensorVariable]:
    return [x.owner.inputs[i] for i in ops.summed_inputs(x.owner)] if x.owner else []
