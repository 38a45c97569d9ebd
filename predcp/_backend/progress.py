"""Show how far long work has come, on standard error."""

import time
from collections.abc import Collection, Iterator
from contextlib import closing

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_BAR_SECONDS = 0.25
_LOG_SECONDS = 30.0


class Meter:
    """A meter shows a bar in a terminal or notebook, and now and then a line in a log, unless work is quick.

    It has no thread of its own, so a process pool can fork safely.
    """

    def __init__(self, label: str, done: int, total: int | None) -> None:
        self._label, self._done, self._total = label, done, total
        self._console = Console(stderr=True)
        self._live = self._console.is_terminal or self._console.is_jupyter
        self._interval = _BAR_SECONDS if self._live else _LOG_SECONDS
        self._due = time.monotonic() + self._interval
        self._bar: Progress | None = None

    def advance(self, steps: int) -> None:
        self._done += steps
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + self._interval
        if not self._live:
            self._console.print(f"{self._label}: {self._done} of {self._total or '?'}", highlight=False)
            return
        if self._bar is None:
            self._bar = Progress(
                *Progress.get_default_columns(),
                MofNCompleteColumn(),
                console=self._console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(self._label, total=self._total, completed=self._done)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=self._done, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()


def track[T](items: Collection[T], label: str) -> Iterator[T]:
    with closing(Meter(label, 0, len(items))) as meter:
        for item in items:
            yield item
            meter.advance(1)
