"""Read an `ICAR`, whose covariance is the pseudo-inverse of the graph's Laplacian."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.multivariate import ICARRV
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable
from scipy import sparse
from scipy.sparse import csgraph

from predcp._backend import private_api
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, describe, dist_params, shape_of
from predcp._backend.sparse_maps import selection
from predcp._blocks import precision
from predcp._blocks.base import ZERO, Basis, Block, Effects, effects_of
from predcp._storage import Stored

_TIGHT = 0.01
"""A `zero_sum_stdev` up to this counts as 0. It is the sd of the effects' mean."""
_MOST_AREAS = 400
"""The eigenvectors of a larger map would make too large a dense table."""


class Eigenvectors(Stored, Transform):
    """Go from a map's areas to the weights of these orthonormal columns."""

    def __init__(self, columns: np.ndarray) -> None:
        self.columns = columns

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.dot(value, self.columns)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.dot(value, self.columns.T)


@dataclass(frozen=True, eq=False)
class Intrinsic(Block):
    """The effects sum to zero on each island, and one level is added to all of them."""

    W: np.ndarray
    """This is PyMC's own array, which may be huge."""
    level: float | None = 0.0
    """This is the level's sd over the effects', or None if that is not fixed."""
    name: str = ""
    zero_sum_stdev: TensorVariable = ZERO

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        at = np.divmod(np.flatnonzero(self.W), self.size)
        return sparse.csr_array((np.ones(len(at[0])), at), shape=(self.size, self.size))

    @cached_property
    def islands(self) -> np.ndarray:
        """Return the number of each area's island."""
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
        if self.level is None:
            raise Refusal(
                f"the mean of {self.name} is loose: give it a fixed zero_sum_stdev of {_TIGHT} or less"
            )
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

    def basis(self, scale: TensorVariable) -> Basis | None:
        """Use the Laplacian's eigenvectors. The first is the level; islands would add flat directions."""
        if not 1 < self.size <= _MOST_AREAS or self.islands.any():
            return None
        values, vectors = np.linalg.eigh(csgraph.laplacian(self.W.astype(float)))
        sd = pt.concatenate([self.zero_sum_stdev * np.sqrt([self.size]), scale / np.sqrt(values[1:])])
        return Basis(sd, self.shape, Eigenvectors(vectors))


class NormalisedICARRV(Stored, ICARRV):
    """This ICAR's density has the factor in sigma that PyMC leaves out."""


@private_api.logp_of.register(NormalisedICARRV)
def _logp(op: NormalisedICARRV, values: list[TensorVariable], *inputs: Any, **options: Any) -> TensorVariable:
    *_, W, sigma, _ = inputs
    block = Intrinsic((len(W := evaluate(W)),), W)
    rank = block.size - len(np.unique(block.islands))
    without = private_api.logp_of.dispatch(ICARRV)(op, values, *inputs, **options)
    return without - int(rank) * pt.log(pt.switch(sigma > 0, sigma, 1))


@effects_of.register(ICARRV)
def _read(op: ICARRV, x: TensorVariable) -> Effects:
    W, sigma, slack = dist_params(x)
    if x.ndim > 1:
        raise Refusal(f"{describe(x)} has a batch of maps, which PyMC's density does not cover")
    level = None
    if is_fixed(slack) and evaluate(slack) <= _TIGHT:
        level = 0.0
    elif is_fixed(slack) and is_fixed(sigma):
        level = float(evaluate(slack) / evaluate(sigma))
    block = Intrinsic(shape_of(x), evaluate(W), level, describe(x), slack)
    return Effects(ZERO, sigma, block, normalised=isinstance(op, NormalisedICARRV))
