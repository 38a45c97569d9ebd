"""Choose the defaults of a budget from the reweighted fits of the development sets."""

import numpy as np
import pandas as pd

from case_studies import store
from case_studies.comparison import budgets, protocol


def gains(fits: pd.DataFrame) -> pd.DataFrame:
    """Candidates by sets: the score over that of the budget on κ, in millinats a row."""
    scores = {name: np.mean(list(group.scores), axis=0) for name, group in fits.groupby("set", sort=False)}
    index = pd.MultiIndex.from_tuples(budgets.CANDIDATES, names=budgets.Budget._fields)
    return 1000 * pd.DataFrame({name: x[:-1] - x[-1] for name, x in scores.items()}, index)


def tables(fits: pd.DataFrame) -> str:
    """Change one thing in the default at a time, and give the mean and the worst gain under each link."""
    table, rows = gains(fits), []
    links = pd.Series({name: budgets.LINKS[protocol.family(name)].name for name in table})
    for candidate in map(budgets.Budget._make, table.index):
        changed = [x for x in candidate._fields if getattr(candidate, x) != getattr(budgets.DEFAULT, x)]
        if len(changed) < 2:
            label = "".join(f"{x} {getattr(candidate, x):g}" for x in changed) or "the default"
            by_link = table.loc[candidate].groupby(links, sort=False).agg(_described)
            rows.append({"prior": label, "all": _signed(table.loc[candidate].mean()), **by_link})
    return store.markdown(pd.DataFrame(sorted(rows, key=lambda row: row["prior"].split()[0])))


def _described(row: pd.Series) -> str:
    return f"{_signed(row.mean())}, {_signed(row.min())} ({row.idxmin()})"


def _signed(value: float) -> str:
    return f"{value:+.1f}".replace("-", "−")
