"""Define the beta prior on the share of variance explained."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from predcp._backend import Array, xp
from predcp._backend.inputs import number
from predcp._priors.kappa.kappa_prior import KappaPrior

_LOG_2 = np.log(2)
_LOG_SMALL = -45.0
"""Below this log x, the incomplete beta function is its leading power."""


@dataclass(frozen=True)
class R2(KappaPrior):
    """Put Beta(a, b) on 2κ / (1 + 2κ), which is R² in a linear model with centred columns.

    `R2(0.5, 0.5)`, the default for a single scale, is a half-Cauchy on √(2κ). A larger `b` expects less
    of the predictors.

    Examples
    --------
    >>> R2(1, 4)
    R2(a=1.0, b=4.0)
    """

    a: float = 0.5
    b: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "a", number(self.a, "R2's a", above=0))
        object.__setattr__(self, "b", number(self.b, "R2's b", above=0))

    @classmethod
    def between(cls, low: float, high: float, prob: float = 0.9) -> "R2":
        """Return the prior under which R² is between `low` and `high` with probability `prob`.

        It is as likely to be below that interval as above it.

        Examples
        --------
        >>> prior = R2.between(0.1, 0.5)
        >>> round(prior.a, 2), round(prior.b, 2)
        (3.47, 8.97)
        """
        low, high, prob = (
            number(x, f"R2.between's {name}", above=0, below=1)
            for name, x in [("low", low), ("high", high), ("prob", prob)]
        )
        if low >= high:
            raise ValueError(f"R2.between's low must be below its high, but they are {low:g} and {high:g}.")
        tail = (1 - prob) / 2

        def b_for(log_a: float) -> float:
            """Return the b that leaves the right probability above `high`."""
            return np.exp(_root(lambda x: tail - special.betaincc(np.exp(log_a), np.exp(x), high)))

        log_a = _root(lambda x: tail - special.betainc(np.exp(x), b_for(x), low))
        return cls(np.exp(log_a), b_for(log_a))

    def _log_density(self, log_kappa: Array) -> Array:
        logit = log_kappa + _LOG_2
        return -self.a * xp.softplus(-logit) - self.b * xp.softplus(logit) - special.betaln(self.a, self.b)

    def _log_cdf(self, log_kappa: Array) -> Array:
        logit, pivot = log_kappa + _LOG_2, np.log(self.a / self.b)
        below = logit < pivot
        lower = _log_lower_tail(self.a, self.b, xp.where(below, logit, pivot))
        upper = _log_lower_tail(self.b, self.a, -xp.where(below, pivot, logit))
        return xp.where(below, lower, xp.log1mexp(upper))

    def _log_quantile(self, log_p: np.ndarray) -> np.ndarray:
        below = log_p < self._log_cdf(-_LOG_2)
        logit = np.empty_like(log_p)
        logit[below] = _logit_quantile(self.a, self.b, log_p[below])
        logit[~below] = -_logit_quantile(self.b, self.a, xp.log1mexp(log_p[~below]))
        return logit - _LOG_2

    def _log_sf(self, log_kappa: Array) -> Array:
        return R2(self.b, self.a)._log_cdf(-log_kappa - 2 * _LOG_2)

    def _log_upper_quantile(self, log_p: np.ndarray) -> np.ndarray:
        return -R2(self.b, self.a)._log_quantile(log_p) - 2 * _LOG_2


def r2_form(log_kappa: Array) -> Array:
    """Return 2κ / (1 + 2κ)."""
    return xp.sigmoid(log_kappa + _LOG_2)


def _root(increasing: Callable[[float], float]) -> float:
    reach = 1.0
    while reach < 64 and not increasing(-reach) < 0 < increasing(reach):
        reach *= 2
    return optimize.brentq(increasing, -reach, reach)


def _log_lower_tail(a: float, b: float, logit: Array) -> Array:
    small = logit < _LOG_SMALL
    leading = a * logit - np.log(a) - special.betaln(a, b)
    if a == b == 0.5:  # The default, whose closed form is far quicker to compile and to run.
        return xp.where(small, leading, xp.log(xp.arctan2(xp.bounded_exp(logit / 2), 1.0) * (2 / np.pi)))
    x = xp.sigmoid(xp.where(small, np.log(a / b), logit))
    return xp.where(small, leading, xp.log(xp.betainc(np.float64(a), np.float64(b), x)))


def _logit_quantile(a: float, b: float, log_p: np.ndarray) -> np.ndarray:
    leading = (log_p + np.log(a) + special.betaln(a, b)) / a
    return np.where(leading < _LOG_SMALL, leading, special.logit(special.betaincinv(a, b, np.exp(log_p))))
