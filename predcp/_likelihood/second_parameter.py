"""Define what the families share whose η is the log of a second parameter, such as σ."""

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.traversal import walk
from pytensor.tensor import TensorVariable

from predcp._backend import Array
from predcp._backend.graphs import is_random_variable
from predcp._backend.ops import is_elemwise
from predcp._likelihood.family import Family
from predcp._likelihood.links import LOG, log_of


class SecondParameter(Family, named=False):
    """Such an η does not move the mean, so nothing is matched to y."""

    link = LOG

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        raise NotImplementedError


def under_exp(x: TensorVariable) -> set[TensorVariable]:
    """Return the random variables that reach a positive x through an exp, as they do under a log link."""

    def inputs(y: TensorVariable) -> list[TensorVariable]:
        return [] if y.owner is None or is_random_variable(y) or is_elemwise(y, ps.Log) else y.owner.inputs

    return set(filter(is_random_variable, walk([log_of(x)], inputs)))
