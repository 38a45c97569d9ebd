"""Random walks. PyMC's are read as the cumulative sums that they are, and any such sum becomes a `Walk`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pymc.distributions.timeseries import RandomWalkRV
from scipy import sparse

from predcp._blocks.base import Block, definition_of, inner_graph
from predcp._blocks.pairwise import Pairwise

definition_of.register(RandomWalkRV, lambda op, x: inner_graph(x))


@dataclass(frozen=True, eq=False)
class Walk(Block):
    """Independent random walks, one to each row of `spread`, which holds their variance at each time."""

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
    """Second-order walks: the cumulative sums of walks that have this `spread`."""

    spread: np.ndarray

    def covariances(self, series: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        with_slope = np.cumsum(self.spread, axis=1)
        variance = np.cumsum(2 * with_slope - self.spread, axis=1)
        return variance[series, earlier] + (later - earlier) * with_slope[series, earlier]
