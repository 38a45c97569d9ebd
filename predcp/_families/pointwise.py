"""KL[p(y | η) ‖ p(y | η0)] at given predictors, for curves that are simulated. For NumPy only.

All but the normal are sums of Poisson divergences, none of which is negative, so that nothing cancels when
η is close to η0 or an outcome is nearly certain.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

_SERIES = [0, 0, *((k - 1) / math.factorial(k) for k in range(2, 7))]


def _poisson(log_mean: np.ndarray, log_reference: np.ndarray) -> np.ndarray:
    d, reference = log_mean - log_reference, np.exp(log_reference)
    kl, near = np.exp(log_mean) * (d - 1) + reference, np.abs(d) < 0.03
    kl[near] = np.broadcast_to(reference, d.shape)[near] * np.polynomial.polynomial.polyval(d[near], _SERIES)
    return kl


def _bernoulli(eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
    success = _poisson(special.log_expit(eta), special.log_expit(eta0))
    return success + _poisson(special.log_expit(-eta), special.log_expit(-eta0))


def _categorical(eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
    return _poisson(special.log_softmax(eta, axis=-1), special.log_softmax(eta0, axis=-1)).sum(axis=-1)


def _negative_binomial(eta: np.ndarray, eta0: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return (alpha + np.exp(eta)) * _bernoulli(eta - np.log(alpha), eta0 - np.log(alpha))


POINTWISE: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "normal": lambda eta, eta0, sigma: ((eta - eta0) / sigma) ** 2 / 2,
    "bernoulli": lambda eta, eta0, _: _bernoulli(eta, eta0),
    "binomial": lambda eta, eta0, trials: trials * _bernoulli(eta, eta0),
    "poisson": lambda eta, eta0, _: _poisson(eta, eta0),
    "gamma": lambda eta, eta0, alpha: alpha * _poisson(np.zeros(()), eta - eta0),
    "negative_binomial": _negative_binomial,
    "categorical": lambda eta, eta0, _: _categorical(eta, eta0),
}
