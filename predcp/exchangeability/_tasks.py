"""Define the units of a check's work, and how they are computed: here, or on an executor."""

import functools
import pickle
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, Protocol

import cloudpickle  # type: ignore[import-untyped]

from predcp.exchangeability._caller import Caller, Rule

_IN_FLIGHT = 1024


class Task(Protocol):
    """It carries its own seeds, so its items do not depend on where or when they are computed.

    The names of its module, class and fields are part of its key in the cache.
    """

    def strata(self) -> Sequence[Hashable]:
        """Return a label for each item, which those with the same data set and length of past share."""

    def items(self, caller: Caller, wanted: Sequence[int]) -> Iterator[Any]:
        """Yield these items, each a number or nested lists of them."""


@dataclass(eq=False)
class Entry:
    """An entry holds the first items of a task. `writer` is the earlier run that cached them, if one did."""

    task: Task
    key: str = ""
    items: list[Any] = field(default_factory=list)
    diagnostics: Counter[str] = field(default_factory=Counter)
    writer: str | None = None
    sealed: bool = True


type Wanted = Mapping[Entry, Sequence[int]]
type Arrivals = Iterator[tuple[Entry, list[Any], Mapping[str, int]]]
"""These are items as they are computed, with their diagnostics."""


def numbers(item: Any) -> list[float]:
    if isinstance(item, list | tuple):
        return [number for part in item for number in numbers(part)]
    return [] if item is None else [item + 0.0]


def compute_here(rule: Rule, wanted: Wanted) -> Arrivals:
    caller = Caller(rule)
    for entry, items in wanted.items():
        for item in entry.task.items(caller, items):
            yield entry, [item], caller.diagnostics
            caller.diagnostics.clear()


def compute_on(executor: Any, rule: Rule, wanted: Wanted) -> Arrivals:
    """While it waits, an entry arrives with no items each second, so that the caller can save."""
    pack: Any = (lambda value: value) if isinstance(executor, ThreadPoolExecutor) else _dump
    for batch in batched(wanted, _IN_FLIGHT):
        packed, running = pack(rule), {}
        try:
            for entry in batch:
                running[executor.submit(_work, packed, pack(entry.task), wanted[entry])] = entry
            while running:
                done, _ = wait(running, timeout=1, return_when=FIRST_COMPLETED)
                for future in sorted(done, key=lambda future: future.exception() is not None):
                    entry, (items, diagnostics) = running.pop(future), future.result()
                    yield entry, items, diagnostics
                yield entry, [], {}
        finally:
            for future in running:
                future.cancel()


def _work(rule: Any, task: Any, wanted: Sequence[int]) -> tuple[list[Any], Counter[str]]:
    if isinstance(rule, bytes):
        rule, task = _load_rule(rule), pickle.loads(task)
    caller = Caller(rule)
    return list(task.items(caller, wanted)), caller.diagnostics


_load_rule = functools.lru_cache(maxsize=4)(pickle.loads)
"""A worker keeps its rule between tasks, and with it whatever the rule has compiled."""


def _dump(value: Any) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise TypeError(
            f"executor: the rule or a function passed with it cannot be sent to another process ({error}). "
            "Use a ThreadPoolExecutor, or leave out executor."
        ) from error
