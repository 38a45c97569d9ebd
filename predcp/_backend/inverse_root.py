"""1/√x, with a gradient that reuses its value."""

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph

from predcp._backend import Array, xp
from predcp._storage import Stored


def inverse_root(x: Array) -> Array:
    """Left to itself, PyTensor differentiates this with a general power, or with several divisions."""
    if not xp.is_symbolic(x):
        return 1 / xp.sqrt(x)
    return _InverseRoot([inner := x.type()], [pt.reciprocal(pt.sqrt(inner))], inline=True)(x)


class _InverseRoot(Stored, OpFromGraph):
    def pullback(self, inputs: list[Array], outputs: list[Array], cotangents: list[Array]) -> list[Array]:
        return [cotangents[0] * outputs[0] * pt.sqr(outputs[0]) / -2]
