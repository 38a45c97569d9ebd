"""Define priors on κ."""

from typing import Any

from predcp._priors.kappa.from_draws import FromDraws
from predcp._priors.kappa.kappa_prior import KappaPrior
from predcp._priors.kappa.log_cauchy import LogCauchy
from predcp._priors.kappa.pymc_dist import PyMCPrior
from predcp._priors.kappa.r2 import R2
from predcp._priors.kappa.tail import Tail


def as_kappa_prior(kappa_prior: Any) -> KappaPrior:
    if kappa_prior is None:
        return R2(0.5, 0.5)
    return kappa_prior if isinstance(kappa_prior, KappaPrior) else PyMCPrior.of(kappa_prior)


__all__ = ["R2", "FromDraws", "KappaPrior", "LogCauchy", "Tail", "as_kappa_prior"]
