"""Data sets whose sds are known."""

import numpy as np
from scipy import special, stats

from case_studies.multilevel_sets import MultilevelSet, Term

ROWS, GROUPS = 160, (6, 20, 4, 10, 8, 15)
TRUTH = stats.loguniform(0.05, 1.5)
"""That of each sd. It is none of the priors that are compared."""


def simulate(name: str, seed: int) -> tuple[MultilevelSet, np.ndarray]:
    """A set such as "poisson 2" and its sds. The components are crossed, and the second is a slope."""
    family, count = name.split()
    rng = np.random.default_rng(seed)
    x, sds = rng.normal(size=ROWS), TRUTH.rvs(int(count), random_state=rng)
    eta, terms = x / 2, []
    for k, (sd, groups) in enumerate(zip(sds, GROUPS, strict=False)):
        terms.append(term := Term(f"g{k}", rng.integers(groups, size=ROWS), x / 2 if k == 1 else None))
        eta = eta + rng.normal(0, sd, groups)[term.group] * (x / 2 if k == 1 else 1)
    if family == "normal":
        y = rng.normal(eta)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, special.expit(eta))
    return MultilevelSet("", family, "simulated", y, x[:, None], terms, None, None), sds
