"""Make some cached fits again, to learn whether the rule still gives them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from predcp.exchangeability._tasks import Arrivals, Entry, Wanted, numbers

_ONE_IN = 10
_FRACTIONS = np.arange(1, 11) * (np.sqrt(5) - 1) / 2 % 1
"""A stratum is sampled here: evenly, with no period, and not at its ends, where pasts may be constant."""
_LONG_ENTRY = 5


def passes(entries: Sequence[Entry], compute: Callable[[Wanted], Arrivals], agreement: float) -> bool:
    chosen = _choose([entry for entry in entries if entry.writer])
    fresh: dict[Entry, list[float]] = {entry: [] for entry in chosen}
    for entry, items, _ in compute(chosen):
        fresh[entry] += numbers(items)
    return all(_agree(numbers([x.items[i] for i in chosen[x]]), fresh[x], agreement) for x in chosen)


def _agree(old: list[float], new: list[float], agreement: float) -> bool:
    """A statistic that is always tiny is judged in its own units."""
    unit = min(1, max(map(abs, old), default=0))
    return len(old) == len(new) and np.allclose(old, new, agreement, agreement * unit, equal_nan=True)


def _choose(entries: Sequence[Entry]) -> Wanted:
    """Take an even spread of each stratum that each run wrote.

    That comes to whole orderings, so it meets every row and every length of past. Entries with no seal may
    each be from another rule, so each long one gives its last item too.
    """
    strata, chosen = defaultdict(list), defaultdict(set)
    for entry in entries:
        for item, stratum in enumerate(entry.task.strata()[: len(entry.items)]):
            strata[entry.writer, stratum].append((entry, item))
        if not entry.sealed and len(entry.items) >= _LONG_ENTRY:
            chosen[entry].add(len(entry.items) - 1)
    for places in strata.values():
        for fraction in _FRACTIONS[: math.ceil(len(places) / _ONE_IN)]:
            entry, item = places[int(fraction * len(places))]
            chosen[entry].add(item)
    return {entry: sorted(items) for entry, items in chosen.items()}
