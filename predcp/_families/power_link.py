"""Define a base family of the log link under a power link, η = μ^power, such as the gamma's inverse link.

Normal effects can take η below zero, where there is no distribution. So the expected KL divergence does not
exist, and κ is the Fisher limit. The information is the base's times (d log μ / dη)² = 1/(power·η)².
"""

from dataclasses import field, replace
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._likelihood.family import Family
from predcp._likelihood.links import POWER_LINKS, Link
from predcp._likelihood.wrapper import Wrapper, of_base

_TINY = np.float64(1e-200)
"""This is added to η², so that the prior is proper where η is zero."""


class PowerLink(Wrapper, named=False):
    """Here μ is the exponential of the base's predictor."""

    prefix, name = "power", of_base("name")
    needs_offset, overflows = True, False

    power: float = field()

    @property
    def link(self) -> Link:  # type: ignore[override]
        return POWER_LINKS[self.power]

    def log_information(self, eta: Array) -> Array:
        return self.base.log_information(self._log_mean(eta)) - xp.log((self.power * eta) ** 2 + _TINY)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.base.score(y, self._log_mean(eta)) / (self.power * eta)

    def residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.base.residual(y, self._log_mean(eta)) * self.power * eta

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        """Return `known`, shifted so that its mean is the η that matches y."""
        level = np.exp(self.power * self.base.matching_offset(y, np.zeros(y.shape)))
        return known + np.mean(level - known)

    def distribution(self, eta: Array) -> TensorVariable:
        return self.base.distribution(self._log_mean(eta))

    def response(self, op: Any, y: Array) -> Array:
        return self.base.response(op, y)

    def unweighted(self) -> tuple[Family, Array]:
        base, weights = self.base.unweighted()
        return replace(self, base=base), weights

    def per_trial(self) -> tuple[Family, Array]:
        single, trials = self.base.per_trial()
        return replace(self, base=single), trials

    def _log_mean(self, eta: Array) -> Array:
        return xp.log(eta**2 + _TINY) / (2 * self.power)
