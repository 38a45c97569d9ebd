"""Draw stand-ins for effects that PyMC cannot draw rightly, or whose draws have no variance."""

from collections.abc import Collection
from contextlib import suppress
from functools import cache, lru_cache
from typing import cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import FromFunctionOp
from pytensor.tensor import TensorVariable
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from predcp._backend import Array
from predcp._backend.graphs import is_random_variable, substitute
from predcp._backend.ops import Refusal
from predcp._blocks.base import effects_of
from predcp._blocks.car import ConditionalAutoregression
from predcp._blocks.dense import Dense
from predcp._blocks.heavy_tailed import HeavyTailed
from predcp._blocks.icar import Intrinsic


def drawable(graph: TensorVariable, kept: Collection[TensorVariable]) -> TensorVariable:
    """Return the graph with each `ICAR` summing to zero by island, and normals for effects of no variance."""

    @cache
    def stand_in(x: TensorVariable) -> TensorVariable | None:
        if x in kept or not is_random_variable(x) or (new := _stand_in(x)) is None:
            return None
        return redone(new.astype(x.dtype))

    def redone(x: TensorVariable) -> TensorVariable:
        return substitute(x, stand_in, stop=kept.__contains__)

    return redone(graph)


def rightly_drawn(x: TensorVariable) -> TensorVariable:
    """Return x, or another way to draw it. PyMC 6.5 draws a `CAR` with the square of its covariance."""
    if not isinstance(x.owner.op, pm.CAR) or (effects := effects_of(x.owner.op, x)) is None:
        return x
    block = cast(ConditionalAutoregression, effects.block)
    return (effects.mean + effects.sd * _on_map(block.W, block.alpha, block.shape)).astype(x.dtype)


def _stand_in(x: TensorVariable) -> TensorVariable | None:
    with suppress(Refusal):
        if (effects := effects_of(x.owner.op, x)) is None:
            return None
        mean, sd, block = effects[:3]
        if isinstance(block, Intrinsic):
            return sd * (
                _on_map(block.neighbours, 1.0, block.shape, block.islands) + block.level * _normal(())
            )
        if isinstance(block, ConditionalAutoregression):
            return rightly_drawn(x)
        if isinstance(block, HeavyTailed) and block.remark:
            return mean + sd * _normal(block.shape)
        if isinstance(block, Dense) and block.remark:
            return mean + sd * pm.MvNormal.dist(np.zeros(block.shape), block.covariance)
    return None


def _normal(shape: tuple[int, ...]) -> TensorVariable:
    return pm.Normal.dist(shape=shape).astype("float64")


def _on_map(
    W: sparse.csr_array, alpha: Array, shape: tuple[int, ...], islands: np.ndarray | None = None
) -> TensorVariable:
    """Draw effects of precision Q = D − αW, as Q⁻¹ times noise of covariance Q from borders and areas.

    At α = 1, one area of each island is tied to zero, and centring the islands undoes that.
    """
    borders, degrees, count = sparse.triu(W).tocoo(), W.sum(axis=1), W.shape[0]
    areas = sparse.eye_array(count, format="csr")
    first, second = (areas[i].T * borders.data**0.5 for i in borders.coords)
    tied = np.zeros(count) if islands is None else np.isin(range(count), np.unique(islands, True)[1])

    @lru_cache(1)
    def factored(alpha: float) -> SuperLU:
        return splu(sparse.csc_array(sparse.diags_array(degrees + tied) - alpha * W))

    def draw(alpha: np.ndarray, by_border: np.ndarray, by_area: np.ndarray) -> np.ndarray:
        noise = abs(alpha) ** 0.5 * (first - np.sign(alpha) * second) @ by_border
        effects = factored(float(alpha)).solve(noise + ((1 - abs(alpha)) * degrees[:, None]) ** 0.5 * by_area)
        if islands is not None:
            effects -= (np.bincount(islands, effects[:, 0]) / np.bincount(islands))[islands, None]
        return effects.T

    op, maps = (
        FromFunctionOp(draw, [pt.dscalar, pt.dmatrix, pt.dmatrix], [pt.dmatrix], None),
        np.prod(shape) // count,
    )
    return op(pt.cast(alpha, "float64"), *(_normal((n, maps)) for n in (borders.nnz, count))).reshape(shape)
