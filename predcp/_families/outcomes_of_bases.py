"""The outcomes of each family that can be censored or truncated. Extra zeros need those of a count."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import special

from predcp._backend import Array, xp
from predcp._families.base import OUTCOMES, Family
from predcp._families.binomial import Binomial
from predcp._families.exponential import Exponential
from predcp._families.gamma import Gamma
from predcp._families.negative_binomial import NegativeBinomial
from predcp._families.normal import Normal
from predcp._families.outcomes import NEVER, TINY, Outcomes, Part
from predcp._families.outcomes_by_quadrature import LOG_GAMMA, LOGIT_BETA, NORMAL, Continuous
from predcp._families.outcomes_by_sums import Counts
from predcp._families.poisson import Poisson
from predcp._families.student_t import StudentT
from predcp._families.weibull import Weibull

_POSITIVE = 0.0, np.inf
_REACH = 100.0
"""A count's η is held within this, so that the fourth power of its mean exists."""

_gammaln = xp.either(special.gammaln, pt.gammaln, "jax.scipy.special:gammaln")
_arcsinh = xp.either(np.arcsinh, pt.arcsinh, "jax.numpy:arcsinh")


def _of[T: Callable[[Any, Array], Outcomes]](family: type[Family]) -> Callable[[T], T]:
    def enrol(function: T) -> T:
        OUTCOMES[family] = function
        return function

    return enrol


@_of(Poisson)
def _poisson(family: Poisson, eta: Array) -> Outcomes:
    eta = xp.clip(eta, -_REACH, _REACH)

    def mass(k: Array) -> tuple[Array, Array]:
        mean = xp.exp(x := xp.trailing(eta))
        return k * x - mean - _gammaln(k + 1), k - mean

    return Counts(mass, family.log_information(eta))


@_of(NegativeBinomial)
def _negative_binomial(family: NegativeBinomial, eta: Array) -> Outcomes:
    eta = xp.clip(eta, -_REACH, _REACH)

    def mass(k: Array) -> tuple[Array, Array]:
        alpha, x = xp.trailing(family.alpha), xp.trailing(eta - xp.log(family.alpha))
        ways = _gammaln(k + alpha) - _gammaln(alpha) - _gammaln(k + 1)
        return _successes(ways, k, alpha, x)

    return Counts(mass, family.log_information(eta))


@_of(Binomial)
def _binomial(family: Binomial, eta: Array) -> Outcomes:
    eta = xp.clip(eta, -_REACH, _REACH)

    def mass(k: Array) -> tuple[Array, Array]:
        n = xp.trailing(family.trials)
        failures = xp.maximum(n - k, 0.0)
        ways = xp.where(k <= n, _gammaln(n + 1) - _gammaln(k + 1) - _gammaln(failures + 1), NEVER)
        return _successes(ways, k, failures, xp.trailing(eta))

    return Counts(mass, family.log_information(eta))


def _successes(log_ways: Array, successes: Array, failures: Array, log_odds: Array) -> tuple[Array, Array]:
    log_p = log_ways - successes * xp.softplus(-log_odds) - failures * xp.softplus(log_odds)
    return log_p, successes * xp.sigmoid(-log_odds) - failures * xp.sigmoid(log_odds)


@_of(Normal)
def _normal(family: Normal, eta: Array) -> Outcomes:
    sigma = family.sigma
    return Continuous(NORMAL, (), lambda y: (y - eta) / sigma, lambda z, rows: z / rows(sigma))


@_of(StudentT)
def _student_t(family: StudentT, eta: Array) -> Outcomes:
    """With y = η + σ·√ν·sinh(z/2), z is the logit of a Beta(ν/2, ν/2) variable."""
    nu, unit = family.nu, family.sigma * xp.sqrt(family.nu)

    def score(z: Array, rows: Callable[[Array], Array]) -> Array:
        tanh, sech = 2 * xp.sigmoid(z) - 1, 2 * xp.exp(z / 2 - xp.softplus(z))
        return rows((nu + 1) / unit) * tanh * sech

    return Continuous(LOGIT_BETA, (nu / 2, nu / 2), lambda y: 2 * _arcsinh((y - eta) / unit), score)


@_of(Gamma)
def _gamma(family: Gamma, eta: Array) -> Outcomes:
    alpha = family.alpha
    return Continuous(
        LOG_GAMMA, (alpha,), lambda y: xp.log(y) - eta, lambda z, rows: rows(alpha) * xp.expm1(z), _POSITIVE
    )


@_of(Exponential)
def _exponential(family: Exponential, eta: Array) -> Outcomes:
    return _weibull(Weibull(np.float64(1)), eta)


@_of(Weibull)
def _weibull(family: Weibull, eta: Array) -> Outcomes:
    alpha = family.alpha
    return _Memoryless(
        LOG_GAMMA, (1.0,), lambda y: alpha * (xp.log(y) - eta), lambda z, rows: alpha, _POSITIVE
    )


@dataclass(frozen=True)
class _Memoryless(Continuous):
    """u = exp(z) is a standard exponential variable, and the score is α·(u − 1)."""

    def part(self, lower: Array, upper: Array) -> Part:
        start, end = (xp.bounded_exp(z) for z in self.ends(lower, upper))
        width, alpha = end - start + TINY, self.score(0.0, xp.trailing)
        mean, variance = xp.piecewise(width, 0.03, below=_narrow, above=_wide)
        return Part(xp.log(-xp.expm1(-width)) - start, alpha * (start + mean - 1), alpha**2 * variance)


def _wide(width: Array) -> tuple[Array, Array]:
    """The mean and variance of a standard exponential variable, given that it is below the width."""
    hazard = width / -xp.expm1(-width)
    return 1 - hazard * xp.exp(-width), 1 - hazard**2 * xp.exp(-width)


def _narrow(width: Array) -> tuple[Array, Array]:
    return width / 2 - width**2 / 12 + width**4 / 720, width**2 / 12 - width**4 / 240 + width**6 / 6048
