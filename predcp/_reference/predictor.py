"""A user's PyTensor, JAX or NumPy function, as a function of a list of arrays."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from predcp._backend import xp
from predcp._backend.graphs import freeze, interpreted, parents

type Predictor = Callable[[Sequence[np.ndarray]], Any]


def as_predictor(predict: Callable[[Sequence[Any]], Any], phi: Sequence[Any]) -> Predictor:
    """What `predict` returns at `phi` tells which library it is written in."""
    result = predict(phi)
    if xp.is_jax(result):
        jax = sys.modules["jax"]
        # A GPU's default matrix product keeps three digits, too few to see small moves of the weights.
        return jax.jit(jax.default_matmul_precision("highest")(predict))
    if not xp.is_symbolic(result):
        return predict
    weights = [pt.tensor(shape=pt.as_tensor(part).type.shape, dtype="float64") for part in phi]
    graph = freeze(predict(weights))
    if random := parents([graph]):
        raise ValueError(
            f"predict reads the random variable {random[0].name or random[0]}, but its curve is estimated "
            "once. Fix that variable at a typical value, or use predcp.GLM, which can be conditional."
        )
    function = interpreted(weights, [graph])
    return lambda parts: function(*parts)[0]
