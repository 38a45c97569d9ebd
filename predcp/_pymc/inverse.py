"""Run the root-finding methods of a `Density` in NumPy, as an op of any PyTensor backend.

Draws, quantiles and starting points are needed once per draw at most, so they are not worth a compiled
loop, and this way PyMC and `Prior` share one implementation.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.replace import graph_replace
from pytensor.link.numba.dispatch.basic import get_numba_type, numba_funcify, numba_njit
from pytensor.tensor import TensorVariable

from predcp._backend.jax_bridge import run_on_host
from predcp._storage import Stored


class Inverse(Stored, Op):
    """Apply a method elementwise to the first input. The others are the density's random inputs."""

    __props__ = ("template", "method")

    def __init__(self, template: Any, method: Literal["ppf", "draws", "typical"]) -> None:
        self.template, self.method = template, method

    def __str__(self) -> str:
        return f"PredCP.{self.method}"

    def make_node(self, values: Any, *params: Any) -> Apply:
        values = pt.as_tensor(values).astype("float64")
        return Apply(self, [values, *map(pt.as_tensor, params)], [values.type()])

    def compute(self, values: Any, *params: Any) -> np.ndarray:
        density = self.template._bind(map(np.asarray, params))
        with np.errstate(all="ignore"):
            return getattr(density, self.method)(np.ravel(values)).reshape(np.shape(values))

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.compute(*inputs)

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[0]]

    def pullback(
        self, inputs: Sequence[TensorVariable], outputs: Sequence[TensorVariable], cotangents: Sequence[Any]
    ) -> list[TensorVariable]:
        """Differentiate cdf(x, params) = q implicitly."""
        x, *params = stand_ins = [variable.type() for variable in (outputs[0], *inputs[1:])]
        density = self.template._bind(params)
        to_q = cotangents[0] * pt.exp(-density.logpdf(x))
        known = {pt.exp(density.logcdf(x)): -to_q}
        to_params = grad(None, params, known_grads=known, disconnected_inputs="ignore") if params else []
        return graph_replace([to_q, *to_params], dict(zip(stand_ins, (outputs[0], *inputs[1:]), strict=True)))


@numba_funcify.register(Inverse)
def _to_numba(op: Inverse, node: Apply, **kwargs: Any) -> Callable[..., np.ndarray]:
    """Call back into Python, as PyTensor's own fallback does, but without its warning to the user."""
    result_type = get_numba_type(node.outputs[0].type)

    def compute(inputs: tuple[Any, ...]) -> np.ndarray:
        return op.compute(*inputs)

    @numba_njit
    def call(*inputs: Any) -> np.ndarray:
        with numba.objmode(result=result_type):
            result = compute(inputs)
        return result

    return call


run_on_host(Inverse)
