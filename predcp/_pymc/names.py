"""Give the variables of a block their names in a model."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import pymc as pm
from pymc.printing import str_for_dist
from pytensor.tensor import TensorVariable


def check_free(model: pm.Model, name: str, suffixes: Iterable[str]) -> None:
    for suffix in suffixes:
        if model.name_for(name + suffix) in model.named_vars:
            raise ValueError(
                f"name: the model already has a variable {name + suffix!r}. Choose another name."
            )


def register(model: pm.Model, variable: TensorVariable, name: str, **options: Any) -> None:
    """Name a variable that has been built already, and let it print as PyMC's own do."""
    model.register_rv(variable, name, **options)
    variable.str_repr = partial(str_for_dist, variable)
    variable._repr_latex_ = partial(str_for_dist, variable, formatting="latex")
