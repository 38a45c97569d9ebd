"""Define the normal family with the identity link: g = s / 2σ²."""

from typing import Any

import pymc as pm
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import LogNormalRV

from predcp._backend import Array, xp
from predcp._likelihood.closed_forms import NormalOutcomes
from predcp._likelihood.continuous import NORMAL
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import IDENTITY
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import PowerGrowth, RowKL, ScaledKL
from predcp._numerics.series import SMALL, log_remainder


class Normal(Family):
    name, link, bambi, stan = "normal", IDENTITY, "Normal", "normal"
    pymc = pm.Normal, pm.LogNormal  # A KL divergence is the same for y and for log y.
    quadratic = separable = True

    sigma: Array = parameter("the residual sd")

    def log_information(self, eta: Array) -> Array:
        return -2 * xp.log(self.sigma)

    def evidence(self, offset: Array) -> ScaledKL:
        return ScaledKL(GaussianEvidence(), log_stretch=self.log_information(offset))

    def outcomes(self, eta: Array) -> Outcomes:
        return NormalOutcomes(
            NORMAL, (), lambda y: (y - eta) / self.sigma, lambda z, rows: z / rows(self.sigma)
        )

    def distribution(self, eta: Array) -> TensorVariable:
        return pm.Normal.dist(eta, self.sigma)

    def response(self, op: Any, y: Array) -> Array:
        return xp.log(y) if isinstance(op, LogNormalRV) else y


class GaussianEvidence(RowKL):
    """G = KL[N(0, 1 + s) ‖ N(0, 1)] = ½[s − log(1 + s)]."""

    order, asymptote = 2, PowerGrowth(1)

    def evaluate(self, location: Array, log_s: Array) -> tuple[Array, Array]:
        s = xp.bounded_exp(log_s)
        # G = ½·factor·s²/(1 + s), with the factor between ½ and 1.
        (factor,) = xp.piecewise(
            s,
            SMALL,
            below=lambda s: [(1 + s) * log_remainder(s)],
            above=lambda s: [(1 + 1 / s) * (1 - xp.log1p(s) / s)],
        )
        return log_s - xp.softplus(-log_s) + xp.log(factor / 2), 1 / factor
