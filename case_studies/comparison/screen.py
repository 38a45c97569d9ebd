"""Choose the defaults of a budget from the reweighted fits of the development sets."""

import numpy as np
import pandas as pd

from case_studies import store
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


def tables(fits: pd.DataFrame) -> str:
    """Each concentration with the default priors on κ, and then those priors beside the rule's choice."""
    table, components = gains(fits), fits.groupby("set").components.first()
    defaults = {name: budgets.default(protocol.family(name)) for name in table}
    by_shares = []
    for c in budgets.CONCENTRATIONS:
        row = pd.Series({name: table[name][x._replace(concentration=c)] for name, x in defaults.items()})
        many = row[components[row.index] >= protocol.MANY].mean()
        by_shares.append(
            {"concentration": f"{c:g}", **_described(row), f"{protocol.MANY}+ components": _signed(many)}
        )

    by_link, links = [], pd.Series({name: budgets.LINKS[protocol.family(name)].name for name in table})
    for link, names in links.groupby(links, sort=False):
        default, own = defaults[names.index[0]], table[names.index]
        chosen = choose(own.xs(default.concentration, level="concentration", drop_level=False))
        shown = {"default": default, "the rule's": chosen, "half-Cauchy": default._replace(a=0.5, b=0.5)}
        for label, (a, b, c) in shown.items():
            by_link.append(
                {"link": link, "prior": f"{label}, R2({a:g}, {b:g})", **_described(own.loc[a, b, c])}
            )
    return "\n\n".join(store.markdown(pd.DataFrame(rows)) for rows in (by_shares, by_link))


def _described(row: pd.Series) -> dict[str, str]:
    return {"mean": _signed(row.mean()), "worst": f"{_signed(row.min())} ({row.idxmin()})"}


def _signed(value: float) -> str:
    return f"{value:+.1f}".replace("-", "−")
