"""The sets, their division, the priors and the fits of the comparison.

The defaults of a budget are chosen on the development sets, with the help of `screen.py`. The test sets are
fitted once, afterwards. They were divided by family and number of components, before any test set was fitted.
"""

from itertools import product

from case_studies.multilevel_catalogue import ENTRIES
from case_studies.store import Record

DEVELOPMENT = [
    *("Dyestuff", "Pastes", "Penicillin", "sleepstudy", "radon", "oats", "Assay"),
    *("VerbAgg", "bacteria", "nassCDS", "Arrests", "cbpp", "esoph", "soup", "wine"),
    *(
        "grouseticks",
        "epil",
        "Insurance",
        "Insurance totals",
        "Arabidopsis",
        "coop",
        "GasolineYield",
        "polls",
    ),
]
TEST = [
    *("RatPupWeight", "cake", "Machines", "Orthodont", "Oxide", "barley", "mpg"),
    *("Greene", "respiratory", "Chile", "CES11", "cane", "snails", "knowledge", "arthritis"),
    *("prussian", "dja", "medpar", "Suicide", "quine", "Affairs", "tinting", "Sacramento", "elections"),
]
IDLE = ["Dyestuff2", *(f"{name} shuffled" for name in ("sleepstudy", "bacteria", "wine", "coop", "polls"))]
"""Sets whose groups explain nothing. Published sets seldom are, so without these the screen would reward a
prior that rules it out."""
WITH_SLOPES = ["sleepstudy", "radon", "Orthodont", "mpg", "respiratory", "prussian", "elections"]
MANY = 5
"""A model with so many components or more is reported apart."""

OURS = "auto_prior"
"""This is the budget on κ that `divergence="kl"` gives. Only the screen has the default."""
RIVALS = ["Bambi", "brms", "PC", "PredCP each"]
SCREEN = "screen"
"""One fit under a wide budget, which is reweighted to every candidate."""

ROWS, MOST_SCORED, FOLDS = 80, 400, 5
"""A subsample fits half of the rows, up to `ROWS`. A full fit leaves out one fold of `FOLDS`."""
UNITS = 1000
SIMULATED = [f"{family} {count}" for family in ("normal", "bernoulli", "poisson") for count in (2, 6)]

PARTS = {
    "screen": (DEVELOPMENT + IDLE, 8),
    "small": (TEST, 12),
    "full": (TEST, FOLDS),
    "units": (WITH_SLOPES, 6),
    "coverage": (SIMULATED, 25),
}
"""The sets of each part, and the splits of each set."""


def family(name: str) -> str:
    return name.split()[0] if name in SIMULATED else ENTRIES[name.removesuffix(" shuffled")].family


def jobs(part: str, quick: bool = False) -> list[Record]:
    """Split by split, so that an unfinished part is balanced."""
    sets, splits = (["poisson 2"], 2) if quick else PARTS[part]
    first = 100 if part == "screen" else 0
    warmup, draws = (100, 100) if quick else (300, 500)
    return [
        {"set": name, "full": part == "full", "split": split, "prior": prior, "units": units}
        | {"warmup": warmup, "draws": 3 * draws if prior == SCREEN else draws}
        for split, name in product(range(first, first + splits), sets)
        for prior in ([SCREEN] if part == "screen" else [*RIVALS, OURS])
        for units in ([1, UNITS] if part == "units" else [1])
    ]
