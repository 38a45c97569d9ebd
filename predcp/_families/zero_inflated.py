"""Define zero inflation: zero with probability 1 − ψ, and otherwise a base family, which may be zero too.

With p and s the base's probability and score at zero, a zero has probability P = 1 − ψ + ψ·p, and

    I = ψ · [I_base − (1 − ψ)·p·s² / P]           about η
    I = ψ · (1 − ψ)² · (1 − p) / P                about logit ψ
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, inputs, xp
from predcp._families.bernoulli import Bernoulli
from predcp._likelihood.counts import Counts
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import IDENTITY_SCALE, LOGIT
from predcp._likelihood.outcomes import TINY, Outcomes, log_sum
from predcp._likelihood.wrapper import Wrapper
from predcp._likelihood.zeros import WithZeros, log_odds_of, zero_mixture

_NEARLY_ALL = np.float64(1 - 1e-15)


class ZeroInflated(WithZeros):
    prefix = "zero_inflated"

    def log_information(self, eta: Array) -> Array:
        whole = xp.log(self.psi) + self.base.log_information(eta)
        if not self.of_counts:
            return whole
        log_p, score = self.base.outcomes(eta).at_zero()
        log_lost = xp.log(_structural(self.psi, log_p) + TINY) + log_p + xp.log(score**2 + TINY**2)
        lost = xp.bounded_exp(log_lost - xp.maximum(self.base.log_information(eta), -100.0))
        return whole + xp.log1p(-xp.minimum(lost, _NEARLY_ALL))

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if not self.of_counts:
            return np.where(y == 0, 0.0, self.base.score(np.where(y == 0, y.max() or 0.5, y), eta))
        return np.where(y == 0, self.outcomes(eta).at_zero()[1], self.base.score(y, eta))

    def outcomes(self, eta: Array) -> Outcomes:
        if not self.of_counts:
            return super().outcomes(eta)

        def mass(k: Array) -> tuple[Array, Array]:
            psi, (log_p, score) = xp.trailing(self.psi), self.base.outcomes(eta).mass(k)
            from_base = xp.log(psi) + log_p
            log_zero = log_sum([from_base, xp.log(1 - psi + TINY)])
            log_mass = xp.where(k > 0, from_base, log_zero)
            return log_mass, score * xp.exp(from_base - log_mass)

        return Counts(mass, self.log_information(eta))

    def distribution(self, eta: Array) -> TensorVariable:
        base, weights = self.base.distribution(eta), pt.stack([1 - self.psi, self.psi], axis=-1)
        return pm.Mixture.dist(weights, [pm.DiracDelta.dist(np.zeros((), base.dtype)), base])

    @classmethod
    def readings(cls, y: TensorVariable) -> Iterator[tuple[Array, Family]]:
        if (parts := zero_mixture(y)) and not parts.never_zero:
            for eta, family in cls.over(parts.inner, parts.psi):
                yield eta, family
                if isinstance(family, cls) and not family.predicts:
                    yield log_odds_of(parts.psi), ZeroInflatedPsi(family.base, eta)


def _structural(psi: Array, log_p: Array) -> Array:
    """Return the probability that a zero does not come from the base."""
    return (1 - psi) / (1 - psi + psi * xp.exp(log_p) + TINY)


class ZeroInflatedPsi(Wrapper, named=False):
    """η is logit ψ. A row says only whether it is zero, and that less clearly the more zeros the base has."""

    name, link, predicts, reads_any_link = "zero_inflated_psi", LOGIT, "psi", True
    overflows = False

    predictor: Array = parameter(
        "the base's η", partial(inputs.vector, log_of_zero=True), link=IDENTITY_SCALE
    )

    def log_information(self, eta: Array) -> Array:
        log_p = self._log_p()
        return Bernoulli().log_information(eta) + xp.log(TINY - xp.expm1(log_p)) - xp.softplus(eta + log_p)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        from_base = np.where(y == 0, xp.sigmoid(eta + self._log_p()), 1.0)
        return from_base - xp.sigmoid(eta)

    def response(self, op: Any, y: Array) -> Array:
        return y

    def per_trial(self) -> tuple[Family, Array]:
        """A row is inflated, or not, as a whole."""
        return self, 1.0

    def _first_match(self, y: np.ndarray, known: Array) -> Array:
        return Bernoulli().matching_offset(1.0 * (y != 0), known)

    def _log_p(self) -> Array:
        return self.base.outcomes(self.predictor).at_zero()[0]
