"""Independent normal effects."""

import numpy as np
from pymc.distributions.distribution import DiracDeltaRV
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV
from scipy import sparse

from predcp._backend.ops import dist_params, shape_of
from predcp._backend.sparse_maps import row_squares
from predcp._blocks.base import ZERO, Block, Effects, effects_of


class Independent(Block):
    def variances(self, A: sparse.csr_array) -> np.ndarray:
        return row_squares(A)


@effects_of.register(NormalRV)
def _normal(op: NormalRV, x: TensorVariable) -> Effects:
    mean, sd = dist_params(x)
    return Effects(mean, sd, Independent(shape_of(x)))


@effects_of.register(DiracDeltaRV)
def _point(op: DiracDeltaRV, x: TensorVariable) -> Effects:
    return Effects(dist_params(x)[0], ZERO, Independent(shape_of(x)))
