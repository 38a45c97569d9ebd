"""Define the binomial family with each link: a row is its trials, each a Bernoulli row."""

from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend import Array, inputs, xp
from predcp._families.bernoulli import Bernoulli
from predcp._families.cloglog import BernoulliCloglog
from predcp._families.probit import BernoulliProbit
from predcp._likelihood.counts import Counts, log_binomial
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import CLOGLOG, LOGIT, PROBIT
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import ScaledKL
from predcp._numerics.cdfs import LOGISTIC


def whole(value: Any, name: str) -> Array:
    trials = inputs.vector(value, name, "non-negative")
    if not xp.is_symbolic(trials) and not xp.is_traced(trials) and (trials != np.round(trials)).any():
        raise ValueError(f"{name} must be whole numbers. For fractional importance, use weights.")
    return trials


class Binomial(Family):
    name, link, pymc, bambi = "binomial", LOGIT, (pm.Binomial,), "Binomial"
    stan: ClassVar[str | None] = "binomial_logit"
    separable = reads_any_link = True
    trial: ClassVar[Family] = Bernoulli()

    trials: Array = parameter("the number of trials", whole)

    def log_information(self, eta: Array) -> Array:
        return xp.log(self.trials) + self.trial.log_information(eta)

    def expected_kl(self, offset: Array) -> ScaledKL | None:
        curve = self.trial.expected_kl(offset)
        return curve and curve._replace(log_size=xp.log(self.trials))

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return self.trials * self.trial.kl(eta, eta0)

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        trials, p = params
        found = cls.trial.read(p)
        return found and (found[0], cls(trials))

    def outcomes(self, eta: Array) -> Outcomes:
        cdf = getattr(self.trial, "cdf", LOGISTIC)
        eta = cdf.within(eta)

        def mass(k: Array) -> tuple[Array, Array]:
            p, q, density = (xp.trailing(f(eta)) for f in (cdf.below, cdf.above, cdf.density))
            log_ways, failures = log_binomial(self.trials, k)
            return log_ways + k * xp.log(p) + failures * xp.log(q), density * (k / p - failures / q)

        return Counts(mass, self.log_information(eta), self.trials)

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Binomial.dist(self.trials, self.trial.distribution(eta).owner.inputs[-1])

    def per_trial(self) -> tuple[Family, Array]:
        return self.trial, self.trials

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        return known + self.link.intercept(*np.broadcast_arrays(y, known, self.trials))


class BinomialProbit(Binomial):
    name, link, stan, reads_any_link = "binomial_probit", PROBIT, None, False
    trial = BernoulliProbit()


class BinomialCloglog(Binomial):
    name, link, stan, reads_any_link = "binomial_cloglog", CLOGLOG, None, False
    trial = BernoulliCloglog()
