"""The sets, the priors and the rule of choice."""

import re
from typing import NamedTuple

import pandas as pd

from case_studies.store import Record

SETS = {
    "identity": ["Dyestuff", "Dyestuff2", "Pastes", "Penicillin", "sleepstudy", "oats"],
    "logit": ["cbpp", "VerbAgg", "bacteria", "esoph", "nassCDS"],
    "log": ["grouseticks", "epil", "Insurance", "Insurance totals", "Arabidopsis", "coop"],
}
ROWS = 80
MORE_ROWS = {"nassCDS": 200, "Arabidopsis": 200}
"""The sets with five or more components and rows to spare are fitted at a second size."""
SLOW = {"coop": 3, "grouseticks": 2, "Insurance totals": 2}
"""These are fitted on one split in so many."""

BASELINE = "half-normal"
RIVALS = [BASELINE, "half-t", "PC"]
SCREEN = "screen"
"""One fit under a wide prior on the total, reweighted to every candidate."""

_KAPPA_PRIORS = [
    *(f"R2({a}, {b})" for a in (0.5, 1) for b in (0.1, 0.25, 0.5, 1, 3, 5)),
    *(f"Tail(0.5, {prob})" for prob in (0.9, 0.5, 0.1, 0.01, 0.001, 0.0001)),
    "LogCauchy(-2, 1)",
    "LogCauchy(0, 1)",
]
_FORMS = ["kl {}", "fisher {}", "kl {} fixed", "fisher {} fixed"]
CANDIDATES = {
    link: [form.format(prior) for form in forms for prior in _KAPPA_PRIORS]
    for link, forms in {"identity": _FORMS[:1], "logit": _FORMS, "log": _FORMS}.items()
}
FINALISTS = {
    "identity": ["kl R2(0.5, 0.5)", "kl R2(0.5, 0.25)", "kl R2(0.5, 0.1)"],
    "logit": [
        "kl R2(0.5, 0.5)",
        "kl R2(0.5, 5)",
        "kl R2(0.5, 10)",
        "kl Tail(0.5, 0.01)",
        "kl Tail(0.5, 0.01) fixed",
        "fisher R2(0.5, 3)",
        "fisher Tail(0.5, 0.01)",
        "fisher Tail(0.5, 0.1) fixed",
    ],
    "log": ["kl R2(0.5, 0.5)", "kl R2(0.5, 0.25)"],
}
"""The released default and the best of the screen; for the logit, where forms differ, some of each."""


class Budget(NamedTuple):
    """A candidate, as the Stan program takes it."""

    kind: int
    first: float
    second: float
    fisher: int
    fixed: int

    @classmethod
    def named(cls, name: str) -> "Budget":
        divergence, kind, a, b, fixed = re.fullmatch(r"(\w+) (\w+)\((.+), (.+)\)( fixed)?", name).groups()
        kind = 1 + ["R2", "Tail", "LogCauchy"].index(kind)
        return cls(kind, float(a), float(b), int(divergence == "fisher"), int(bool(fixed)))


def jobs(links: list[str], splits: int, screen: bool, quick: bool) -> list[Record]:
    """Split by split, so that an unfinished study is balanced."""
    return [
        {
            "link": link,
            "set": name,
            "rows": rows,
            "split": split,
            "prior": prior,
            "draws": 100 if quick else 500,
        }
        | ({"candidates": CANDIDATES[link]} if prior == SCREEN else {})
        for split in range(splits)
        for link in links
        for name in (["generated"] if quick else SETS[link])
        if split % SLOW.get(name, 1) == 0
        for rows in [ROWS, *([MORE_ROWS[name]] if name in MORE_ROWS else [])]
        for prior in ([BASELINE, SCREEN] if screen else RIVALS + FINALISTS[link])
    ]


def choose(summary: pd.DataFrame) -> str:
    """The rule, for a table by prior of `mean` and `worst` scores, in millinats a row, and `divergent` draws.

    Of the budgets with a random offset, keep those with at most twice the divergences of half-normal priors
    (or, failing any, the one with fewest). Of those, keep the ones within 5 of the best worst score. Then
    take the best mean.
    """
    budgets = summary[[name not in RIVALS and not Budget.named(name).fixed for name in summary.index]]
    calm = budgets[budgets.divergent <= max(2 * summary.divergent[BASELINE], budgets.divergent.min())]
    return calm[calm.worst >= calm.worst.max() - 5]["mean"].idxmax()
