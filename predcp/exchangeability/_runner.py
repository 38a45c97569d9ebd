"""Run the tasks of a check, with progress and an optional cache."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np

from predcp._backend.inputs import warn
from predcp._backend.progress import Meter
from predcp.exchangeability import _adapted, _arguments, _spot_check, _tasks
from predcp.exchangeability._cache import Cache
from predcp.exchangeability._caller import Rule
from predcp.exchangeability._tasks import Arrivals, Entry, Task, Wanted

_MOST_OUTSIDE = 0.5


class _RuleChanged(Exception):
    """A cached fit has proved stale."""


class Runner:
    """A runner holds the rule and how to run it. `entropy` is the root of every random choice."""

    def __init__(self, rule: Rule, cache: Any, seed: _arguments.Seed, executor: Any) -> None:
        self._rule, self._folder, self._seed = _arguments.rule(rule), cache, seed
        self._executor = _arguments.executor(executor)
        self._cache: Cache | None = None
        self.entropy = _arguments.entropy(seed)
        self.abilities = _adapted.abilities(rule)
        self._tally: _adapted.Tally = Counter()

    @property
    def diagnostics(self) -> dict[str, int]:
        return _adapted.failures(self._tally)

    @property
    def outside_mass(self) -> float | None:
        return _adapted.outside_mass(self._tally)

    def complete[T](self, work: Callable[[], T], about: Any) -> T:
        """Do a check's work on these data. If a cached fit proves stale, the work starts again."""
        result = work() if self._folder is None else self._with_cache(work, about)
        if any(self.diagnostics.values()):
            warn(
                f"The rule's fits reported {describe(self.diagnostics)}, so the result may reflect failed "
                "inference. Reparameterise the model, or give the sampler more tuning."
            )
        if (outside := self.outside_mass or 0.0) > _MOST_OUTSIDE:
            warn(
                f"On average {outside:.0%} of the model's probability fell outside the outcomes, so the "
                "result describes answers that it seldom gives. Name the outcomes in the prefix, and check "
                "the template's spaces and the outcomes' capitals."
            )
        return result

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=stream))

    def run(self, tasks: Sequence[Task], label: str) -> list[list[Any]]:
        """Return the items of each task."""
        entries = [self._cache.load(task) if self._cache else Entry(task) for task in tasks]
        again = partial(self._compute, label="Checking the cache", done=0)
        if not _spot_check.passes(entries, again, self.abilities.agreement()):
            raise _RuleChanged
        rest = {entry: range(len(entry.items), len(entry.task.strata())) for entry in entries}
        missing = {entry: items for entry, items in rest.items() if items}
        for entry, items, diagnostics in self._compute(missing, label, sum(len(e.items) for e in entries)):
            entry.items += items
            if diagnostics:
                entry.diagnostics.update(diagnostics)
            if self._cache:
                self._cache.save(entry)
        for entry in entries:
            self._tally.update(entry.diagnostics)
        return [entry.items for entry in entries]

    def _with_cache[T](self, work: Callable[[], T], about: Any) -> T:
        self._cache = Cache(self._folder, self._rule, about)
        with closing(self._cache):
            if self._seed is None:
                self.entropy = self._cache.entropy(self.entropy)
            with suppress(_RuleChanged):
                return work()
            self._cache.drop()
            self._tally.clear()
            warn(
                "cache: the rule no longer gives the fits that were stored, so they are being made again. "
                "If nothing has changed, make the rule take all of its randomness from its seed."
            )
            return work()

    def _compute(self, wanted: Wanted, label: str, done: int) -> Arrivals:
        source = _tasks.compute_here if self._executor is None else partial(_tasks.compute_on, self._executor)
        with closing(Meter(label, done, done + sum(map(len, wanted.values())))) as meter:
            for arrival in source(self._rule, wanted):
                meter.advance(len(arrival[1]))
                yield arrival


def describe(diagnostics: Any) -> str:
    return ", ".join(f"{count} {name}" for name, count in diagnostics.items())
