"""Read Student-t, Cauchy, Laplace and logistic effects as normal effects of the same variance."""

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.tensor import TensorVariable

from predcp._backend import ops, private_api
from predcp._backend.graphs import evaluate, is_fixed, is_random_variable
from predcp._backend.ops import describe, dist_params, freeze_with_shapes, shape_of
from predcp._blocks.base import ONE, Effects, effects_of
from predcp._blocks.independent import Independent

_BY_SCALE = "so it has no variance, and v is that of normal effects with its scale as their sd"


class HeavyTailed(Independent):
    """In a product with normal effects, these count as the multipliers."""


@effects_of.register(pm.StudentT.rv_type)
def _student_t(op: object, x: TensorVariable) -> Effects:
    nu, mean, scale = dist_params(x)
    factor, remark = sd_over_scale(nu, x)
    return Effects(mean, scale * factor, HeavyTailed(shape_of(x), remark=remark), scale=scale)


@effects_of.register(pm.Cauchy.rv_type)
def _cauchy(op: object, x: TensorVariable) -> Effects:
    mean, scale = dist_params(x)
    return Effects(mean, scale, HeavyTailed(shape_of(x), remark=f"{describe(x)} has ν = 1, {_BY_SCALE}"))


@effects_of.register(pm.Laplace.rv_type)
def _laplace(op: object, x: TensorVariable) -> Effects:
    mean, scale = dist_params(x)
    return Effects(mean, scale * np.sqrt(2), HeavyTailed(shape_of(x)), scale=scale)


@effects_of.register(pm.Logistic.rv_type)
def _logistic(op: object, x: TensorVariable) -> Effects:
    mean, scale = dist_params(x)
    return Effects(mean, scale * (np.pi / np.sqrt(3)), HeavyTailed(shape_of(x)), scale=scale)


def sd_over_scale(nu: TensorVariable, x: TensorVariable) -> tuple[TensorVariable, str]:
    """Return √(ν / (ν − 2)) and a remark. A ν that may cross 2 is ignored, or the prior would jump there."""
    if is_fixed(nu):
        finite = (values := np.asarray(evaluate(nu), float)) > 2
        factor = pt.constant(np.sqrt(1 + 2 / np.where(finite, values - 2, np.inf)))
        return factor, "" if finite.all() else f"{describe(x)} has ν ≤ 2, {_BY_SCALE}"
    if (floor := _floor(nu)) > 2 or (floor == 2 and not ops.may_be_zero(nu)):
        return pt.sqrt(1 + 2 / (nu - np.float64(2))), ""
    return ONE, f"{describe(x)} may have ν ≤ 2, {_BY_SCALE}"


def _floor(x: TensorVariable) -> float:
    """Return a number that no element of x is below."""
    if is_fixed(x):
        return float(np.min(evaluate(x)))
    if is_random_variable(x):
        ends = (private_api.transform_of(op, x) for op in (x.owner.op, getattr(x.owner.op, "base_rv_op", 0)))
        return max(_lower_end(transform, x) for transform in ends) if x.dtype.startswith("float") else -np.inf
    if ops.is_elemwise(x, ps.Exp, ps.Softplus, ps.Sqr, ps.Abs):
        return 0.0
    if ops.is_elemwise(x, ps.Add):
        return sum(map(_floor, x.owner.inputs))
    if ops.is_elemwise(x, ps.Mul) and min(floors := [*map(_floor, x.owner.inputs)]) >= 0:
        return float(np.prod(floors))
    return min((_floor(x.owner.inputs[i]) for i in ops.rearranged_inputs(x.owner)), default=-np.inf)


def _lower_end(transform: transforms.Transform | None, x: TensorVariable) -> float:
    if isinstance(transform, transforms.IntervalTransform):
        lower = transform.args_fn(*x.owner.inputs)[0]
        return -np.inf if lower is None else _floor(freeze_with_shapes(pt.as_tensor(lower)))
    return 0.0 if transform is not None and transform.name in ("log", "logodds") else -np.inf
