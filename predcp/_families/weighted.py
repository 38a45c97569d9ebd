"""Define a base family whose log-likelihood is multiplied by a weight in each row."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.distributions.custom import CustomSymbolicDistRV
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import SpecifyShape

from predcp._backend import Array, inputs, xp
from predcp._backend.graphs import evaluate, is_fixed, is_random_variable
from predcp._backend.ops import freeze_with_shapes, is_elemwise
from predcp._families.class_pairs import ClassPairs
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.wrapper import Wrapper, of_base


class Weighted(Wrapper, named=False):
    """A `Component` takes the weights as its own, so it has the base's KL curve, and κ is per unit weight."""

    prefix = "weighted"
    needs_offset, uses_information, bounded = map(of_base, ("needs_offset", "uses_information", "bounded"))
    rows_per_observation, given_offset = of_base("rows_per_observation"), of_base("given_offset")
    residual, distribution = of_base("residual"), of_base("distribution")

    weights: Array = parameter("the weights", partial(inputs.vector, sign="non-negative"))

    def log_information(self, eta: Array) -> Array:
        with np.errstate(divide="ignore"):
            return xp.log(self.weights) + self.base.log_information(eta)

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return self.weights * self.base.kl(eta, eta0)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.weights * self.base.score(y, eta)

    def _as_read(self, inner: TensorVariable) -> Self:
        return replace(self, weights=self.weights[..., None]) if isinstance(self.base, ClassPairs) else self

    def unweighted(self) -> tuple[Family, Array]:
        base, weights = self.base.unweighted()
        return base, self.weights * weights

    def per_trial(self) -> tuple[Family, Array]:
        single, trials = self.base.per_trial()
        return single, self.weights * trials

    @classmethod
    def readings(cls, y: TensorVariable) -> Iterator[tuple[Array, Family]]:
        """Read a `CustomDist` that draws from one variable, and whose logp is fixed numbers times its."""
        if not isinstance(op := y.owner.op, CustomSymbolicDistRV) or op.inline_logprob:
            return
        inner = op.fgraph.bind(y.owner.inputs)[y.index]
        logp = _logp(y, value := y.type())
        if not is_random_variable(inner) or not is_elemwise(logp, ps.Mul) or len(logp.owner.inputs) != 2:
            return
        for weights, rest in (logp.owner.inputs, logp.owner.inputs[::-1]):
            if _same(rest, _logp(inner, value)) and is_fixed(weights := freeze_with_shapes(weights)):
                yield from cls.over(inner, weights)


def _logp(x: TensorVariable, value: TensorVariable) -> Any:
    return pm.logp(x, value, warn_rvs=False)


def _same(a: TensorVariable, b: TensorVariable) -> bool:
    """Return whether two graphs are equal but for broadcasting: only the drawn variable has a size."""

    def bare(x: TensorVariable) -> TensorVariable:
        op = x.owner.op if x.owner else None
        padded = isinstance(op, DimShuffle) and op.is_left_expand_dims
        return bare(x.owner.inputs[0]) if padded or isinstance(op, Alloc | SpecifyShape) else x

    @cache
    def same(x: TensorVariable, y: TensorVariable) -> bool:
        x, y = bare(x), bare(y)
        if x is y or (
            is_fixed(x) and is_fixed(y) and np.array_equal(*map(np.squeeze, map(evaluate, (x, y))))
        ):
            return True
        if not (x.owner and y.owner) or is_random_variable(x) or len(x.owner.inputs) != len(y.owner.inputs):
            return False
        return (
            x.owner.op == y.owner.op and x.index == y.index and all(map(same, x.owner.inputs, y.owner.inputs))
        )

    return same(a, b)
