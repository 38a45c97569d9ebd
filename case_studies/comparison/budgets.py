"""The budgets that are fitted: the package's default, the candidates for it, and its budget on κ."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from predcp._families.poisson import Poisson
from predcp._likelihood.links import IDENTITY, LOG, LOGIT
from predcp._priors.budget import CONCENTRATION, DEFAULTS
from predcp._priors.kappa import R2
from predcp._priors.kappa.half_t import DEGREES
from predcp._reference.spread import LIMITS, spread_of_y

LINKS = {"normal": IDENTITY} | dict.fromkeys(["bernoulli", "binomial", "ordinal", "beta"], LOGIT)
LINKS |= dict.fromkeys(["poisson", "negative_binomial", "gamma"], LOG)


class Budget(NamedTuple):
    """A half-t on the total sd, with a scale of `width` spreads, and the concentration of every share."""

    nu: float
    width: float
    concentration: float


DEFAULT, SCREEN_CONCENTRATION = Budget(DEGREES, 1, CONCENTRATION), 0.4
CONCENTRATIONS = (0.25, 0.35, 0.5, 0.7, 1, 2)
WIDTHS = (0.35, 0.5, 0.7, 1, 1.4, 2, 3)
CANDIDATES = [Budget(*x) for x in product((1, 2, 3, 4, 7, 30), WIDTHS, CONCENTRATIONS)]


def kappa_prior(family: str) -> R2:
    """Return the prior of a budget on κ. The beta's is the log link's, tempered."""
    return DEFAULTS[LOG if family == "beta" else LINKS[family]]


def spread(family: str, y: np.ndarray, log_exposure: np.ndarray) -> float:
    if (link := LINKS[family]) is LOGIT and family != "beta":
        return LIMITS[link]
    return spread_of_y(link, y, log_exposure, family=Poisson() if family == "poisson" else None)


def weights(parts: np.ndarray, spread: float, log_prior_on_kappa: np.ndarray) -> np.ndarray:
    """Weigh the screen's draws for each candidate, and last for the budget on κ.

    `parts` is the variance that each component adds, by draw.
    """
    total = np.sqrt(parts.sum(axis=1))
    log_shares = np.log(parts / total[:, None] ** 2).sum(axis=1)
    wanted = [stats.t.logpdf(total, nu, scale=width * spread) + c * log_shares for nu, width, c in CANDIDATES]
    wanted.append(log_prior_on_kappa + CONCENTRATION * log_shares)
    return special.softmax(wanted - stats.cauchy.logpdf(total) - SCREEN_CONCENTRATION * log_shares, axis=1)
