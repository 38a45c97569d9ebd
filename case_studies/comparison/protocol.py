"""The protocol of the comparison, which was committed before any test set was fitted.

The sets are those of `sets.py`, and the priors those of `priors.py`. No default was chosen on these sets.
Every prior meets the same splits, with one sampler and one rule for refits. A set's score is the mean over
its splits. The summaries are over sets: the median and mean gain, the mean rank, and the worst loss to the
best prior.
"""

from collections.abc import Callable

import numpy as np

from case_studies.comparison.posterior import Prior
from case_studies.comparison.priors import Priors
from case_studies.comparison.sets import SETS
from case_studies.store import Record

OURS, ON_SDS = 'auto_prior(model, "all")', "auto_prior(model)"
PRIORS: dict[str, Callable[[Priors], Prior]] = {
    OURS: Priors.ours,
    "Bambi": lambda priors: priors.bambi,
    ON_SDS: Priors.ours_on_sds,
    "brms": Priors.brms,
    "R2D2": Priors.r2d2,
    "horseshoe": Priors.horseshoe,
    "PC": Priors.penalised_complexity,
}
"""Without groups `auto_prior(model)` has nothing to set, so there it takes Bambi's fit."""

FULL, FOLDS, MOST_SCORED = "full", 5, 400
SPLITS: dict[int | str, int] = {80: 4, 300: 2, FULL: 1}
"""Each round has so many splits of each size, and there is a round for each fold."""

CHAINS, WARMUP, DRAWS = 2, 300, 700
DEPTH = 7
"""A trajectory doubles at most so often, or a flat prior's improper posteriors would take hours."""
MOST_DIVERGENT, MOST_RHAT = 0.05, 1.05
"""A fit is stuck if more of any chain diverges, or any coefficient or effect has a larger split R-hat."""
REFIT = {"tune": 2 * WARMUP, "target_accept": 0.95}
"""A stuck fit is run once more with these settings and another seed, and that run counts, stuck or not."""
FLOOR = -20.0
"""No row scores less, in units of y's sd if y is continuous. Under a flat prior one could score −∞."""


def jobs(rounds: int = FOLDS) -> list[Record]:
    """Return the splits of all the sets, round by round, so that an unfinished run is balanced."""
    return [
        {"set": name, "rows": rows, "split": count * turn + split}
        for turn in range(rounds)
        for rows, count in SPLITS.items()
        for split in range(count)
        for name in SETS
    ]


def divide(size: int, rows: int | str, split: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to fit and to score. At full size, the split is the fold that is left out."""
    if rows == FULL:
        order, held = np.random.default_rng(0).permutation(size), np.arange(size) % FOLDS == split
        return order[~held], order[held]
    train, test = np.split(np.random.default_rng([int(rows), split]).permutation(size), [int(rows)])
    return train, test[:MOST_SCORED]
