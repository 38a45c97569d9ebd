"""Refuse a value for a budget's vector of sds, where that has not been split among its scales."""

import copy
import sys
from typing import Any

import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorType

from predcp._storage import Stored


class RefuseValues(Stored):
    """This makes `pm.do` and `pm.observe` refuse a budget's vector of sds, which would not set its scales.

    They meet it if a scale is fixed or is in a covariance, or if they were imported before this package.

    Both pass the user's value to the `filter_variable` of the variable's type, so it stands in for that.
    PyTensor calls the same method as it rewrites a graph, and only the caller tells the two apart.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def on(self, plain: TensorType) -> TensorType:
        """Return an equal type that refuses the user's values."""
        self.plain, guarded = plain, copy.copy(plain)
        guarded.filter_variable = self
        return guarded

    def __call__(self, value: Any, allow_convert: bool = True) -> Variable:
        if sys._getframe(1).f_globals["__name__"] == pm.do.__module__:
            raise ValueError(
                f"{self.name!r} is computed from the budget's scales, so setting it would not set them. Give "
                "pm.do or pm.observe the scales themselves, by their own names."
            )
        return self.plain.filter_variable(value, allow_convert)
