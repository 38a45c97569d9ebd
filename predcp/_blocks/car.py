"""Read a `CAR`, whose precision is tau · (D − alpha · W), with D the sums of the rows of W."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.multivariate import CARRV
from pytensor.sparse.basic import DenseFromSparse
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from scipy import linalg, sparse

from predcp._backend import Array
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, core_op, describe, dist_params, shape_of
from predcp._backend.sparse_maps import applied, check_size
from predcp._blocks import precision
from predcp._blocks.base import Block, Effects, effects_of


@dataclass(frozen=True, eq=False)
class ConditionalAutoregression(Block):
    """Independent maps lie along the last axis, and each has Σ = (D − alpha · W)⁻¹."""

    W: sparse.csr_array
    alpha: TensorVariable

    def variances(self, A: sparse.csr_array) -> Array:
        areas, D = self.shape[-1], sparse.diags_array(self.W.sum(axis=1))
        maps = [A[:, start : start + areas] for start in range(0, self.size, areas)]
        if is_fixed(self.alpha):
            factored = precision.Factored(D - float(evaluate(self.alpha)) * self.W)
            marginal = factored.inverse_diagonal()
            return sum(precision.variances(part, marginal, factored.solve) for part in maps)
        # PyMC's own density finds these eigenvalues too, from a dense matrix.
        values, vectors = linalg.eigh(self.W.toarray(), D.toarray())
        spectrum = 1 / (1 - self.alpha * np.minimum(values, 1))
        if np.diff(A.indptr).max() <= 1:
            return applied(
                sparse.csr_array(sum(part.power(2) for part in maps)), pt.dot(vectors**2, spectrum)
            )
        check_size(A.shape[0] * areas)
        return pt.dot(sum((part @ vectors) ** 2 for part in maps), spectrum)


@effects_of.register(CARRV)
def _read(op: CARRV, x: TensorVariable) -> Effects:
    mean, W, alpha, tau, _ = dist_params(x)
    while W.ndim > 2 and isinstance(core_op(W), DimShuffle):
        W = W.owner.inputs[0]
    if not is_fixed(W):
        raise Refusal(f"the neighbours of {describe(x)} are random")
    W = evaluate(W.owner.inputs[0] if isinstance(core_op(W), DenseFromSparse) else W)
    W = sparse.csr_array(W.reshape(W.shape[-2:])).astype(float)
    if W.min() < 0 or not W.sum(axis=1).all() or ((W != W.T).nnz and abs(W - W.T).max() > 1e-5 * W.max()):
        raise Refusal(
            f"{describe(x)} needs a symmetric W with no negative entry, and a neighbour for each area"
        )
    if is_fixed(alpha := alpha.reshape(())) and abs(evaluate(alpha)) >= 1:
        raise Refusal(f"the alpha of {describe(x)} is not between −1 and 1 (for 1, use ICAR)")
    return Effects(
        mean, tau.reshape(()) ** np.float64(-0.5), ConditionalAutoregression(shape_of(x), W, alpha)
    )
