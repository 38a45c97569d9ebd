"""Choose the defaults of a budget from the reweighted fits of the development sets."""

import numpy as np
import pandas as pd

from case_studies.comparison import budgets, protocol

SLACK = 5


def gains(fits: pd.DataFrame) -> pd.DataFrame:
    """Candidates by sets: the score over that of the set's best rival, in millinats a row."""
    screens = fits[fits.prior == protocol.SCREEN]
    rivals = fits[fits.prior != protocol.SCREEN].merge(screens[["set", "split"]])
    best = rivals.groupby(["set", "prior"]).score.mean().groupby("set").max()
    scores = {name: np.mean(list(group.scores), axis=0) for name, group in screens.groupby("set", sort=False)}
    index = pd.MultiIndex.from_tuples(budgets.CANDIDATES, names=budgets.Budget._fields)
    return 1000 * (pd.DataFrame(scores, index) - best)


def choose(table: pd.DataFrame):
    """The rule: of the rows whose worst gain is within `SLACK` of the best worst gain, take the best mean."""
    worst = table.min(axis=1)
    return table[worst >= worst.max() - SLACK].mean(axis=1).idxmax()
