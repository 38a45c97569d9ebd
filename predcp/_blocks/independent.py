"""Read independent effects that are normal, constant or flat."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import DiracDeltaRV
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV
from scipy import sparse

from predcp._backend.ops import dist_params, shape_of
from predcp._backend.sparse_maps import row_squares
from predcp._blocks.base import ZERO, Basis, Block, Effects, effects_of


class Independent(Block):
    """Σ is the identity."""

    def variances(self, A: sparse.csr_array) -> np.ndarray:
        return row_squares(A)

    def basis(self, scale: TensorVariable) -> Basis | None:
        return None if scale is ZERO else Basis(scale, self.shape)


class Improper(Independent):
    """The prior is flat, which counts as an infinite sd."""

    def basis(self, scale: TensorVariable) -> Basis:
        return Basis(None, self.shape)


@effects_of.register(pm.Flat.rv_type)
def _flat(op: object, x: TensorVariable) -> Effects:
    return Effects(ZERO, pt.constant(np.float64(np.inf)), Improper(shape_of(x)))


@effects_of.register(NormalRV)
def _normal(op: NormalRV, x: TensorVariable) -> Effects:
    mean, sd = dist_params(x)
    return Effects(mean, sd, Independent(shape_of(x)))


@effects_of.register(DiracDeltaRV)
def _point(op: DiracDeltaRV, x: TensorVariable) -> Effects:
    return Effects(dist_params(x)[0], ZERO, Independent(shape_of(x)))
