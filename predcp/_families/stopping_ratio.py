"""Define ordered classes that are reached in turn, with P(y = k | y ≥ k) = F(cutpoints_k − η)."""

import numpy as np

from predcp._backend import Array, xp
from predcp._families.cumulative import CumulativeLogit, padded, quotient
from predcp._likelihood.links import CLOGLOG, PROBIT
from predcp._numerics.cdfs import GUMBEL, NORMAL


class StoppingRatioLogit(CumulativeLogit):
    name, bambi, increasing = "stopping_ratio_logit", "StoppingRatio", False

    def by_outcome(self, eta: Array) -> tuple[Array, Array]:
        x = self.cdf.within(self.cutpoints - xp.trailing(eta))
        stop, go_on, density = self.cdf.below(x), self.cdf.above(x), self.cdf.density(x)
        steps = xp.log(go_on), quotient(density, go_on)
        log_reached, score = (xp.cumsum(padded(y, 0, 0)[..., :-1], axis=-1) for y in steps)
        p = xp.exp(log_reached) * padded(stop, 1, 1)[..., 1:]
        return p, score - padded(quotient(density, stop), 0, 0)[..., 1:]

    @classmethod
    def probabilities(cls, f: np.ndarray) -> np.ndarray:
        return -np.diff(np.cumprod(1 - f, axis=-1), prepend=1, append=0)


class StoppingRatioProbit(StoppingRatioLogit):
    name, link, cdf = "stopping_ratio_probit", PROBIT, NORMAL


class StoppingRatioCloglog(StoppingRatioLogit):
    name, link, cdf = "stopping_ratio_cloglog", CLOGLOG, GUMBEL
