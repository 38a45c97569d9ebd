"""Make PyMC's functions understand what a user may give them for one of our models.

That is a Python variable of the original model, or a value for a budget's vector of sds. PyMC has no place to
register either, so its functions are wrapped. For any other model they do exactly what they did.
"""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import pymc as pm
from pymc.model.transform import conditioning
from pytensor.graph.basic import Variable

from predcp._pymc.budget_vector import starts_from_vectors, with_vectors_split
from predcp._pymc.handles import adopted, own
from predcp._pymc.variational import with_sds_of_effects


def _wraps(name: str, *owners: Any) -> Callable[[Callable], None]:
    """Return a decorator that puts a function in place of PyMC's, which becomes its first argument."""

    def install(ours: Callable) -> None:
        @wraps(theirs := getattr(owners[0], name))
        def wrapper(*arguments: Any, **options: Any) -> Any:
            return ours(theirs, *arguments, **options)

        for owner in owners:
            setattr(owner, name, wrapper)

    return install


def _owned(model: pm.Model, values: Mapping[Any, Any]) -> dict[Any, Any]:
    return {own(model, key): own(model, x) for key, x in values.items()}


@_wraps("add_named_variable", pm.Model)
def _add_named_variable(theirs: Callable, model: pm.Model, var: Variable, dims: Any = None) -> None:
    theirs(model, adopted(model, var), dims)


@_wraps("set_initval", pm.Model)
def _set_initval(theirs: Callable, model: pm.Model, rv_var: Variable, initval: Any) -> None:
    theirs(model, rv_var if rv_var in model.rvs_to_values else own(model, rv_var), initval)


@_wraps("convert_str_to_rv_dict", pm.initial_point)
def _initial_values(theirs: Callable, model: pm.Model, start: Any) -> dict[Variable, Any]:
    """Every sampler's `initvals` pass through here. A scale's own value comes before the vector's."""
    given = theirs(model, _owned(model, start))
    return starts_from_vectors(model, given) | given


@_wraps("do", conditioning, pm)
def _do(theirs: Callable, model: pm.Model, vars_to_interventions: Any, **options: Any) -> pm.Model:
    return theirs(model, with_vectors_split(model, _owned(model, vars_to_interventions)), **options)


@_wraps("observe", conditioning, pm)
def _observe(theirs: Callable, model: pm.Model, vars_to_observations: Any) -> pm.Model:
    return theirs(model, with_vectors_split(model, _owned(model, vars_to_observations)))


_STATE = pm.variational.opvi.Group.state
pm.variational.opvi.Group.state = _STATE.getter(lambda group: with_sds_of_effects(_STATE.fget(group), group))
