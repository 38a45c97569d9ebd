"""Tell from a variable's transforms which values it can take."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.tensor import TensorVariable

from predcp._backend import private_api
from predcp._backend.graphs import evaluate, freeze, is_fixed


def has_transform(x: TensorVariable, given: Any, kinds: Any) -> bool:
    """Return whether the transform that the model gives x, or its distribution's own, is of these kinds."""
    return any(isinstance(part, kinds) for part in _transforms(x, given))


def is_positive(x: TensorVariable, given: Any = None) -> bool:
    """Return whether it could be a scale. A beta or a Dirichlet is taken for a weight."""
    untruncated = private_api.transform_of(getattr(x.owner.op, "base_rv_op", x.owner.op), x)
    is_log = any(part is not None and part.name == "log" for part in (*_transforms(x, given), untruncated))
    return is_log or _bound_excludes(x, given, -1)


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


def _transforms(x: TensorVariable, given: Any) -> list[transforms.Transform]:
    both = given, private_api.transform_of(x.owner.op, x)
    return [part for chain in both if chain is not None for part in getattr(chain, "transform_list", [chain])]
