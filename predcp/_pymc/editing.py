"""Copy a model with some of its variables redefined."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import pymc as pm
import pytensor.tensor as pt
from pymc.model.fgraph import (
    ModelDeterministic,
    ModelPotential,
    ModelValuedVar,
    fgraph_from_model,
    model_deterministic,
    model_free_rv,
    model_from_fgraph,
)
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.tensor import TensorVariable
from pytensor.xtensor.type import XTensorType, as_xtensor

from predcp._backend.graphs import initial_values_aside, parents, substitute
from predcp._backend.ops import with_inputs
from predcp._backend.tree import SymbolicTree


class Free(NamedTuple):
    """A new distribution for a free variable."""

    variable: TensorVariable
    transform: Any = pm.distributions.transforms.log


def redefined(model: pm.Model, new: Mapping[TensorVariable, Free | TensorVariable]) -> pm.Model:
    """A free variable that is given a plain graph becomes a deterministic. Its name and dims stay.

    The graphs are in the model's variables, and each reads only those of `new` that come before it.
    """
    with edited(model) as edit:
        memo = edit.memo
        # A later one may read an earlier one, so it goes in first, and the next replacement reaches it.
        for x, definition in reversed(list(new.items())):
            labels = x.name, *memo[x].owner.op.dims
            if isinstance(definition, Free):
                node, transform = definition.variable.owner, definition.transform
                variable = with_inputs(definition.variable, [substitute(y, memo.get) for y in node.inputs])
                value = variable if transform is None else transform.forward(variable, *variable.owner.inputs)
                value = value.type(name=x.name if transform is None else f"{x.name}_{transform.name}__")
                replacement = model_free_rv(variable, value, transform, *labels)
            else:
                replacement = model_deterministic(substitute(definition, memo.get), *labels)
            edit.fgraph.replace(memo[x], replacement, import_missing=True)
    return edit.result


@dataclass
class Edit:
    fgraph: FunctionGraph
    memo: dict[Variable, Variable]
    """From the model's variables to those of `fgraph`."""
    result: Any = None


@contextmanager
def edited(model: pm.Model) -> Iterator[Edit]:
    """A copy of the model's graph. Afterwards, `result` is its model, with all that PyMC's copy forgets."""
    with initial_values_aside(model) as starts:
        edit = Edit(*fgraph_from_model(model))
    yield edit
    _keep_aliases_apart(edit.fgraph)
    edit.result = result = model_from_fgraph(edit.fgraph, mutate_fgraph=True)
    order = parents_first(
        y for x in (*model.free_RVs, *model.deterministics) if (y := result[x.name]) in result.free_RVs
    )
    result.free_RVs.sort(key=order.index)
    position = {name: i for i, name in enumerate(model.named_vars)}
    for variables in (result.observed_RVs, result.deterministics, result.potentials, result.data_vars):
        variables.sort(key=lambda x: position[x.name])
    result.name, result.check_bounds = model.name, model.check_bounds
    for old, start in starts.items():
        if result[old.name] in result.free_RVs:
            result.set_initval(result[old.name], moved(start, model, result))


def _keep_aliases_apart(fgraph: FunctionGraph) -> None:
    """PyMC's copy makes one variable of two that are equal, such as a deterministic of a deterministic."""
    named = {x for x in fgraph.outputs if not isinstance(x.owner.op, ModelValuedVar | ModelPotential)}
    for node in [x.owner for x in fgraph.outputs if isinstance(x.owner.op, ModelDeterministic)]:
        if isinstance(x := node.inputs[0], TensorVariable) and x in named:
            fgraph.change_node_input(node, 0, pt.identity(x))
        named.add(x)


def moved(x: Any, source: pm.Model, target: pm.Model) -> Any:
    """A value, a graph or a tree of graphs in the free variables of one model, in those of its copy."""
    if isinstance(x, SymbolicTree):
        return x._bind(moved(symbol, source, target) for symbol in x._symbols())
    if not isinstance(x, Variable):
        return x

    def twin(y: Variable) -> Variable | None:
        if y not in source.free_RVs:
            return None
        return as_xtensor(target[y.name], y.type.dims) if isinstance(y.type, XTensorType) else target[y.name]

    return substitute(x, twin)


def refuse_foreign(graphs: Iterable[Any], model: pm.Model) -> None:
    for x in parents(x for x in graphs if isinstance(x, Variable)):
        if x not in model.basic_RVs:
            raise ValueError(f"offset or kappa_prior reads {x}, which is not a variable of this model.")


def parents_first(variables: Iterable[TensorVariable]) -> list[TensorVariable]:
    """Keep the order, except that a variable follows those that it is conditional on."""
    ordered: dict[TensorVariable, None] = {}
    places = {x: i for i, x in enumerate(variables)}

    def add(variable: TensorVariable) -> None:
        if variable not in ordered:
            for parent in sorted(parents(variable.owner.inputs), key=lambda x: places.get(x, -1)):
                add(parent)
            ordered[variable] = None

    for variable in places:
        add(variable)
    return list(ordered)
