"""Define a base family, given that its value is between two bounds.

The score is the base's less its mean there, so I = Var(score | lower ≤ y ≤ upper).
"""

from collections.abc import Iterator

import numpy as np
import pymc as pm
from pymc.distributions.continuous import TruncatedNormalRV
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.ops import Refusal
from predcp._likelihood.bounds import Bounded
from predcp._likelihood.family import Family
from predcp._likelihood.outcomes import NEVER, TINY, Moments, Outcomes, at_least, at_most, is_absent


class Truncated(Bounded):
    prefix = "truncated"

    def validate(self) -> None:
        super().validate()
        if self.base.flat_score:
            raise Refusal(f"a {self.base.name} row has no information wherever η is outside its bounds")

    def log_information(self, eta: Array) -> Array:
        return xp.log(self.base.outcomes(eta).part(self.lower, self.upper).variance + TINY)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.base.score(y, eta) - self.base.outcomes(eta).part(self.lower, self.upper).mean

    def outcomes(self, eta: Array) -> Outcomes:
        return _TruncatedOutcomes(self.base.outcomes(eta), self.lower, self.upper)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Truncated.dist(self.base.distribution(eta), self.lower, self.upper)

    @classmethod
    def readings(cls, y: TensorVariable) -> Iterator[tuple[Array, Family]]:
        op, inputs = y.owner.op, y.owner.inputs
        if isinstance(op, TruncatedNormalRV):
            yield from cls.over(pm.Normal.dist(*inputs[-4:-2]), *inputs[-2:])
        elif isinstance(op, pm.Truncated.rv_type):
            yield from cls.over(op.base_rv_op.make_node(*inputs[:-2]).default_output(), *inputs[-2:])


class _TruncatedOutcomes(Outcomes):
    def __init__(self, base: Outcomes, lower: Array, upper: Array) -> None:
        self.base, self.lower, self.upper = base, lower, upper
        self.discrete, self.support = base.discrete, base.support

    def part(self, lower: Array, upper: Array) -> Moments:
        whole = self.base.part(self.lower, self.upper)
        lower = lower if is_absent(self.lower) else at_least(lower, self.lower)
        part = self.base.part(lower, upper if is_absent(self.upper) else at_most(upper, self.upper))
        return Moments(part.log_mass - whole.log_mass, part.mean - whole.mean, part.variance)

    def mass(self, k: Array) -> tuple[Array, Array]:
        whole, (log_p, score) = self.base.part(self.lower, self.upper), self.base.mass(k)
        inside = (k >= xp.trailing(self.lower)) & (k <= xp.trailing(self.upper))
        return xp.where(inside, log_p - xp.trailing(whole.log_mass), NEVER), score - xp.trailing(whole.mean)
