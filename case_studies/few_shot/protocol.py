"""The settings that each method may try, and the rule that chooses among them."""

from itertools import product

import numpy as np
import pandas as pd

from case_studies.few_shot.settings import Settings

SEEDS, STEPS, EPISODES = 3, 2000, 2000


def candidates(method: str) -> list[Settings]:
    """Every method tries the same rates."""
    return [Settings(method, inner, outer) for inner, outer in product([0.4, 0.2, 0.8], [3e-3, 1e-2])]


def choose(fits: pd.DataFrame) -> pd.DataFrame:
    """For each method and number of shots, the fit with the best mean accuracy. A tie goes to the first."""
    methods = fits.settings.map(lambda settings: settings["method"])
    return fits.loc[fits.accuracy.map(np.mean).groupby([fits.shots, methods], sort=False).idxmax()]
