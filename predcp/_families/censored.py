"""Define a base family whose values beyond a bound are recorded as that bound.

The score of a censored value is the base's mean score beyond the bound. So the information is the base's
within the bounds, plus the variance between the three parts, here in a form with no differences of squares:

    I = P_inside · Var(score | inside) + Σ_(i<j) P_i · P_j · (mean_i − mean_j)²
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._likelihood.bounds import Bounded
from predcp._likelihood.family import Family
from predcp._likelihood.outcomes import TINY, is_absent, log_sum


class Censored(Bounded):
    prefix = "censored"

    def log_information(self, eta: Array) -> Array:
        outcomes = self.base.outcomes(eta)
        step = int(outcomes.discrete)
        parts = [inside := outcomes.part(self.lower + step, self.upper - step)]
        parts += [] if is_absent(self.lower) else [outcomes.part(-np.inf, self.lower)]
        parts += [] if is_absent(self.upper) else [outcomes.part(self.upper, np.inf)]
        whole = log_sum([x.log_mass for x in parts])
        between = [
            x.log_mass + y.log_mass - whole + xp.log((x.mean - y.mean) ** 2 + TINY)
            for x, y in combinations(parts, 2)
        ]
        return log_sum([inside.log_mass + xp.log(inside.variance + TINY), *between]) - whole

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        outcomes, score = self.base.outcomes(eta), self.base.score(y, eta)
        if (low := y <= self.lower).any():
            score = np.where(low, outcomes.part(-np.inf, self.lower).mean, score)
        if (high := y >= self.upper).any():
            score = np.where(high, outcomes.part(self.upper, np.inf).mean, score)
        return score

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Censored.dist(self.base.distribution(eta), self.lower, self.upper)

    @classmethod
    def readings(cls, y: TensorVariable) -> Iterator[tuple[Array, Family]]:
        if isinstance(y.owner.op, pm.Censored.rv_type):
            yield from cls.over(*y.owner.inputs)
