"""Score a rule along sampled orderings of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import Caller, rule_seeds
from predcp.exchangeability._runner import Runner

ORDERS, SHARED_SEEDS, OWN_SEEDS, SHUFFLES = range(4)
"""Separate random streams, so that a longer run begins with the same orderings, and reuses a cache."""


@dataclass(frozen=True, eq=False)
class Ordering:
    """Predict each row from those before it. The seed is the same at every step: it picks one rule."""

    data: Data
    order: np.ndarray
    seed: int
    first: int
    dataset: int
    number: int

    def strata(self) -> list[tuple[int, int]]:
        return [(self.dataset, past) for past in range(self.first, len(self.order))]

    def items(self, caller: Caller, wanted: Sequence[int]) -> Iterator[float]:
        rows = self.data[self.order]
        for past in (self.first + item for item in wanted):
            yield caller.score(rows[:past], rows[past : past + 1], self.seed, partial(self._where, past))[0]

    def _where(self, past: int) -> str:
        rows = f"row {self.order[past]} from rows {listed(self.order[:past])}"
        return f"ordering {self.number}, step {past + 1} of data set {self.dataset} (predicting {rows})"


@dataclass(frozen=True, eq=False)
class Scores:
    """The log scores of one data set. The last axis is the step, and a skipped step scores zero."""

    orders: np.ndarray
    cells: np.ndarray
    """Orderings by replicates. With several replicates, each cell has a seed of its own."""
    shared: np.ndarray
    """One more run of each ordering, in which ordering p has seed number p % groups."""
    groups: int
    seeded: bool
    """Whether the seed changed any score."""


def sample(
    runner: Runner, datasets: Sequence[Data], permutations: int, replicates: int, first: int
) -> list[Scores]:
    plans = [_plan(runner, data, d, permutations, replicates, first) for d, data in enumerate(datasets)]
    items = iter(runner.run([task for plan in plans for task in plan], "Fits"))
    results = []
    for plan in plans:
        scores = np.pad([next(items) for _ in plan], [(0, 0), (first, 0)])
        shared, own = scores[:permutations], scores[permutations:]
        if replicates == 1:
            cells, seeded = shared[:, None], not np.array_equal(own[0], shared[0])
        else:
            cells = own.reshape(permutations, replicates, -1)
            seeded = bool((cells != shared[:, None]).any())
        orders = np.array([task.order for task in plan[:permutations]])
        results.append(Scores(orders, cells, shared, _groups(permutations, replicates), seeded))
    return results


def listed(values: Sequence[float] | np.ndarray) -> str:
    return np.array2string(np.asarray(values), separator=", ", threshold=20, max_line_width=10_000)


def _plan(
    runner: Runner, data: Data, d: int, permutations: int, replicates: int, first: int
) -> list[Ordering]:
    """The runs with shared seeds; then the cells, or with one replicate a single run with another seed."""
    rng = runner.rng(d, ORDERS)
    orders = [rng.permutation(len(data)) for _ in range(permutations)]
    shared = rule_seeds(runner.rng(d, SHARED_SEEDS), _groups(permutations, replicates))
    own = [rule_seeds(runner.rng(d, OWN_SEEDS, r), permutations) for r in range(replicates)]
    runs = [(p, shared[p % len(shared)]) for p in range(permutations)]
    runs += [(p, seeds[p]) for p in range(permutations if replicates > 1 else 1) for seeds in own]
    return [Ordering(data, orders[p], seed, first, d, p) for p, seed in runs]


def _groups(permutations: int, replicates: int) -> int:
    """As many shared seeds as replicates, if each can have two orderings."""
    return min(replicates, permutations // 2)
