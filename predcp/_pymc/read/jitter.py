"""Account for what is left of a covariance matrix when its scale is zero.

Effects with covariance sd²·K + R are the sum of two independent parts, and the scale acts on only the first.
The second is no variable of the model, so the reference cannot be conditional on it, and goes without it.
"""

from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import evaluate, is_fixed, parents
from predcp._backend.ops import Refusal, is_elemwise, is_zero, rearranged_inputs, summed_inputs

LARGEST = 0.01
"""*Statistical Rethinking* uses this jitter, and PyMC's default is 10⁻⁶."""


def left_out(rest: TensorVariable | None, unit: TensorVariable, scale: TensorVariable) -> str:
    """Say what the reference lacks, or refuse if that is not negligible."""
    if rest is None or is_zero(rest):
        return ""
    jitter = sum(np.max(np.abs(evaluate(x))) for x in _summands(rest) if is_fixed(x))
    if not jitter <= LARGEST * (1 + 1e-6):
        raise Refusal(
            f"its covariance matrix has a fixed part of {jitter:.3g}, and only a jitter of up to {LARGEST} "
            "is negligible (write that part as effects of their own)"
        )
    if shared := set(others := parents([rest])) & set(parents([unit])):
        raise Refusal(
            f"it scales only a part of a covariance matrix, and both parts depend on {shared.pop()}"
        )
    parts = [f"a jitter of {jitter:.3g}"] * bool(jitter)
    parts += [f"the part that depends on {', '.join(map(str, others))}"] * bool(others)
    return f"v and the offset leave out {' and '.join(parts)} in the covariance that {scale.name!r} scales"


def _summands(x: TensorVariable) -> Iterator[TensorVariable]:
    """Yield what x adds up, looking through whatever only rearranges one input."""
    if is_fixed(x) or not (is_elemwise(x, ps.Add) or rearranged_inputs(x.owner) == range(1)):
        yield x
    else:
        for i in summed_inputs(x.owner):
            yield from _summands(x.owner.inputs[i])
