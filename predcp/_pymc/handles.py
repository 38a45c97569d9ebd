"""Let a copy of a model accept the Python variables, or handles, that the user has of the original.

People predict a new group by `with copy: pm.Normal("a_new", mu, sd)`, where `mu` and `sd` are the original's.
PyMC would find no posterior for those, and would draw them from their priors. So a hook swaps them as each
variable is named. It leaves alone any model that does not descend from one of ours.
"""

from functools import wraps
from typing import Any, SupportsIndex
from weakref import WeakKeyDictionary, ref

import pymc as pm
from pytensor.compile.ops import view_op
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.xtensor.type import XTensorType, as_xtensor

from predcp._backend.graphs import is_random_variable, substitute


def accept_handles(copy: pm.Model, original: pm.Model) -> None:
    """Make what is added to `copy` read its own variables for those of `original` and of earlier copies."""
    copy._coords = CoordsWithHandles(copy.coords, _handles_of(original), copy)


def as_type_of(old: Variable, new: Variable) -> Variable:
    """Return `new` in a type that whatever read `old` can read."""
    if isinstance(old.type, XTensorType):
        return as_xtensor(new, old.type.dims)
    return old.type.filter_variable(new)


class CoordsWithHandles(dict[str, Any]):
    """These are a model's coords, which are all that PyMC hands on whole, in `pm.do` or any other copy.

    They keep no other model alive, and are pickled as a plain dictionary.
    """

    def __init__(self, coords: Any, handles: Any, model: pm.Model | None = None) -> None:
        super().__init__(coords)
        self.handles = WeakKeyDictionary(handles)
        """It names each variable of an earlier model, or the dimension whose length it is."""
        self.model = model and ref(model)
        self.awaited: dict[str, list[str]] = {}
        """The variables in each list have a handle for a name that the model does not have yet."""

    def copy(self) -> "CoordsWithHandles":
        model = self.model and self.model()
        return CoordsWithHandles(self, _handles_of(model) if model else self.handles)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return dict, (dict(self),)


def _handles_of(model: pm.Model) -> dict[Variable, str]:
    handles = dict(getattr(model.coords, "handles", {}))
    handles |= {x: dim for dim, x in model.dim_lengths.items() if x.owner is None}
    return handles | {x: name for name, x in model.named_vars.items()}


@wraps(_pymcs_own := pm.Model.add_named_variable)
def _add_named_variable(model: pm.Model, var: Variable, dims: Any = None) -> None:
    if not isinstance(coords := model.coords, CoordsWithHandles):
        return _pymcs_own(model, var, dims)
    coords.model, name = ref(root := model.root), var.name
    if var not in root.potentials:
        _adopt(root, var)
    elif (own := _own(root, var, var)) is not var:
        # A potential is the user's own expression, which the original may hold too, so it is copied.
        var.name, var = coords.handles.get(var, name), view_op(own, name=name)  # PyMC has renamed it.
        holder = model
        while holder is not None:
            list.__setitem__(holder.potentials, -1, var)
            holder = holder.parent
    _pymcs_own(model, var, dims)
    for reader in map(root.named_vars.get, coords.awaited.pop(name, [])):
        if reader is not None and reader not in ancestors([var]):
            _adopt(root, reader)


pm.Model.add_named_variable = _add_named_variable


def _adopt(model: pm.Model, x: Variable) -> None:
    """Make a variable and its observed value read the model's own variables, in place."""
    is_done = x.owner and any(y is not x and model.named_vars.get(y.name) is y for y in x.owner.outputs)
    if x.owner and not is_done and x not in model.data_vars and x not in model.coords.handles:
        x.owner.inputs = [_own(model, y, x) for y in x.owner.inputs]
    if (value := model.rvs_to_values.get(x)) is not None and (own := _own(model, value, x)) is not value:
        del model.values_to_rvs[value]
        model.rvs_to_values[x], model.values_to_rvs[own], x.tag.observations = own, x, own


def _own(model: pm.Model, graph: Variable, reader: Variable) -> Variable:
    """Return a graph that `reader` reads, with the model's variable in place of each handle."""

    def twin(x: Variable) -> Variable | None:
        # `pm.do` copies the handles in an intervention, so a random variable goes by its name too.
        if (name := model.coords.handles.get(x, x.name if is_random_variable(x) else None)) is None:
            return None
        if (own := model.named_vars.get(name, model.dim_lengths.get(name))) is None:
            model.coords.awaited.setdefault(name, []).append(reader.name)
        return None if own is None or own is x or own is reader else as_type_of(x, own)

    return substitute(graph, twin, stop=lambda x: model.named_vars.get(x.name) is x)
