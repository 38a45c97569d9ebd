"""Define the beta-binomial family with the logit link and precision k, whose shapes are μ·k and (1 − μ)·k."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._families.bernoulli import Bernoulli
from predcp._families.binomial import Binomial
from predcp._likelihood.beta_shapes import logit_and_precision
from predcp._likelihood.counts import Counts, log_binomial
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import LOGIT
from predcp._likelihood.outcomes import Outcomes
from predcp._numerics.trigamma import rising_score

_REACH = 60.0
"""Beyond this |η| the information is proportional to exp(−|η|), and beyond this |log k| it is constant."""
_MOST_PRECISE = np.float64(1e7)
"""Beyond this k, rounding would swamp the probability of a count."""


def _fixed_trials(value: Any, name: str) -> np.ndarray:
    trials = Binomial.of({name: value}).trials
    if xp.is_symbolic(trials) or xp.is_traced(trials):
        raise ValueError(f"{name} cannot be random in the beta_binomial family. Pass numbers.")
    return np.asarray(trials)


class BetaBinomial(Family):
    name, link, pymc, bambi = "beta_binomial", LOGIT, (pm.BetaBinomial,), "BetaBinomial"

    trials: Array = parameter("the number of trials", _fixed_trials)
    kappa: Array = parameter("the precision, which is the sum of the two shapes")

    def log_information(self, eta: Array) -> Array:
        """Return log Var(score), which is even in η. Counting the rarer outcome keeps it from cancelling."""
        trials = evaluate(self.trials) if xp.is_symbolic(self.trials) else self.trials
        rarer = -xp.minimum(abs(eta), _REACH)
        kappa = xp.exp(xp.clip(xp.log(self.kappa), -_REACH, _REACH))
        variance = _score_variance(*map(xp.trailing, (np.maximum(trials, 1.0), rarer, kappa)))
        return xp.log(variance) - xp.excess(abs(eta), _REACH) + np.where(trials > 0, 0, -np.inf)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return _score(y, self.trials - y, eta, self.kappa)

    def per_trial(self) -> tuple[Family, Array]:
        """One trial alone is a Bernoulli row, whatever the precision."""
        return Bernoulli(), self.trials

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        return Binomial(self.trials).matching_offset(y, known)

    def outcomes(self, eta: Array) -> Outcomes:
        eta, kappa = xp.clip(eta, -_REACH, _REACH), xp.minimum(self.kappa, _MOST_PRECISE)

        def mass(k: Array) -> tuple[Array, Array]:
            log_ways, failures = log_binomial(self.trials, k)
            x, total = xp.trailing(eta), xp.trailing(kappa)
            a, b = total * xp.sigmoid(x), total * xp.sigmoid(-x)
            log_p = _log_rising(a, k) + _log_rising(b, failures) - _log_rising(total, k + failures)
            return log_ways + log_p, _score(k, failures, x, total)

        return Counts(mass, replace(self, kappa=kappa).log_information(eta), self.trials)

    def distribution(self, eta: Array) -> TensorVariable:
        shapes = self.kappa * xp.sigmoid(eta), self.kappa * xp.sigmoid(-eta)
        return pm.BetaBinomial.dist(*shapes, pt.cast(self.trials, "int64"))

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        trials, *shapes = params
        eta, kappa = logit_and_precision(*shapes)
        return (eta, cls(trials, kappa)) if is_fixed(trials) else None


def _log_rising(a: Array, count: Array) -> Array:
    return xp.gammaln(a + count) - xp.gammaln(a)


def _score(successes: Array, failures: Array, eta: Array, kappa: Array) -> Array:
    mu, rest = xp.sigmoid(eta), xp.sigmoid(-eta)
    return rest * rising_score(mu * kappa, successes) - mu * rising_score(rest * kappa, failures)


def _score_variance(n: np.ndarray, eta: Array, kappa: Array) -> Array:
    """Return Var(score), by a sum over counts along the last axis, in steps from y = 0."""
    y, mu, rest = np.arange(n.max()), xp.sigmoid(eta), xp.sigmoid(-eta)
    inside, left = y < n, np.maximum(n - y - 1, 0)
    a, b = mu * kappa, rest * kappa
    log_ratio = xp.cumsum(np.log((left + 1) / (y + 1)) + xp.log(a + y) - xp.log(b + left), axis=-1)
    rise = xp.cumsum(rest * a / (a + y) + mu * b / (b + left), axis=-1)

    log_ratio = xp.where(inside, log_ratio, -1e4)
    top = xp.stop_gradient(xp.maximum(xp.largest(log_ratio, axis=-1), 0))
    weights = xp.exp(log_ratio - xp.trailing(top))
    total = xp.exp(-top) + xp.total(weights, axis=-1)
    return xp.total(weights * rise**2, axis=-1) / total - (xp.total(weights * rise, axis=-1) / total) ** 2
