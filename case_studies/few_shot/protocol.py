"""The settings that each method may try, and the rule that chooses among them."""

import pandas as pd

from case_studies.few_shot.settings import Settings

SIZE, FILTERS, STEPS, SEEDS = 20, 16, 1000, (0, 1, 2)
EPISODES = {"validation": 500, "test": 1000}
RATES = ((0.4, 3e-3), (0.2, 1e-2), (0.8, 1e-2))
"""Inner and outer. Every method tries these, and nothing else."""


def candidates(method: str) -> list[Settings]:
    """Both proper priors are used as `TaskPrior` advises. The other two methods have no prior to count."""
    use = {"mode_on": "log sd", "once_per": "training set"} if method in ("shrinkage", "PredCP") else {}
    return [Settings(method, inner, outer, **use) for inner, outer in RATES]


def choose(fits: pd.DataFrame) -> pd.DataFrame:
    """For each method and number of shots, the fit with the best accuracy. A tie goes to the first."""
    methods = fits.settings.map(lambda settings: settings.method)
    return fits.loc[fits.accuracy.groupby([fits.shots, methods], sort=False).idxmax()]
