"""Let a copy of a model accept the Python variables, or handles, that the user has of the original.

People predict a new group by `with copy: pm.Normal("a_new", mu, sd)`, where `mu` and `sd` are the original's.
PyMC would find no posterior for those, and would draw them from their priors. So `hooks` has them swapped.
"""

from typing import Any, SupportsIndex
from weakref import WeakKeyDictionary, ref

import pymc as pm
from pytensor.compile.ops import view_op
from pytensor.graph.basic import Variable
from pytensor.xtensor.type import XTensorType, as_xtensor

from predcp._backend.graphs import substitute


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

    def copy(self) -> "CoordsWithHandles":
        model = self.model and self.model()
        return CoordsWithHandles(self, _handles_of(model) if model else self.handles)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return dict, (dict(self),)


def _handles_of(model: pm.Model) -> dict[Variable, str]:
    handles = dict(getattr(model.coords, "handles", {}))
    handles |= {x: dim for dim, x in model.dim_lengths.items() if x.owner is None}
    return handles | {x: name for name, x in model.named_vars.items()}


def own(model: pm.Model, x: Any) -> Any:
    """Return a graph with the model's variable in place of each handle. Anything else stays as it is."""
    if not isinstance(x, Variable) or not isinstance(coords := model.coords, CoordsWithHandles):
        return x
    named = model.root.named_vars

    def twin(y: Variable) -> Variable | None:
        name = coords.handles.get(y)
        found = None if name is None else named.get(name, model.dim_lengths.get(name))
        return None if found is None or found is y else as_type_of(y, found)

    return substitute(x, twin, stop=lambda y: named.get(y.name) is y)


def adopted(model: pm.Model, x: Variable) -> Variable:
    """Return a variable that is about to be named, once it and its observed value read no handles."""
    if not isinstance(coords := model.coords, CoordsWithHandles):
        return x
    coords.model = ref(root := model.root)
    if x in root.potentials:
        # A potential is the user's own expression, which the original may hold too, so it is copied.
        if (graph := own(model, x)) is not x:
            name, x.name = x.name, coords.handles.get(x, x.name)  # PyMC has renamed it.
            x, holder = view_op(graph, name=name), model
            while holder is not None:
                list.__setitem__(holder.potentials, -1, x)
                holder = holder.parent
    elif x.owner and not any(root.named_vars.get(y.name) is y for y in x.owner.outputs):
        x.owner.inputs = [own(model, y) for y in x.owner.inputs]
    if (value := root.rvs_to_values.get(x)) is not None and (data := own(model, value)) is not value:
        del root.values_to_rvs[value]
        root.rvs_to_values[x], root.values_to_rvs[data], x.tag.observations = data, x, data
    return x
