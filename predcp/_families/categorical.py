"""Define the categorical and multinomial families, whose predictor has one logit for each class."""

import math
from collections.abc import Iterator

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Sum
from pytensor.tensor.special import LogSoftmax, Softmax
from scipy import special

from predcp._backend import Array, ops, xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import dist_params, is_elemwise, shape_of
from predcp._backend.sparse_maps import positions
from predcp._families.binomial import whole
from predcp._families.class_pairs import ClassPairs, several
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import LOGIT, log_of
from predcp._numerics.series import mass_kl


class Categorical(Family):
    """Networks and black boxes use it as it is. A linear model uses its `ClassPairs`."""

    name, link, pymc, bambi = "categorical", LOGIT, (pm.Categorical,), "Categorical"
    by_class = bounded = True

    classes: int = parameter("their number", several, shared=True)

    def log_information(self, eta: Array) -> Array:
        """Return the log trace of the information where all logits are equal. Networks ask only that."""
        return math.log1p(-1 / self.classes)

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return mass_kl(special.log_softmax(eta, axis=-1), special.log_softmax(eta0, axis=-1)).sum(axis=-1)

    @classmethod
    def readings(cls, y: TensorVariable) -> Iterator[tuple[Array, Family]]:
        if not isinstance(y.owner.op, cls.pymc[0].rv_type):
            return
        *trials, p = dist_params(y)
        if (logits := _logits_of(p)) is not None and (classes := shape_of(p)[-1]) > 1:
            family = ClassPairs(classes, trials[0][..., None] if trials else pt.constant(1))
            family.check_size(int(np.prod(shape_of(p)[:-1])))
            yield family.differences(logits), family


class Multinomial(Categorical):
    name, pymc, bambi = "multinomial", (pm.Multinomial,), "Multinomial"

    trials: Array = parameter("the number of trials", whole)

    def log_information(self, eta: Array) -> Array:
        return xp.log(self.trials) + super().log_information(eta)

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return self.trials * super().kl(eta, eta0)


def _logits_of(p: TensorVariable) -> TensorVariable | None:
    """Return η, if p is its softmax over the last axis, even if p has been indexed or transposed since."""
    steps = []
    while p.owner and ops.rearranged_inputs(p.owner) == range(1) and all(map(is_fixed, p.owner.inputs[1:])):
        steps.append(p)
        p = p.owner.inputs[0]
    if (found := _softmax(p)) is None:
        return None
    (logits, axis), shape = found, shape_of(p)
    places = pt.constant(positions(shape).astype("float64"))
    for step in reversed(steps):
        logits, places = (ops.with_inputs(step, [x, *step.owner.inputs[1:]]) for x in (logits, places))
    # Each row must hold all the classes of one softmax, once.
    index = list(np.unravel_index(np.sort(evaluate(places).astype(int)), shape))
    classes = index.pop(axis)
    whole_rows = classes.shape[-1] == shape[axis] and (classes == np.arange(shape[axis])).all()
    return logits if whole_rows and not any(np.ptp(i, axis=-1).any() for i in index) else None


def _softmax(p: TensorVariable) -> tuple[TensorVariable, int] | None:
    """Return the logits, and the axis of the classes."""
    if is_elemwise(p, ps.Exp) and _made_by(log_p := p.owner.inputs[0], LogSoftmax):
        logits, axes = log_p.owner.inputs[0], log_p.owner.op.axis
    elif _made_by(p, Softmax):
        logits, axes = p.owner.inputs[0], p.owner.op.axis
    elif is_elemwise(p, ps.TrueDiv) and _is_last_sum(*p.owner.inputs):
        logits, axes = ops.broadcast(log_of(p.owner.inputs[0]), shape_of(p)), -1
    else:
        return None
    axes = np.arange(p.ndim) if axes is None else np.ravel(axes)
    return (logits, int(axes[0])) if len(axes) == 1 else None


def _is_last_sum(x: TensorVariable, total: TensorVariable) -> bool:
    """Return whether the total is x.sum(axis=-1, keepdims=True)."""
    if not _made_by(total, DimShuffle) or list(total.owner.op.new_order) != [*range(x.ndim - 1), "x"]:
        return False
    if not _made_by(total := total.owner.inputs[0], Sum):
        return False
    return total.owner.op.axis in [None, (x.ndim - 1,)] and equal_computations(total.owner.inputs, [x])


def _made_by(x: TensorVariable, op: type) -> bool:
    return x.owner is not None and isinstance(x.owner.op, op)
