"""The coordinates in which the horseshoe is sampled. They change the sampler's path, never the prior."""

from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.logprob.transforms import Transform
from pymc.pytensorf import floatX, normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from predcp._backend import private_api
from predcp._backend.ops import shape_of
from predcp._blocks.base import ONE, ZERO, Effects, effects_of
from predcp._blocks.independent import Independent
from predcp._priors.density import Density
from predcp._storage import Stored


class LogTotalSd(Stored, Transform):
    """Sample the log sd of the whole linear predictor, which the data pin down whatever λ does."""

    name = "total"
    ndim_supp = 0

    def __init__(self, template: Density) -> None:
        self.template = template

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return floatX(pt.log(value) + self._shift(inputs))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return floatX(pt.exp(value - self._shift(inputs)))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return floatX(value - self._shift(inputs))

    def _shift(self, inputs: Any) -> TensorVariable:
        _rng, _size, *params = inputs
        return self.template._bind(params).curve.log_unit() / 2


class StandardNormalRV(Stored, SymbolicRandomVariable):
    """N(0, 1), whatever its parameter is. A transform can read nothing but the inputs of its variable."""

    name = "StandardNormal"
    extended_signature = "[rng],[size],()->[rng],()"
    _print_name = ("StandardNormal", "\\operatorname{StandardNormal}")

    @classmethod
    def rv_op(cls, precision: TensorVariable, *, size: Any = None, rng: Any = None) -> TensorVariable:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        inner_rng = rng.type()
        outputs = pt.random.normal(
            size=size, rng=inner_rng, dtype=pytensor.config.floatX, return_next_rng=True
        )
        return cls(inputs=[inner_rng, size, precision.type()], outputs=list(outputs))(rng, size, precision)


class StandardNormal(Continuous):
    """Standard normals z, sampled as z·√precision, where `precision` is a guess at their posterior's.

    Where the data say nothing it is 1, which is the non-centred form. Where they pin a coefficient down it
    grows with that coefficient's prior variance, which is the centred form. It needs a `shape`.
    """

    rv_type = StandardNormalRV
    rv_op = StandardNormalRV.rv_op

    @classmethod
    def dist(cls, precision: TensorVariable, **kwargs: Any) -> TensorVariable:
        return super().dist([floatX(precision)], **kwargs)


class Stretch(Stored, Transform):
    name = "stretched"
    ndim_supp = 0

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value * pt.sqrt(inputs[-1])

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value / pt.sqrt(inputs[-1])

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return -pt.log(inputs[-1]) / 2


@private_api.transform_of.register(StandardNormalRV)
def _transform(op: StandardNormalRV, rv: TensorVariable) -> Transform:
    return Stretch()


@effects_of.register
def _effects(op: StandardNormalRV, x: TensorVariable) -> Effects:
    return Effects(ZERO, ONE, Independent(shape_of(x)), Stretch)


@private_api.logp_of.register(StandardNormalRV)
def _logp(op: StandardNormalRV, values: list[TensorVariable], *inputs: Any, **kwargs: Any) -> TensorVariable:
    return pm.logp(pm.Normal.dist(), values[0])


@private_api.logcdf_of.register(StandardNormalRV)
def _log_cdf(op: StandardNormalRV, value: TensorVariable, *inputs: Any, **kwargs: Any) -> TensorVariable:
    return pm.logcdf(pm.Normal.dist(), value)


@private_api.icdf_of.register(StandardNormalRV)
def _quantile(op: StandardNormalRV, value: TensorVariable, *inputs: Any, **kwargs: Any) -> TensorVariable:
    return pm.icdf(pm.Normal.dist(), value)


@private_api.support_point_of.register(StandardNormalRV)
def _start(op: StandardNormalRV, rv: TensorVariable, rng: Any, size: Any, precision: Any) -> TensorVariable:
    return pt.zeros(size, dtype=rv.dtype)
