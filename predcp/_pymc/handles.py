"""Let a copy of a model accept the Python variables, or handles, that the user has of the original.

People predict a new group by `with copy: pm.Normal("a_new", mu, sd)`, where `mu` and `sd` are the original's.
PyMC would find no posterior for those, and would draw them from their priors.
"""

from typing import Any, SupportsIndex
from weakref import WeakKeyDictionary, ref

import pymc as pm
from pymc.util import treedict
from pytensor.compile.ops import view_op
from pytensor.graph.basic import Variable
from pytensor.xtensor.type import XTensorType, as_xtensor

from predcp._backend.graphs import substitute


def accept_handles(copy: pm.Model, original: pm.Model) -> None:
    """Make what is added to `copy` read its own variables for those of `original` and of earlier copies."""
    handles = dict(getattr(original.named_vars, "handles", {}))
    handles |= {x: dim for dim, x in original.dim_lengths.items() if x.owner is None}
    handles |= {x: name for name, x in original.named_vars.items()}
    copy.named_vars = NamedVariables(copy, handles)


def as_type_of(old: Variable, new: Variable) -> Variable:
    """Return `new` in a type that whatever read `old` can read."""
    if isinstance(old.type, XTensorType):
        return as_xtensor(new, old.type.dims)
    return old.type.filter_variable(new)


class NamedVariables(treedict):
    """This is a model's `named_vars`, through which every new variable passes, even from a nested model.

    It keeps no other model alive, and is pickled as PyMC's own dictionary, without the handles.
    """

    def __init__(self, model: pm.Model, handles: dict[Variable, str]) -> None:
        super().__init__(model.named_vars)
        self.model, self.handles = ref(model), WeakKeyDictionary(handles)
        """`handles` names each variable of an earlier model, or the dimension whose length it is."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return treedict, (), None, None, iter(self.items())

    def __setitem__(self, name: str, variable: Variable) -> None:
        if (model := self.model()) is not None:
            variable = self._adopted(model, name, variable)
        super().__setitem__(name, variable)

    def _adopted(self, model: pm.Model, name: str, x: Variable) -> Variable:
        """Return the variable to be named, once it and its observed value read the model's own variables."""
        if x in model.potentials:
            # A potential is the user's own expression, which the original may hold too, so it is copied.
            if (own := self._own(model, x)) is not x:
                x.name = self.handles.get(x, name)  # PyMC has renamed it.
                model.potentials.pop()
                model.potentials.append(x := view_op(own, name=name))
                vars(model).setdefault(model.name_of(name), x)
        elif x.owner is not None:
            x.owner.inputs = [self._own(model, y) for y in x.owner.inputs]
        if (value := model.rvs_to_values.get(x)) is not None and (
            own := self._own(model, value)
        ) is not value:
            del model.values_to_rvs[value]
            model.rvs_to_values[x], model.values_to_rvs[own], x.tag.observations = own, x, own
        return x

    def _own(self, model: pm.Model, graph: Variable) -> Variable:
        """Return the graph with the model's variable in place of each handle."""

        def twin(x: Variable) -> Variable | None:
            if (name := self.handles.get(x)) is None:
                return None
            own = self.get(name, model.dim_lengths.get(name))
            return None if own is None or own is x else as_type_of(x, own)

        return substitute(graph, twin, stop=lambda x: self.get(x.name) is x)
