"""Define the beta family with the logit link and precision k, whose shapes are a = μ·k and b = (1 − μ)·k."""

from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy import special

from predcp._backend import Array, xp
from predcp._likelihood.beta_shapes import logit_and_precision
from predcp._likelihood.condensing import Condensing
from predcp._likelihood.continuous import clipped_shape, logit_beta
from predcp._likelihood.family import parameter
from predcp._likelihood.links import LOGIT
from predcp._likelihood.outcomes import Outcomes
from predcp._numerics.trigamma import shape_score, trigamma_excess

_FINE = 1e12
"""A proportion counts as this many trials, so that the link's half a count changes nothing."""


class Beta(Condensing):
    name, link, pymc, bambi = "beta", LOGIT, (pm.Beta,), "Beta"
    overflows = True

    kappa: Array = parameter("the precision, which is the sum of the two shapes")

    def log_information(self, eta: Array) -> Array:
        """Return the log of k²μ²(1 − μ)²·[ψ′(a) + ψ′(b)] = k·μ(1 − μ) + (1 − μ)²·h(a) + μ²·h(b)."""
        mu, rest, log_k = xp.sigmoid(eta), xp.sigmoid(-eta), xp.log(self.kappa)
        h_a, h_b = (trigamma_excess(log_k - xp.softplus(x)) for x in (-eta, eta))
        return xp.log(self.kappa * mu * rest + rest**2 * h_a + mu**2 * h_b)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mu, rest = special.expit(eta), special.expit(-eta)
        by_a, by_b = shape_score(mu * self.kappa, np.log(y)), shape_score(rest * self.kappa, np.log1p(-y))
        return rest * by_a - mu * by_b

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        return known + self.link.intercept(*np.broadcast_arrays(_FINE * y, known, _FINE))

    def outcomes(self, eta: Array) -> Outcomes:
        a, b = (clipped_shape(xp.log(self.kappa) - xp.softplus(x)) for x in (-eta, eta))
        return logit_beta(a, b, xp.sigmoid(-eta), -xp.sigmoid(eta))

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Beta.dist(self.kappa * xp.sigmoid(eta), self.kappa * xp.sigmoid(-eta))

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self]:
        eta, kappa = logit_and_precision(*params)
        return eta, cls(kappa)
