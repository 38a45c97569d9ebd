"""Copy a model, and redefine variables of the copy. Both take time in step with the size of the graph."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pymc as pm
from pymc.model.fgraph import deepcopy_shared_variable
from pytensor.compile.ops import view_op
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from predcp._backend.graphs import is_random_variable, known_shape, parents, substitute, substitute_all
from predcp._backend.tree import SymbolicTree
from predcp._pymc.handles import accept_handles, as_type_of


class Free(NamedTuple):
    """This is a new distribution for a free variable, with the transform under which it is sampled."""

    variable: TensorVariable
    transform: Any = pm.util.UNSET
    """By default it is the distribution's own."""


type Definitions = Mapping[TensorVariable, Free | TensorVariable]


def copy_of(model: pm.Model) -> pm.Model:
    """Return a model with its own graph, data and generators, which accepts the original's variables."""
    return _copied(model, [])[0]


def redefined(model: pm.Model, new: Definitions) -> pm.Model:
    """Return a copy that is edited as by `redefine`. The definitions are in the variables of `model`."""
    copy, twin = _copied(model, [_graph(x) for x in new.values()])
    twins = (Free(twin[x.variable], x.transform) if isinstance(x, Free) else twin[x] for x in new.values())
    redefine(copy, dict(zip(map(twin.__getitem__, new), twins, strict=True)))
    return copy


def redefine(model: pm.Model, new: Definitions) -> None:
    """Give named variables new definitions, in place. Names, dims and initial values stay.

    A `Free` makes a free variable, and a plain graph makes a deterministic. Whatever read the old variable,
    in the model or in another definition, then reads the new one.
    """
    if not new:
        return
    swaps = {old: x.variable if isinstance(x, Free) else view_op(x) for old, x in new.items()}
    rewire(model, swaps)
    listed = [*model.free_RVs, *model.deterministics]
    free = {x for x in model.free_RVs if x not in new} | {x for x in new if isinstance(new[x], Free)}
    for old, definition in new.items():
        variable, start = swaps[old], model.rvs_to_initial_values.get(old)
        _forget(model, old)
        variable.name = old.name
        dict.__setitem__(model.named_vars, old.name, variable)
        vars(model).setdefault(old.name, variable)
        if isinstance(definition, Free):
            options = {"default_transform": definition.transform, "transform": pm.util.UNSET}
            model.create_value_var(variable, **options)
            model.set_initval(variable, start)
    _refill(model.free_RVs, parents_first(swaps.get(x, x) for x in listed if x in free))
    position = {name: i for i, name in enumerate(model.named_vars)}
    others = (swaps.get(x, x) for x in listed if x not in free)
    _refill(model.deterministics, sorted(others, key=lambda x: position[x.name]))


def rewire(model: pm.Model, swaps: Mapping[Variable, Variable]) -> None:
    """Make the model's graph and the values of `swaps` read those values in place of the keys."""
    for node in list(toposort([*_roots(model), *swaps.values()])):
        node.inputs = [as_type_of(x, swaps[x]) if x in swaps else x for x in node.inputs]


def remove(model: pm.Model, name: str) -> TensorVariable:
    """Take a deterministic or a free variable out of the model, in place, and return it without a name."""
    _forget(model, variable := model.named_vars.pop(name))
    model.named_vars_to_dims.pop(name, None)
    (model.free_RVs if variable in model.free_RVs else model.deterministics).remove(variable)
    variable.name = None
    return variable


def moved(x: Any, model: pm.Model) -> Any:
    """Return a value, a graph or a tree of graphs, with this model's variables for their namesakes."""

    def namesake(y: Variable) -> Variable | None:
        own = model.named_vars.get(y.name) if y.owner or isinstance(y, SharedVariable) else None
        is_free = own is not None and (own in model.rvs_to_initial_values or hasattr(own.tag, "parted"))
        if own is None or not (is_free or is_random_variable(y) or not (y.owner or own.owner)):
            return None
        return (
            own
            if isinstance(y, TensorVariable) and y.broadcastable == own.broadcastable
            else as_type_of(y, own)
        )

    if isinstance(x, SymbolicTree):
        return x._bind(substitute_all(x._symbols(), namesake))
    return substitute(x, namesake) if isinstance(x, Variable) else x


