"""Run tasks here or on an executor, with progress and an optional cache.

A task carries its own seeds, so its values do not depend on where or when it runs.
"""

import functools
import pickle
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from predcp._backend.progress import Meter
from predcp.exchangeability import _arguments
from predcp.exchangeability._cache import Cache
from predcp.exchangeability._caller import Caller
from predcp.exchangeability._predictive import Rule

_SAVE_SECONDS = 1.0
"""A process that is killed outright loses the fits of this long, at most. An exception loses none."""
_IN_FLIGHT = 1024


class Task(Protocol):
    def __len__(self) -> int: ...

    def items(self, caller: Caller, start: int) -> Iterator[Any]:
        """Yield what JSON can hold, from item `start` on."""


@dataclass
class _Output:
    items: list[Any] = field(default_factory=list)
    diagnostics: dict[str, int] = field(default_factory=dict)


class Runner:
    """The rule, and how to run it. `entropy` is the root of every random choice."""

    def __init__(self, rule: Rule, *, about: Any, seed: _arguments.Seed, cache: Any, executor: Any) -> None:
        _arguments.rule(rule)
        self._rule = rule
        self._executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
        if executor is not None and not hasattr(self._executor, "submit"):
            raise TypeError(
                f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}. "
                "For two processes, pass ProcessPoolExecutor(2)."
            )
        self.entropy = _arguments.entropy(seed)
        self.diagnostics: Counter[str] = Counter()
        self._cache = None if cache is None else Cache(cache, rule)
        if self._cache is not None and seed is None:
            # A run with no seed can resume only if it makes the same random choices again.
            key = self._cache.key(("entropy", about))
            self.entropy = self._cache.read(key) or self.entropy
            self._cache.write({key: self.entropy})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        if self._cache is not None:
            self._cache.close()
        if failure is None and any(self.diagnostics.values()):
            warn(
                f"The rule's fits reported {describe(self.diagnostics)}, so the result may reflect failed "
                "inference. Reparameterise the model, or give the sampler more tuning."
            )

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=stream))

    def run(self, tasks: Sequence[Task], label: str) -> list[list[Any]]:
        """Return the items of each task."""
        ledger = _Ledger(tasks, self._cache, label)
        with closing(ledger):
            if self._executor is None:
                self._run_here(tasks, ledger)
            elif unfinished := ledger.unfinished():
                self._run_on_executor(tasks, ledger, unfinished)
        for output in ledger.outputs:
            self.diagnostics.update(output.diagnostics)
        return [output.items for output in ledger.outputs]

    def _run_here(self, tasks: Sequence[Task], ledger: "_Ledger") -> None:
        for index in ledger.unfinished():
            caller = Caller(self._rule)
            for item in tasks[index].items(caller, len(ledger.outputs[index].items)):
                ledger.add(index, [item], caller.diagnostics)
                caller.diagnostics.clear()

    def _run_on_executor(self, tasks: Sequence[Task], ledger: "_Ledger", unfinished: list[int]) -> None:
        submit = self._submitter()
        waiting = unfinished[::-1]
        running: dict[Future, int] = {}
        try:
            while waiting or running:
                while waiting and len(running) < _IN_FLIGHT:
                    index = waiting.pop()
                    running[submit(tasks[index], len(ledger.outputs[index].items))] = index
                done, _ = wait(running, timeout=_SAVE_SECONDS, return_when=FIRST_COMPLETED)
                ledger.tick(0)
                for future in sorted(done, key=running.__getitem__):
                    ledger.add(running.pop(future), *future.result())
        finally:
            for future, index in running.items():
                if not future.cancel() and future.done() and future.exception() is None:
                    ledger.add(index, *future.result())

    def _submitter(self) -> Callable[[Task, int], Future]:
        if isinstance(self._executor, ThreadPoolExecutor):
            return lambda task, start: self._executor.submit(_work, self._rule, task, start)
        rule = _dump(self._rule)
        return lambda task, start: self._executor.submit(_work_from_bytes, rule, _dump(task), start)


class _Ledger:
    """What each task has given so far, kept in step with the cache and the progress bar."""

    def __init__(self, tasks: Sequence[Task], cache: Cache | None, label: str) -> None:
        self._cache, self._sizes = cache, [len(task) for task in tasks]
        self._keys = [cache.key(task) for task in tasks] if cache else []
        stored = [cache.read(key) for key in self._keys] if cache else [None] * len(tasks)
        self.outputs = [_Output(**(entry or {})) for entry in stored]
        self._meter = Meter(label, sum(len(output.items) for output in self.outputs), sum(self._sizes))
        self._unsaved: set[int] = set()
        self._saved_at = time.monotonic()

    def unfinished(self) -> list[int]:
        return [index for index, size in enumerate(self._sizes) if len(self.outputs[index].items) < size]

    def add(self, index: int, items: list[Any], diagnostics: Counter[str]) -> None:
        output = self.outputs[index]
        output.items += items
        for name, count in diagnostics.items():
            output.diagnostics[name] = output.diagnostics.get(name, 0) + count
        self._unsaved.add(index)
        self.tick(len(items))

    def tick(self, steps: int) -> None:
        self._meter.advance(steps)
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self._save()

    def close(self) -> None:
        self._meter.close()
        self._save()

    def _save(self) -> None:
        if self._cache is not None and self._unsaved:
            self._cache.write({self._keys[index]: vars(self.outputs[index]) for index in self._unsaved})
        self._unsaved.clear()
        self._saved_at = time.monotonic()


def describe(diagnostics: Any) -> str:
    return ", ".join(f"{count} {name}" for name, count in diagnostics.items())


def warn(message: str) -> None:
    """Attribute the warning to the user's own line."""
    warnings.warn(message, stacklevel=2, skip_file_prefixes=(str(Path(__file__).parent),))


def _work(rule: Rule, task: Task, start: int) -> tuple[list[Any], Counter[str]]:
    caller = Caller(rule)
    return list(task.items(caller, start)), caller.diagnostics


def _work_from_bytes(rule: bytes, task: bytes, start: int) -> tuple[list[Any], Counter[str]]:
    return _work(_load_rule(rule), pickle.loads(task), start)


@functools.lru_cache(maxsize=4)
def _load_rule(pickled: bytes) -> Rule:
    """A worker keeps its rule between tasks, and with it whatever the rule has compiled."""
    return pickle.loads(pickled)


def _dump(value: Any) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise TypeError(
            f"executor: the rule or a function passed with it cannot be sent to another process ({error}). "
            "Use a ThreadPoolExecutor, or leave out executor."
        ) from error
