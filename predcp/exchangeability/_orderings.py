"""Score a rule along sampled orderings of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np

from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import Caller, rule_seeds
from predcp.exchangeability._runner import Runner

ORDERS, SHARED_SEEDS, OWN_SEEDS, SHUFFLES = range(4)
"""The random streams are separate, so a longer run begins with the same orderings, and reuses a cache."""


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
            yield caller.score(rows[:past], rows[past : past + 1], self.seed, partial(self.where, past))[0]

    def where(self, past: int | None = None) -> str:
        if past is None:
            return f"ordering {self.number} of data set {self.dataset}"
        rows = f"row {self.order[past]} from rows {listed(self.order[:past])}"
        return f"ordering {self.number}, step {past + 1} of data set {self.dataset} (predicting {rows})"


@dataclass(frozen=True, eq=False)
class Passes:
    """This task holds orderings of one data set, for a rule that scores them whole. Each is one item."""

    orderings: tuple[Ordering, ...]

    def strata(self) -> list[int]:
        return [ordering.dataset for ordering in self.orderings]

    def items(self, caller: Caller, wanted: Sequence[int]) -> Iterator[list[float]]:
        chosen = [self.orderings[item] for item in wanted]
        sequences, seeds = [x.data[x.order] for x in chosen], [x.seed for x in chosen]
        return caller.along(sequences, seeds, chosen[0].first, lambda k, past=None: chosen[k].where(past))


@dataclass(frozen=True, eq=False)
class Scores:
    """These are the log scores of one data set. The last axis is the step, and a skipped step scores zero."""

    orders: np.ndarray
    cells: np.ndarray
    """Its axes are orderings and replicates. With several replicates, each cell has a seed of its own."""
    shared: np.ndarray
    """This is one more run of each ordering, in which ordering p has seed number p % groups."""
    groups: int
    seeded: bool
    """This says whether the seed changed any score."""


def sample(
    runner: Runner, datasets: Sequence[Data], permutations: int, replicates: int, first: int
) -> list[Scores]:
    plans = [_plan(runner, data, d, permutations, replicates, first) for d, data in enumerate(datasets)]
    if not runner.abilities.uses_seed:
        plans = [plan[:permutations] for plan in plans]
    items = _run(runner, plans)
    results = []
    for plan in plans:
        scores = np.pad([next(items) for _ in plan], [(0, 0), (first, 0)])
        shared, own = scores[:permutations], scores[permutations:]
        if replicates == 1:
            cells, seeded = shared[:, None], bool((own != shared[0]).any())
        else:
            cells = own.reshape(permutations, replicates, -1)
            seeded = bool((cells != shared[:, None]).any())
        orders = np.array([task.order for task in plan[:permutations]])
        results.append(Scores(orders, cells, shared, _groups(permutations, replicates), seeded))
    return results


def listed(values: Sequence[float] | np.ndarray) -> str:
    return np.array2string(np.asarray(values), separator=", ", threshold=20, max_line_width=10_000)


def _run(runner: Runner, plans: Sequence[Sequence[Ordering]]) -> Iterator[list[float]]:
    if not runner.abilities.batch:
        return iter(runner.run([task for plan in plans for task in plan], "Fits"))
    tasks = [Passes(batch) for plan in plans for batch in batched(plan, runner.abilities.batch)]
    return (scores for items in runner.run(tasks, "Orderings") for scores in items)


def _plan(
    runner: Runner, data: Data, d: int, permutations: int, replicates: int, first: int
) -> list[Ordering]:
    """Return the runs with shared seeds; then the cells, or with one replicate one run with another seed."""
    rng = runner.rng(d, ORDERS)
    orders = [rng.permutation(len(data)) for _ in range(permutations)]
    shared = rule_seeds(runner.rng(d, SHARED_SEEDS), _groups(permutations, replicates))
    own = [rule_seeds(runner.rng(d, OWN_SEEDS, r), permutations) for r in range(replicates)]
    runs = [(p, shared[p % len(shared)]) for p in range(permutations)]
    runs += [(p, seeds[p]) for p in range(permutations if replicates > 1 else 1) for seeds in own]
    return [Ordering(data, orders[p], seed, first, d, p) for p, seed in runs]


def _groups(permutations: int, replicates: int) -> int:
    """Return as many shared seeds as replicates, if each can have two orderings."""
    return min(replicates, permutations // 2)
