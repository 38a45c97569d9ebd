"""Read a `ZeroSumNormal`."""

import itertools
from dataclasses import dataclass

import numpy as np
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.transforms import ZeroSumTransform
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend.ops import dist_params, shape_of
from predcp._backend.sparse_maps import row_squares, summation
from predcp._blocks.base import ZERO, Basis, Block, Effects, effects_of


@dataclass(frozen=True, eq=False)
class ZeroSum(Block):
    """These are standard normals less their mean along each of the last few axes."""

    axes: int

    def variances(self, A: sparse.csr_array) -> np.ndarray:
        # Σ is a product of (I − mean) over the axes. Expand the product.
        last, total = range(len(self.shape) - self.axes, len(self.shape)), (plain := row_squares(A))
        for count in range(1, self.axes + 1):
            for axes in itertools.combinations(last, count):
                add_up = summation(self.shape, axes)
                total = total + (-1) ** count * row_squares(A @ add_up.T) * add_up.shape[0] / self.size
        return np.where(total > 1e-13 * plain, total, 0.0)

    def basis(self, scale: TensorVariable) -> Basis | None:
        fewer = (*self.shape[: -self.axes], *(n - 1 for n in self.shape[-self.axes :]))
        return Basis(scale, fewer, ZeroSumTransform(range(-self.axes, 0))) if all(fewer) else None


@effects_of.register(ZeroSumNormalRV)
def _read(op: ZeroSumNormalRV, x: TensorVariable) -> Effects:
    return Effects(ZERO, dist_params(x)[0], ZeroSum(shape_of(x), op.ndim_supp), ZeroSumTransform)
