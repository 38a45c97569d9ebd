"""1/√x, with a gradient that reuses its value."""

from functools import cache

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array


def inverse_root(x: Array) -> Array:
    """Left to itself, PyTensor differentiates this with a general power, or with several divisions."""
    return _op(x.type)(x) if xp.is_symbolic(x) else 1 / xp.sqrt(x)


@cache
def _op(kind: pt.TensorType) -> OpFromGraph:
    def pullback(inputs: list[Array], outputs: list[Array], cotangents: list[Array]) -> list[Array]:
        return [cotangents[0] * outputs[0] * pt.sqr(outputs[0]) / -2]

    x = kind()
    return OpFromGraph([x], [pt.reciprocal(pt.sqrt(x))], inline=True, pullback=pullback, name="inverse_root")
