"""`ICAR`, whose covariance is the pseudo-inverse of the graph's Laplacian."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.multivariate import ICARRV
from pytensor.tensor import TensorVariable
from scipy import sparse
from scipy.sparse import csgraph

from predcp._backend import private_api
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, describe, dist_params, shape_of
from predcp._backend.sparse_maps import selection
from predcp._blocks import precision
from predcp._blocks.base import ZERO, Block, Effects, effects_of
from predcp._storage import Stored

_TIGHT = 0.01
"""A `zero_sum_stdev` up to this counts as 0. It is the sd of the effects' mean."""


@dataclass(frozen=True, eq=False)
class Intrinsic(Block):
    """Effects that sum to zero on each island, plus one level for all of them."""

    W: np.ndarray
    """PyMC's own array, which may be huge."""
    level: float
    """Its sd."""
    name: str

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        at = np.divmod(np.flatnonzero(self.W), self.size)
        return sparse.csr_array((np.ones(len(at[0])), at), shape=(self.size, self.size))

    @cached_property
    def islands(self) -> np.ndarray:
        """The number of each area's."""
        return csgraph.connected_components(self.neighbours, directed=False)[1]

    def remarks(self) -> str:
        if len(sizes := np.bincount(self.islands)) == 1:
            return ""
        alone = f", so an area without neighbours has v = 0 ({sum(sizes == 1)} here)" * (1 in sizes)
        return (
            f"{self.name} has {len(sizes)} islands, and PyMC gives the differences between their means a "
            f"flat prior. v is that of effects that sum to zero on each island{alone}"
        )

    def variances(self, A: sparse.csr_array) -> np.ndarray:
        # Tie one area of each island to zero by a spring. Centring the islands then undoes that.
        _, tied, sizes = np.unique(self.islands, return_index=True, return_counts=True)
        springs = sparse.diags_array(1.0 * np.isin(np.arange(self.size), tied))
        factored = precision.Factored(csgraph.laplacian(self.neighbours) + springs)
        member, size = selection(self.islands, len(sizes)), sizes[self.islands]

        def means(x: np.ndarray) -> np.ndarray:
            return member @ (member.T @ x) / size[:, None]

        def times(x: np.ndarray) -> np.ndarray:
            return (y := factored.solve(x - means(x))) - means(y)

        with_mean = factored.solve(1 / size[:, None])
        marginal = (factored.inverse_diagonal() + np.ravel(means(with_mean) - 2 * with_mean)) * (size > 1)
        return precision.variances(A, marginal, times) + (self.level * A.sum(axis=1)) ** 2


class NormalisedICARRV(Stored, ICARRV):
    """With the factor in sigma that PyMC leaves out of the density."""


@private_api.logp_of.register(NormalisedICARRV)
def _logp(op: NormalisedICARRV, values: list[TensorVariable], *inputs: Any, **options: Any) -> TensorVariable:
    *_, W, sigma, _ = inputs
    block = Intrinsic((len(W := evaluate(W)),), W, 0.0, "")
    rank = block.size - len(np.unique(block.islands))
    without = private_api.logp_of.dispatch(ICARRV)(op, values, *inputs, **options)
    return without - int(rank) * pt.log(pt.switch(sigma > 0, sigma, 1))


@effects_of.register(ICARRV)
def _read(op: ICARRV, x: TensorVariable) -> Effects:
    W, sigma, slack = dist_params(x)
    if x.ndim > 1:
        raise Refusal(f"{describe(x)} has a batch of maps, which PyMC's density does not cover")
    if is_fixed(slack) and evaluate(slack) <= _TIGHT:
        level = 0.0
    elif is_fixed(slack) and is_fixed(sigma):
        level = float(evaluate(slack) / evaluate(sigma))
    else:
        raise Refusal(
            f"the mean of {describe(x)} is loose: give it a fixed zero_sum_stdev of {_TIGHT} or less"
        )
    block = Intrinsic(shape_of(x), evaluate(W), level, describe(x))
    return Effects(ZERO, sigma, block, normalised=isinstance(op, NormalisedICARRV))