def placeholder(like: TensorVariable) -> TensorVariable:
    """Return a positive variable of the same shape, whose prior reads nothing."""
    return pm.HalfNormal.dist(shape=known_shape(like), dtype=like.dtype)


def refuse_foreign(graphs: Iterable[Any], model: pm.Model) -> None:
    """Raise an error if an argument that the user gave reads a random variable of another model."""
    for x in parents(x for x in graphs if isinstance(x, Variable)):
        if x not in model.rvs_to_values:
            raise ValueError(f"offset or kappa_prior reads {x}, which is not a variable of this model.")


def parents_first(variables: Iterable[TensorVariable]) -> list[TensorVariable]:
    """Return the variables in their order, except that each follows those that it is conditional on."""
    place = {x: i for i, x in enumerate(variables)}
    ordered: dict[TensorVariable, None] = {}
    visited: set[Apply] = set()
    stack = list(reversed(place))
    while stack:
        if (node := stack[-1].owner) in visited:
            ordered.setdefault(stack.pop())
        else:
            visited.add(node)
            stack += sorted(parents(node.inputs), key=lambda x: place.get(x, -1))[::-1]
    return [x for x in ordered if x in place]


def _copied(model: pm.Model, graphs: list[Variable]) -> tuple[pm.Model, dict[Variable, Variable]]:
    """Return a copy of the model, and the copy of each variable in it or in some further graphs."""
    if model.parent is not None:
        raise ValueError("Nested sub-models cannot be copied alone. Pass the outermost model.")
    roots, containers = [*_roots(model), *graphs], {*model.named_vars.values(), *model.dim_lengths.values()}

    def leaf(x: Variable) -> Variable:
        if isinstance(x, SharedVariable) and (x in containers or isinstance(x.type, RandomType)):
            return deepcopy_shared_variable(x)
        return x if isinstance(x, Constant | SharedVariable) else x.clone()

    twin = {x: leaf(x) for x in ancestors(roots) if x.owner is None}
    for node in toposort(roots):
        (clone := node.clone()).inputs = [twin[x] for x in node.inputs]
        twin.update(zip(node.outputs, clone.outputs, strict=True))

    copy = pm.Model(model=None, check_bounds=model.check_bounds)
    for dim, length in model.dim_lengths.items():
        copy.coords[dim], copy.dim_lengths[dim] = model.coords[dim], twin[length]
    for kind in "free_RVs", "observed_RVs", "deterministics", "potentials", "data_vars":
        getattr(copy, kind).extend(twin[x] for x in getattr(model, kind))
    for x, value in model.rvs_to_values.items():
        options = {"transform": pm.util.UNSET, "default_transform": model.rvs_to_transforms[x]}
        copy.create_value_var(twin[x], value_var=twin[value], **options)
        if hasattr(x.tag, "observations"):
            twin[x].tag.observations = twin[value]
    for x, start in model.rvs_to_initial_values.items():
        copy.rvs_to_initial_values[twin[x]] = twin[start] if isinstance(start, Variable) else start
    for name, x in model.named_vars.items():
        twin[x].name = name
        copy.add_named_variable(twin[x], model.named_vars_to_dims.get(name))
    copy.name = model.name
    accept_handles(copy, model)
    return copy, twin


def _roots(model: pm.Model) -> list[Variable]:
    """Return the variables whose ancestors are all of the model's graph."""
    starts = (x for x in model.rvs_to_initial_values.values() if isinstance(x, Variable))
    return [*model.named_vars.values(), *model.values_to_rvs, *model.dim_lengths.values(), *starts]


def _graph(definition: Free | TensorVariable) -> TensorVariable:
    return definition.variable if isinstance(definition, Free) else definition


def _forget(model: pm.Model, x: TensorVariable) -> None:
    """Remove the variable's value, transform and initial value, and the attribute that holds it."""
    model.values_to_rvs.pop(model.rvs_to_values.pop(x, None), None)
    model.rvs_to_transforms.pop(x, None)
    model.rvs_to_initial_values.pop(x, None)
    if vars(model).get(x.name) is x:
        delattr(model, x.name)


def _refill(variables: list[TensorVariable], contents: list[TensorVariable]) -> None:
    """Replace the contents of one of PyMC's lists, which refuse assignment to a slice."""
    variables.clear()
    variables.extend(contents)
