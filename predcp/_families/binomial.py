"""The binomial family with the logit link: a row is its trials, each a Bernoulli row."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import BinomialRV

from predcp._backend import Array, inputs, xp
from predcp._families.base import Family, parameter
from predcp._families.bernoulli import Bernoulli
from predcp._families.links import LOGIT, logit_of
from predcp._families.row_kl import ScaledKL


def _whole(value: Any, name: str) -> Array:
    trials = inputs.vector(value, name, "non-negative")
    if not xp.is_symbolic(trials) and not xp.is_traced(trials) and (trials != np.round(trials)).any():
        raise ValueError(f"{name} must be whole numbers. For fractional importance, use weights.")
    return trials


@dataclass(frozen=True, eq=False)
class Binomial(Family):
    name, link, pymc, bambi, stan = "binomial", LOGIT, (BinomialRV,), "Binomial", "binomial_logit"
    separable = last_resort = True

    trials: Array = field(metadata=parameter("the number of trials", _whole))

    def log_information(self, eta: Array) -> Array:
        return xp.log(self.trials) + Bernoulli().log_information(eta)

    def expected_kl(self, offset: Array) -> ScaledKL:
        return Bernoulli().expected_kl(offset)._replace(log_size=xp.log(self.trials))

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return self.trials * Bernoulli().kl(eta, eta0)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self]:
        trials, p = params
        return logit_of(p), cls(trials)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Binomial.dist(self.trials, logit_p=eta)

    def per_trial(self) -> tuple[Family, Array]:
        return Bernoulli(), self.trials

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        return known + self.link.intercept(*np.broadcast_arrays(y, known, self.trials))
