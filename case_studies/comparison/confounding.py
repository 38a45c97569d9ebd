"""Simulate studies of a treatment, to find the bias of its estimated effect and the coverage of its interval.

There are 20 standard normal covariates, of which the first few together explain as much of y as the noise
does. In an observational study the same sum of them, with an sd of 1.5, is the log odds of treatment.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from case_studies import store
from case_studies.comparison.design import design
from case_studies.comparison.posterior import Posterior
from case_studies.comparison.priors import Priors
from case_studies.comparison.sampling import runs
from case_studies.comparison.sets import Data

ROWS, COVARIATES, EFFECT, REPEATS = 100, 20, 0.5, 200
STUDIES = {"randomised": (10, 0.0), "2 confounders": (2, 1.5), "10 confounders": (10, 1.5)}
"""Each has the number of covariates that affect y, and the sd of the log odds of treatment."""


def jobs(repeats: int = REPEATS) -> list[store.Record]:
    return [{"study": study, "seed": seed} for seed, study in product(range(repeats), STUDIES)]


def simulate(study: str, seed: int) -> Data:
    """Return a data set whose first term is the treatment."""
    (count, selection), rng = STUDIES[study], np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, COVARIATES))
    prognosis = X[:, :count].sum(axis=1) / count**0.5
    treated = rng.binomial(1, special.expit(selection * prognosis))
    terms = pd.DataFrame({"treated": treated.astype(str)} | {f"x{j}": x for j, x in enumerate(X.T)})
    none = np.empty((0, ROWS), int)
    return Data("gaussian", rng.normal(EFFECT * treated + prognosis), terms, none, none)


def fit(job: store.Record) -> store.Record:
    priors = Priors(study := design(simulate(job["study"], job["seed"]), np.arange(ROWS), np.arange(0)))
    candidates = {
        "Bambi": priors.bambi,
        '"all"': priors.ours(),
        "keep the treatment": priors.ours(keep=[0]),
    }
    found = []
    for name, prior in candidates.items():
        effect = runs(Posterior(study, prior), job["seed"])[-1].draws.slopes[..., 0]
        low, high = np.quantile(effect, [0.05, 0.95])
        found.append({"prior": name, "mean": effect.mean(), "low": low, "high": high})
    return {"fits": found}


def table(fits: pd.DataFrame) -> str:
    """Give the posterior mean's bias and root mean square error, and the coverage of the 90% interval."""

    def described(x: pd.DataFrame) -> str:
        error, covered = x["mean"] - EFFECT, (x.low < EFFECT) & (x.high > EFFECT)
        return f"{error.mean():+.2f}, {np.mean(error**2) ** 0.5:.2f}, {covered.mean():.0%}".replace("-", "−")

    cells = fits.groupby(["prior", "study"], sort=False).apply(described)
    return store.markdown(cells.unstack(sort=False).reset_index())
