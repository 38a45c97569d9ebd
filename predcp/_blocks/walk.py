"""Read random walks. Priors take PyMC's as the cumulative sums that they are, and such a sum is a `Walk`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.distributions.timeseries import RandomWalkRV
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array
from predcp._backend.ops import broadcast, known, shape_of
from predcp._blocks.base import ONE, Basis, Block, Effects, definition_of, effects_of, inner_graph
from predcp._blocks.independent import Independent
from predcp._blocks.pairwise import Pairwise
from predcp._storage import Stored

definition_of.register(RandomWalkRV, lambda op, x: inner_graph(x))


@dataclass(frozen=True, eq=False)
class Walk(Block):
    """Each row of `spread` holds the variance, at each time, of one of some independent walks."""

    spread: np.ndarray

    def variances(self, A: sparse.csr_array) -> np.ndarray:
        # The steps between two times that a row reads count with the sum of its weights from then on.
        A = A.sorted_indices()
        row = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))
        first = (np.diff(row, prepend=-1) != 0) | (
            np.diff(A.indices // self.spread.shape[1], prepend=-1) != 0
        )
        spread = self.spread.ravel()[A.indices]
        steps = np.where(first, spread, np.diff(spread, prepend=0))
        onward = pd.Series(A.data[::-1]).groupby(np.cumsum(first)[::-1]).cumsum().to_numpy()[::-1]
        return np.bincount(row, onward**2 * steps, minlength=A.shape[0])


@dataclass(frozen=True, eq=False)
class SummedWalk(Pairwise):
    """Second-order walks are the cumulative sums of walks that have this `spread`."""

    spread: np.ndarray

    def covariances(self, series: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        with_slope = np.cumsum(self.spread, axis=1)
        variance = np.cumsum(2 * with_slope - self.spread, axis=1)
        return variance[series, earlier] + (later - earlier) * with_slope[series, earlier]


class Steps(Stored, Transform):
    """Go from a walk to its start and steps."""

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.concatenate([value[..., :1], pt.diff(value, axis=-1)], axis=-1)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.cumsum(value, axis=-1)


@dataclass(frozen=True, eq=False)
class WalkOfSteps(Pairwise):
    """`sds` holds the sds of one walk's start and steps, which may be random."""

    sds: TensorVariable
    spreads: ClassVar = {"sds": 1.0}

    def covariances(self, series: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> Array:
        return known(pt.cumsum(self.sds**2)[earlier])

    def basis(self, scale: TensorVariable) -> Basis:
        return Basis(scale, self.shape, Steps())


@effects_of.register(RandomWalkRV)
def _read(op: RandomWalkRV, x: TensorVariable) -> Effects | None:
    means, sds, scales = (list[TensorVariable]() for _ in range(3))
    for y in x.owner.inputs[:2]:  # These are the start and the steps.
        part = effects_of(y.owner.op, y) if x.ndim == 1 else None
        basis = part.basis() if part and isinstance(part.block, Independent) else None
        if part is None or basis is None or basis.sd is None:
            return None
        for found, value in (means, part.mean), (sds, part.sd), (scales, basis.sd):
            found.append(broadcast(value, shape_of(y)))
    block = WalkOfSteps(shape_of(x), pt.concatenate(sds))
    return Effects(pt.cumsum(pt.concatenate(means)), ONE, block, scale=pt.concatenate(scales))
