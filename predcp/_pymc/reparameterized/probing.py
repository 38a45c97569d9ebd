"""Learn about a graph by trying it at two arbitrary points. A mistake here can cost only speed."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.multivariate import LKJCorrRV
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import evaluate, parents, substitute
from predcp._backend.ops import shape_of


def at_two_points(x: TensorVariable) -> np.ndarray:
    """Return the two values along a new first axis."""
    rng = np.random.default_rng(0)

    def arbitrary(y: TensorVariable) -> TensorVariable:
        value = rng.uniform(0.2, 0.8, shape_of(y)) if y.dtype.startswith("float") else np.ones(shape_of(y))
        value = np.tril(value) if isinstance(y.owner.op, LKJCorrRV) else value
        return y.type.make_constant(value.astype(y.dtype))

    return np.array([evaluate(substitute(x, {y: arbitrary(y) for y in parents([x])}.get)) for _ in range(2)])


def are_equal(x: TensorVariable, y: TensorVariable) -> bool:
    return bool((abs(at_two_points(pt.true_div(x, y)) - 1) < 1e-5).all())


def is_lower_triangular(x: TensorVariable) -> bool:
    return not np.triu(at_two_points(x), 1).any()
