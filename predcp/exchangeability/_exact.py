"""Fit a rule that ignores the order of its past to every subset of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from predcp.exchangeability import _lattice
from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import Caller, rule_seeds
from predcp.exchangeability._estimate import Analysis, Figures, is_rounding, mean_of
from predcp.exchangeability._orderings import ORDERS, SHARED_SEEDS, Ordering, listed
from predcp.exchangeability._runner import Runner

MOST_ROWS = 16
_PROBES = 8
_CHUNK = 32


@dataclass(frozen=True, eq=False)
class Subsets:
    """This task scores, for each bit mask, every row outside it given the rows in it, which score zero."""

    data: Data
    masks: list[int]
    seed: int
    dataset: int

    def strata(self) -> list[tuple[int, int]]:
        return [(self.dataset, mask.bit_count()) for mask in self.masks]

    def items(self, caller: Caller, wanted: Sequence[int]) -> Iterator[list[float]]:
        n = len(self.data)
        for mask in (self.masks[item] for item in wanted):
            inside = (mask >> np.arange(n) & 1).astype(bool)
            past, rest = np.flatnonzero(inside), np.flatnonzero(~inside)
            scores = np.zeros(n)
            # With no past, a prior may read the rows to be predicted, so they come singly as in an ordering.
            for rows in [rest] if mask else rest[:, None]:
                where = partial(self._where, past)
                scores[rows] = caller.score(self.data[past], self.data[rows], self.seed, where)
            yield scores.tolist()

    def _where(self, past: np.ndarray) -> str:
        rows = f"rows {listed(past)} of data set {self.dataset}"
        return f"step {len(past) + 1} of the orderings that begin with {rows}"


def probe(runner: Runner, datasets: Sequence[Data], first: int) -> bool:
    """Refuse a rule that is seen to use the order of its past. Return whether it uses its seed."""
    seeded, agreement = False, runner.abilities.agreement()
    for d, data in enumerate(datasets):
        rng, (seed, other_seed) = runner.rng(d, ORDERS), rule_seeds(runner.rng(d, SHARED_SEEDS), 2)
        orders = [np.arange(len(data))[::-1], *(rng.permutation(len(data)) for _ in range(_PROBES - 1))]
        walks = [Ordering(data, order, seed, first, d, p) for p, order in enumerate(orders)]
        masks = [np.cumsum([0, *(1 << order[:-1])])[first:].tolist() for order in orders]
        subsets = [Subsets(data, prefixes, seed, d) for prefixes in masks]
        again, *items = runner.run([replace(walks[0], seed=other_seed), *walks, *subsets], "Trial fits")
        seeded |= again != items[0]
        for order, in_order, as_subsets in zip(orders, items[:_PROBES], items[_PROBES:], strict=True):
            from_subsets = np.array(as_subsets)[np.arange(len(in_order)), order[first:]]
            agree = np.isclose(in_order, from_subsets, rtol=agreement, atol=agreement)
            if not agree.all():
                past = first + int(agree.argmin())
                raise ValueError(
                    "exact=True needs a rule that ignores the order of its past, and which other rows "
                    f"it is asked about. This one's score of row {order[past]} changed when rows "
                    f"{listed(order[:past])} were sorted and it predicted all the rest at once. "
                    "Use exact=False, or if the rule is random, make it use its seed."
                )
    return seeded


def deterministic(runner: Runner, datasets: Sequence[Data], first: int) -> Analysis:
    tables = [_tables(runner, data, d, 1, first)[0] for d, data in enumerate(datasets)]
    found = [_lattice.figures(table) for table in tables]
    differ = any(
        _lattice.is_possible(table) if one.zeros else not is_rounding(one.order.value**0.5, one.mean.value)
        for one, table in zip(found, tables, strict=True)
    )
    return Analysis(
        found, float(np.mean([one.order.value for one in found])), float(not differ), "all orderings"
    )


def refine(runner: Runner, datasets: Sequence[Data], sampled: Analysis, seeds: int, first: int) -> Analysis:
    """For a rule that uses its seed, find the mean and the variance exactly for each of a few seeds."""

    def refined(figures: Figures, data: Data, d: int) -> Figures:
        found = [_lattice.figures(table) for table in _tables(runner, data, d, seeds, first)]
        for one in (figures, *found):
            if one.zeros:
                return one
        mean, variance = mean_of([x.mean.value for x in found]), mean_of([x.order.value for x in found])
        return replace(figures, mean=mean, fixed_seed=variance)

    found = [refined(sampled.datasets[d], data, d) for d, data in enumerate(datasets)]
    bound = np.inf if any(one.zeros for one in found) else sampled.bound
    design = f"{sampled.design}; the mean and the fixed-seed variance over all orderings, for {seeds} seeds"
    return Analysis(found, bound, sampled.p_value, design)


def _tables(runner: Runner, data: Data, d: int, seeds: int, first: int) -> np.ndarray:
    n = len(data)
    masks = list(range(first, 2**n - 1))
    tasks = [
        Subsets(data, masks[start : start + _CHUNK], seed, d)
        for seed in rule_seeds(runner.rng(d, SHARED_SEEDS), seeds)
        for start in range(0, len(masks), _CHUNK)
    ]
    scores = np.concatenate(runner.run(tasks, "Subsets")).reshape(seeds, len(masks), n)
    return np.pad(scores, [(0, 0), (first, 1), (0, 0)])
