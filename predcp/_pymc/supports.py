"""Tell from a variable's transforms which values it can take."""

import warnings
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pytensor.tensor import TensorVariable

from predcp._backend import private_api
from predcp._backend.graphs import evaluate, freeze, interpreted, is_fixed
from predcp._backend.ops import at_centre, shape_of

_COMPOSED = CustomDistRV, CustomSymbolicDistRV, pm.Mixture.rv_type, pm.Censored.rv_type
"""These may be bounded without a transform that says so."""
_PROBED: WeakKeyDictionary[TensorVariable, bool] = WeakKeyDictionary()


def has_transform(x: TensorVariable, given: Any, kinds: Any) -> bool:
    """Return whether the transform that the model gives x, or its distribution's own, is of these kinds."""
    return any(isinstance(part, kinds) for part in _transforms(x, given))


def is_positive(x: TensorVariable, given: Any = None) -> bool:
    """Return whether it could be a scale. A beta or a Dirichlet is taken for a weight."""
    untruncated = private_api.transform_of(getattr(x.owner.op, "base_rv_op", x.owner.op), x)
    is_log = any(part is not None and part.name == "log" for part in (*_transforms(x, given), untruncated))
    if is_log or _bound_excludes(x, given, -1):
        return True
    return isinstance(x.owner.op, _COMPOSED) and not _transforms(x, given) and _has_no_negative_values(x)


def is_proportion(x: TensorVariable, given: Any) -> bool:
    return has_transform(x, given, type(transforms.logodds) | type(transforms.simplex))


def is_unbounded(x: TensorVariable, given: Any) -> bool:
    own = private_api.transform_of(x.owner.op, x)
    return isinstance(own, transforms.ZeroSumTransform | None) and not is_positive(x, given)


def sign_of(x: TensorVariable, given: Any) -> Any:
    """Return 1 if it cannot be negative, −1 if it cannot be positive, and otherwise 0."""
    return 1 if is_positive(x, given) or is_proportion(x, given) else -_bound_excludes(x, given, 1)


def _bound_excludes(x: TensorVariable, given: Any, sign: int) -> bool:
    """Return whether a fixed end of its interval keeps it from having this sign."""
    for part in _transforms(x, given):
        if isinstance(part, transforms.Interval):
            end = part.args_fn(*x.owner.inputs)[sign > 0]
            if end is not None and is_fixed(end := freeze(pt.as_tensor(end))):
                return bool(np.all(sign * evaluate(end) <= 0))
    return False


def _has_no_negative_values(x: TensorVariable) -> bool:
    """Return whether its density, at the centre of its parameters, is above zero only at positive probes."""
    if x not in _PROBED:
        _PROBED[x] = False
        with (
            suppress(Exception),
            warnings.catch_warnings(action="ignore"),
        ):  # The user's logp may be any code.
            logp = interpreted([value := x.type()], [at_centre(pm.logp(x, value, warn_rvs=False))])
            probes = np.outer([-1, 1], 10.0 ** np.arange(-6, 7, 0.5))
            below, above = (
                any((logp(np.full(shape_of(x), y))[0] > -np.inf).any() for y in ys) for ys in probes
            )
            _PROBED[x] = x.dtype.startswith("float") and above and not below
    return _PROBED[x]


def _transforms(x: TensorVariable, given: Any) -> list[transforms.Transform]:
    both = given, private_api.transform_of(x.owner.op, x)
    return [part for chain in both if chain is not None for part in getattr(chain, "transform_list", [chain])]
