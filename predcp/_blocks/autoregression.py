"""Read an `AR` of any order, whether or not it is stationary."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.timeseries import AutoRegressiveRV
from pytensor.tensor import TensorVariable

from predcp._backend import Array
from predcp._backend.ops import folded, freeze_with_shapes, is_zero, known, shape_of
from predcp._backend.sparse_maps import check_size
from predcp._blocks.base import ONE, ZERO, Effects, effects_of
from predcp._blocks.independent import Independent
from predcp._blocks.pairwise import Pairwise


@dataclass(frozen=True, eq=False)
class Autoregression(Pairwise):
    """`start` holds the sds of the first few values, which are independent, and `step` that of the rest."""

    rho: TensorVariable
    start: TensorVariable
    step: TensorVariable
    spreads: ClassVar = {"start": 1.0, "step": 1.0}

    def covariances(self, series: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> Array:
        *batch, length = self.shape
        lags, lag = np.unique(later - earlier, return_inverse=True)
        check_size(len(lags) * self.size)
        response, ahead = (
            _responses(self.rho, length),
            np.minimum(np.arange(length) + lags[:, None], length - 1),
        )

        def products(x: TensorVariable, sd: TensorVariable) -> TensorVariable:
            """Return Σ_j sd_j² · x[t, j] · x[t + lag, j], by series, lag and time t."""
            x = x * sd[..., None, :]
            both = x[..., None, :, :] * x[..., ahead, :] if lags.any() else pt.sqr(x)[..., None, :, :]
            return pt.broadcast_to(both.sum(axis=-1), (*batch, *ahead.shape)).reshape((-1, *ahead.shape))

        # A step has the effect of the last starting value, one time later.
        total = products(response[..., -1:], self.step[..., None]).cumsum(axis=-1)[series, lag, earlier - 1]
        total = total * (earlier > 0)
        if not is_zero(self.start):
            total = total + products(response, pt.atleast_1d(self.start))[series, lag, earlier]
        return known(total)


def _responses(rho: TensorVariable, length: int) -> TensorVariable:
    """Return the effect of each starting value (the last axis) at each time, by repeated squaring."""
    *batch, order = shape_of(rho)
    rho = rho.astype("float64")
    if order == 1:
        return folded(_powers(rho, length)[..., None])
    shift = np.broadcast_to(np.eye(order)[1:], (*batch, order - 1, order))
    power = pt.concatenate([shift, rho[..., None, ::-1]], axis=-2)
    found, count = pt.constant(np.broadcast_to(np.eye(order)[:1], (*batch, 1, order))), 1
    while count < length:
        found = pt.concatenate([found, found[..., : length - count, :] @ power], axis=-2)
        power, count = power @ power, 2 * count
    return folded(found)


def _powers(x: TensorVariable, count: int) -> TensorVariable:
    """Return 1, x, x², and so on. The first is set apart, since its gradient at 0 would be NaN."""
    return pt.concatenate([pt.ones(shape_of(x)), x ** np.arange(1.0, count)], axis=-1)


@effects_of.register(AutoRegressiveRV)
def _read(op: AutoRegressiveRV, x: TensorVariable) -> Effects | None:
    rho, sigma, first = x.owner.inputs[:3]
    rho, sigma, shape = freeze_with_shapes(rho), freeze_with_shapes(sigma), shape_of(x)
    start = effects_of(first.owner.op, first)
    if start is None or not isinstance(start.block, Independent):
        return None
    rho = pt.broadcast_to(rho, (*shape_of(rho)[:-1], op.ar_order + op.constant_term))
    constant, rho = (rho[..., :1], rho[..., 1:]) if op.constant_term else (ZERO, rho)
    mean = ZERO
    if not (is_zero(start.mean) and is_zero(constant)):
        response = _responses(rho, shape[-1])
        if not is_zero(start.mean):
            mean = (response * pt.atleast_1d(start.mean)[..., None, :]).sum(axis=-1)
        if not is_zero(constant):
            mean = mean + constant * (response[..., -1].cumsum(axis=-1) - response[..., -1])
    return Effects(mean, ONE, Autoregression(shape, rho, start.sd, sigma, remark=start.block.remark))
