"""Write a free variable as mean + lift(sd · e), where the elements of e are independent and of size 1."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import ICARRV, ZeroSumNormalRV
from pymc.distributions.timeseries import RandomWalkRV
from pymc.distributions.transforms import ZeroSumTransform
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable
from scipy.sparse import csgraph

from predcp._backend.graphs import evaluate
from predcp._backend.ops import broadcast, dist_params, shape_of
from predcp._blocks.base import ZERO
from predcp._coordinates.linear_algebra import SMALL
from predcp._storage import Stored

_LOCATION_AND_SCALE = pm.Normal, pm.StudentT, pm.Cauchy, pm.Laplace, pm.Logistic
"""Their last two parameters are those. Any tails will do, since a guess only sets the coordinates."""


class Steps(Stored, Transform):
    """From a walk to its start and steps."""

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.concatenate([value[..., :1], pt.diff(value, axis=-1)], axis=-1)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.cumsum(value, axis=-1)


class Eigenvectors(Stored, Transform):
    """From a map's areas to the weights of these orthonormal columns."""

    def __init__(self, columns: np.ndarray) -> None:
        self.columns = columns

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.dot(value, self.columns)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.dot(value, self.columns.T)


class Form(NamedTuple):
    mean: TensorVariable
    sd: TensorVariable | None
    """None for a flat prior."""
    shape: tuple[int, ...]
    """That of e."""
    lift: Transform | None = None
    """Linear, and it keeps volumes. Its `backward` is the lift."""

    def lowered(self, x: TensorVariable) -> TensorVariable:
        """sd · e, as a vector."""
        x = x.astype("float64") - self.mean
        return (x if self.lift is None else self.lift.forward(x)).ravel()

    def basis(self) -> np.ndarray | None:
        """The matrix of the lift."""
        if self.lift is None:
            return None
        size = int(np.prod(self.shape))
        return (
            evaluate(self.lift.backward(pt.constant(np.eye(size).reshape(size, *self.shape))))
            .reshape(size, -1)
            .T
        )


def form_of(x: TensorVariable, transform: Transform | None) -> Form | None:
    """None if the variable is constrained, or of a kind that is not known."""
    op, shape = x.owner.op, shape_of(x)
    if isinstance(op, ZeroSumNormalRV) and isinstance(transform, ZeroSumTransform):
        fewer = tuple(n - (axis >= x.ndim - op.ndim_supp) for axis, n in enumerate(shape))
        return Form(ZERO, dist_params(x)[0], fewer, transform) if all(fewer) else None
    if transform is not None:
        return None
    if isinstance(op, pm.Flat):
        return Form(ZERO, None, shape)
    if isinstance(op, _LOCATION_AND_SCALE):
        *_, mean, sd = dist_params(x)
        return Form(mean, sd, shape)
    if isinstance(op, RandomWalkRV) and x.ndim == 1:
        start, step = (form_of(y, None) for y in x.owner.inputs[:2])
        if start and step and start.sd is not None and step.sd is not None:
            mean, sd = (
                pt.concatenate([broadcast(getattr(y, name), y.shape) for y in (start, step)])
                for name in ("mean", "sd")
            )
            return Form(pt.cumsum(mean), sd, shape, Steps())
    if isinstance(op, ICARRV) and x.ndim == 1 and 1 < shape[0] <= SMALL:
        return _intrinsic(*dist_params(x))
    return None


def _intrinsic(W: TensorVariable, sigma: TensorVariable, slack: TensorVariable) -> Form | None:
    """Along the Laplacian's eigenvectors. The first is the level; islands would add flat directions."""
    neighbours = evaluate(W).astype(float)
    if csgraph.connected_components(neighbours, directed=False)[0] > 1:
        return None
    values, vectors = np.linalg.eigh(csgraph.laplacian(neighbours))
    sd = pt.concatenate([slack * np.sqrt([len(values)]), sigma / np.sqrt(values[1:])])
    return Form(ZERO, sd, values.shape, Eigenvectors(vectors))
