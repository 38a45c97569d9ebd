"""Choose, check and list the names of a model's variables."""

from collections.abc import Collection, Iterable
from functools import partial
from itertools import count, product, zip_longest
from typing import Any

import pymc as pm
from pymc.printing import str_for_dist
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from predcp._backend.ops import shape_of


def check_free(model: pm.Model, name: str, suffixes: Iterable[str]) -> None:
    for suffix in suffixes:
        if model.name_for(name + suffix) in model.named_vars:
            raise ValueError(
                f"name: the model already has a variable {name + suffix!r}. Choose another name."
            )


def unused_name(model: pm.Model, stem: str, suffixes: Collection[str] = ("",)) -> str:
    """Return the stem, with a number if it, or it with one of the suffixes, is taken."""
    names = (f"{stem}{i if i > 1 else ''}" for i in count(1))
    taken = {*model.named_vars, *model.coords}
    return next(x for x in names if taken.isdisjoint(model.name_for(x + y) for y in suffixes))


def register(model: pm.Model, variable: TensorVariable, name: str, **options: Any) -> None:
    """Name a variable that has been built already, and let it print as PyMC's own do."""
    model.register_rv(variable, name, **options)
    variable.str_repr = partial(str_for_dist, variable)
    variable._repr_latex_ = partial(str_for_dist, variable, formatting="latex")


def listed(var_names: str | Iterable[str]) -> list[str]:
    names = [var_names] if isinstance(var_names, str | Variable) else list(var_names)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"var_names must be the name of a scale, or a list of names, not {var_names!r}.")
    return names


def free_variables(model: pm.Model, var_names: str | Iterable[str]) -> list[TensorVariable]:
    """Return the free variables that the user named, in the model's order."""
    for name in (names := listed(var_names)):
        if name not in model or model[name] not in model.free_RVs:
            raise ValueError(
                f"var_names: {name!r} is not a free random variable of the model, so it has no prior to "
                f"replace. Choose from {', '.join(repr(x.name) for x in model.free_RVs)}."
            )
    chosen = {model[name] for name in names}
    return [x for x in model.free_RVs if x in chosen]


def element_names(model: pm.Model, name: str) -> list[str]:
    """Return a label for each element of a variable, from its coords where it has them."""
    shape, dims = shape_of(model[name]), model.named_vars_to_dims.get(name, ())
    axes = [model.coords.get(dim) or range(length) for length, dim in zip_longest(shape, dims)]
    labels = [f"{name}[{', '.join(map(str, at))}]" for at in product(*axes)]
    if len(set(labels)) < len(labels):
        labels = [f"{name}[{', '.join(map(str, at))}]" for at in product(*map(range, shape))]
    return labels if len(labels) > 1 else [name]
