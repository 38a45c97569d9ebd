"""The normal update of a standard normal e, given an estimate of spread · e, with a lean gradient."""

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import DisconnectedType
from pytensor.tensor import TensorVariable

from predcp._backend import Array
from predcp._storage import Stored


def mean_and_sd(spread: Array, estimate: Array, noise: Array) -> tuple[Array, Array]:
    precision = 1 / (noise + spread**2)
    return spread * precision * estimate, pt.sqrt(noise * precision)


def updated(spread: Array, estimate: Array, noise: Array, z: TensorVariable) -> tuple[Array, Array]:
    """Return mean + sd · z, and log sd. The last has one element if the spread and the noise are numbers."""
    inputs = [*map(pt.as_tensor, (spread, estimate, noise, z))]
    if not (inputs[0].ndim or inputs[2].ndim):
        return _formula(*inputs)
    inner = [x.type() for x in inputs]
    return _Update(inner, list(_formula(*inner)), inline=True)(*inputs)


def _formula(spread: Array, estimate: Array, noise: Array, z: Array) -> tuple[Array, Array]:
    mean, sd = mean_and_sd(spread, estimate, noise)
    return mean + sd * z, pt.log(sd)


class _Update(Stored, OpFromGraph):
    def pullback(self, inputs: list[Array], outputs: list[Array], cotangents: list[Array]) -> list[Array]:
        """Works the formula out again. Left to itself, PyTensor keeps a dozen vectors from the first time."""
        to_e, to_log_sd = (
            pt.zeros_like(x) if isinstance(g.type, DisconnectedType) else g
            for x, g in zip(outputs, cotangents, strict=True)
        )
        # This changes no value, but whatever reads it must wait for the cotangent.
        spread, estimate, noise, z = (pt.switch(pt.isnan(to_e), to_e, x) for x in inputs)
        precision, (mean, sd) = 1 / (noise + spread**2), mean_and_sd(spread, estimate, noise)
        to_log_sd = to_log_sd + to_e * sd * z
        to_total = -precision * (to_e * mean + to_log_sd / 2)
        found = [
            to_e * precision * estimate + 2 * spread * to_total,
            to_e * precision * spread,
            to_total + to_log_sd / (2 * noise),
            to_e * sd,
        ]
        found = [g if x.ndim else g.sum() for x, g in zip(inputs, found, strict=True)]
        if isinstance(cotangents[0].type, DisconnectedType):  # The sd reads neither the estimate nor z.
            found[1] = found[3] = cotangents[0]
        return found
