"""Give a model's variables the coordinates of a `System`, as PyMC's transforms.

PyMC shows a transform only the inputs of its own variable, and ours read other variables too. So each of ours
knows its model, and two hooks tell it the rest: `_create_value_var` when the model is copied, and
`_show_starts` when an initial point is made.
"""

from collections.abc import Mapping
from functools import wraps
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import initial_point_rewrites_db
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.tensor import TensorVariable

from predcp._backend import private_api
from predcp._coordinates.maps import Map
from predcp._kernel import Formula
from predcp._pymc.reparameterized.binding import Binding
from predcp._pymc.reparameterized.system import System
from predcp._storage import Stored

_STARTING = pt.constant(np.int8(0))
"""This is the first input of a `Start`, by which a transform knows that the last are initial values."""


class Standardising(Stored, Transform):
    """The sampler moves on a variable's residual from its approximate conditional posterior.

    While the system does not fit the model, as after `pm.set_data` has changed a shape, this is the
    variable's `own` transform.
    """

    def __init__(self, system: System, variable: str, own: Transform | None, model: pm.Model) -> None:
        self.system, self.variable, self.own, self.model = system, variable, own, model
        self.name = "standardised" if system.is_effect(variable) else "unfunnelled"
        self.ndim_supp = len(system.maps[variable].shape)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        value = pt.as_tensor(value)
        if not self.binding().fits:
            return value.copy() if self.own is None else self.own.forward(value, *inputs)
        if _is_starting(inputs) and value.owner and value.owner.op is self.system.backward(self.variable):
            return value.owner.inputs[0]
        return self.system.forward(self.variable)(value, *self._given(inputs))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        if self.binding().fits:
            return self._backward(value, inputs, 0)
        # This is a copy, because PyMC gives what is returned the variable's name.
        return pt.as_tensor(value).copy() if self.own is None else self.own.backward(value, *inputs)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        if self.binding().fits:
            return self._backward(value, inputs, 1)
        return pt.zeros((), value.dtype) if self.own is None else self.own.log_jac_det(value, *inputs).sum()

    def binding(self) -> Binding:
        """The system keeps the last one, since PyMC asks for it many times over."""
        system, model, last = self.system, self.model, self.system.last_binding
        if last is None or last.model is not model or not last.is_current():
            moved = [name for name in system.stand_ins if has_map(model, model.named_vars.get(name))]
            system.last_binding = last = Binding(system, model, moved)
        return last

    def _backward(self, value: Any, inputs: Any, output: int) -> TensorVariable:
        """Return the variable (output 0) or the log Jacobian (output 1)."""
        if value is self.model.rvs_to_values[self.model.named_vars[self.variable]]:
            return self.binding().from_values(self.variable, output)
        if isinstance(value, Variable):
            return self.system.backward(self.variable)(value, *self._given(inputs))[output]
        # These are initial values in the sampler's coordinates. PyMC will not have them depend on other
        # variables, and `forward` is about to take them back out.
        formula = self.system.backward(self.variable)
        unused = (np.full(x.type.shape, np.nan).astype(x.dtype) for x in formula.inputs[1:])
        return formula(np.asarray(value, formula.inputs[0].dtype), *unused)[output]

    def _given(self, inputs: Any) -> list[Variable]:
        if _is_starting(inputs):
            return list(inputs[2:])
        variables = self.binding().variables
        return [variables[name] for name in self.system.given(self.variable)]


def attach(model: pm.Model, maps: Mapping[TensorVariable, Map]) -> bool:
    """Give the model's variables these maps, in place, and say whether they fit it.

    Their graphs may be in the variables of a copy of the model.
    """
    system = System(maps)
    for name in system.maps:
        x = model.named_vars[name]
        set_transform(model, x, Standardising(system, name, model.rvs_to_transforms[x], model))
    return not maps or model.rvs_to_transforms[x].binding().fits


def detach(model: pm.Model) -> None:
    """Give each variable its own coordinates back, in place."""
    for x in model.free_RVs:
        if has_map(model, x):
            set_transform(model, x, model.rvs_to_transforms[x].own)


def has_map(model: pm.Model, x: TensorVariable | None) -> bool:
    return isinstance(model.rvs_to_transforms.get(x), Standardising)


def set_transform(model: pm.Model, x: TensorVariable, transform: Transform | None) -> None:
    """The value keeps its type, which admits any length that the variable may get."""
    del model.values_to_rvs[old := model.rvs_to_values[x]]
    value = old.type(name=x.name if transform is None else f"{x.name}_{transform.name}__")
    model.create_value_var(x, transform=transform, default_transform=None, value_var=value)


class _DimsOfValuesToo(Stored):
    """This looks up dims by a variable's name, or by that of its value if it was sampled as it is.

    ADVI's `state` asks by the value's name, and without an answer it fails for vectors of different lengths.
    """

    def __init__(self, model: pm.Model) -> None:
        self.model = model

    def __call__(self, name: str, default: Any = None) -> Any:
        x = self.model.named_vars.get(str(name).removesuffix("_standardised__"))
        was_plain = has_map(self.model, x) and self.model.rvs_to_transforms[x].own is None
        return dict.get(self.model.named_vars_to_dims, x.name if was_plain else name, default)


@wraps(_pymcs_own := pm.Model.create_value_var)
def _create_value_var(model: pm.Model, rv_var: TensorVariable, *, transform: Any, **options: Any) -> Any:
    """Every copy of a model registers its variables here. Only one of our own transforms is changed."""
    vars(rv_var.tag).pop("standardising", None)
    if isinstance(transform, Standardising):
        transform = Standardising(transform.system, transform.variable, transform.own, model)
        rv_var.tag.standardising = transform
        model.named_vars_to_dims.get = _DimsOfValuesToo(model)
    return _pymcs_own(model, rv_var, transform=transform, **options)


pm.Model.create_value_var = _create_value_var


class Start(Formula):
    """This is a variable as it is, with the initial values of what its map reads as further inputs."""

    def __init__(self, transform: Standardising, variable: TensorVariable) -> None:
        self.backward = transform.system.backward(transform.variable)
        super().__init__([_STARTING.type(), x := variable.type(), *self.backward.inputs[1:]], [x])


@private_api.support_point_of.register(Start)
def _conditional_mean(op: Start, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    """Sampling starts where the coordinates are zero, which is near the posterior."""
    z = op.backward.inputs[0]
    return op.backward(np.zeros(z.type.shape, z.dtype), *inputs[2:])[0]


def _is_starting(inputs: Any) -> bool:
    return bool(inputs) and inputs[0] is _STARTING


@graph_rewriter
def _show_starts(fgraph: FunctionGraph) -> None:
    """Each output of this graph stands for the initial value of the free variable that is its input."""
    starts = {x.owner.inputs[0].name: x for x in fgraph.outputs}
    for name, start in starts.items():
        transform = getattr((x := start.owner.inputs[0]).tag, "standardising", None)
        if transform and transform.system.is_effect(name) and (binding := transform.binding()).fits:
            given = (starts.get(other, binding.variables[other]) for other in transform.system.given(name))
            new = Start(transform, x)(_STARTING, x, *given)
            fgraph.change_node_input(start.owner, 0, new, import_missing=True)


initial_point_rewrites_db.register("predcp_show_starts", _show_starts, "basic", overwrite_existing=True)
