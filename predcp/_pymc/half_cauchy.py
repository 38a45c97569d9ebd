"""PyMC's half-Cauchy, with a cheaper log density."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.continuous import HalfCauchyRV
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable

from predcp._backend import private_api
from predcp._storage import Stored


class _StandardHalfCauchyRV(Stored, HalfCauchyRV):
    """Its scale is always 1."""


def standard_half_cauchy(size: Any) -> TensorVariable:
    return _StandardHalfCauchyRV.rv_op(floatX(1.0), size=(size,))


@private_api.logp_of.register(_StandardHalfCauchyRV)
def _logp(op: HalfCauchyRV, values: list[TensorVariable], *inputs: Any, **kwargs: Any) -> TensorVariable:
    """`log1p` takes three times as long as `log`, and a wide horseshoe needs thousands for each gradient."""
    constant = floatX(np.pi / 2)
    # This changes no value. Without it the gradient's λ·λ is rewritten as a second exponential.
    local = pt.minimum(values[0], np.finfo(pytensor.config.floatX).max)
    return pt.where(values[0] < 0, -np.inf, -pt.log(constant + constant * local**2))
