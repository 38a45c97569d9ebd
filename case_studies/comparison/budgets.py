"""The budgets that are fitted: the package's default, and the candidates for it."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from predcp._likelihood.links import IDENTITY, LOG, LOGIT
from predcp._priors.budget import CONCENTRATION, DEFAULTS

LINKS = {"normal": IDENTITY} | dict.fromkeys(["bernoulli", "binomial", "ordinal"], LOGIT)
LINKS |= dict.fromkeys(["poisson", "negative_binomial", "gamma", "beta"], LOG)
"""Whose default each family takes. The beta's is the log link's, tempered."""


class Budget(NamedTuple):
    """`R2(a, b)` on the total, and the concentration of every share."""

    a: float
    b: float
    concentration: float


KAPPA_PRIORS = list(product((0.5, 1, 2, 4), (0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 20)))
CONCENTRATIONS = (0.25, 0.35, 0.5, 0.7, 1, 2)
CANDIDATES = [Budget(a, b, c) for c, (a, b) in product(CONCENTRATIONS, KAPPA_PRIORS)]
SCREEN_CONCENTRATION = 0.4


def default(family: str) -> Budget:
    prior = DEFAULTS[LINKS[family]][1]
    return Budget(prior.a, prior.b, CONCENTRATION)


def weights(log_weight: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Candidates by draws, from each prior's log weight on the total and what each component adds."""
    log_shares = np.log(variances / variances.sum(axis=1, keepdims=True)).sum(axis=1)
    by_shares = np.subtract(CONCENTRATIONS, SCREEN_CONCENTRATION)[:, None, None] * log_shares
    return special.softmax((by_shares + log_weight.T).reshape(len(CANDIDATES), -1), axis=1)
