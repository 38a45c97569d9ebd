"""Keep finished fits on disk, under keys that name the rule, the data and the seeds.

Beside each entry is a seal: its checksum, and the run that wrote it. A key can miss a change to the rule, but
what one run wrote is all from one rule, so it is audited as a whole, and dropped as a whole.
"""

import json
import os
import sqlite3
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from predcp.exchangeability._fingerprint import fingerprint
from predcp.exchangeability._tasks import Entry, Task, numbers

FILE_NAME = "fits-v1.sqlite"
"""The version changes with the layout or the meaning of what is stored, so older files are left unread."""
_SAVE_SECONDS = 1.0
"""A process that is killed outright loses the fits of this long, at most. An exception loses none."""


class Cache:
    """This maps keys to JSON. SQLite makes each write atomic, also between runs that share the folder."""

    def __init__(self, folder: Any, rule: Any, about: Any) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise TypeError(f"cache must be the path of a folder, not {folder!r}.")
        self._rule, self._path = fingerprint(rule), Path(folder).expanduser() / FILE_NAME
        # This key also stands for the writer of an entry with no seal, such as the first release's.
        self._study = fingerprint((self._rule, ("entropy", about)))
        self._run, self._trusted = uuid.uuid4().hex, True
        self._runs_used, self._saved_at = {self._run}, time.monotonic()
        self._unsaved: dict[str, Entry] = {}
        with self._explained():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, timeout=60)
            self._database.text_factory = bytes  # Text that is not UTF-8 then spoils only its own entry.
            self._database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value TEXT)")

    def entropy(self, fresh: int) -> int:
        """A run with no seed can resume only if it makes the same random choices again."""
        if type(stored := self._read(self._study)) is int and stored >= 0:
            return stored
        self._write({self._study: fresh})
        return fresh

    def load(self, task: Task) -> Entry:
        """An entry that is missing, damaged or dropped is empty."""
        key = fingerprint((self._rule, task))
        stored, seal = self._read(key), self._read(f"seal of {key}")
        run, checksum = map(str, seal if isinstance(seal, list) and len(seal) == 2 else (self._study, ""))
        intact = checksum == _checksum(key, run, stored) if checksum else _is_entry(stored, task)
        if not (self._trusted and intact) or self._read(f"dropped {run}"):
            return Entry(task, key)
        self._runs_used.add(run)
        writer = None if run == self._run else run
        return Entry(task, key, stored["items"], Counter(stored["diagnostics"]), writer, bool(checksum))

    def save(self, entry: Entry) -> None:
        self._unsaved[entry.key] = entry
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self._flush()

    def drop(self) -> None:
        """Drop all that was written by the runs used so far, and read no more."""
        self._write({f"dropped {run}": True for run in self._runs_used})
        self._run, self._trusted, self._unsaved = uuid.uuid4().hex, False, {}

    def close(self) -> None:
        with closing(self._database):
            self._flush()

    def _flush(self) -> None:
        rows: dict[str, Any] = {}
        for key, entry in self._unsaved.items():
            rows[key] = {"items": entry.items, "diagnostics": entry.diagnostics}
            rows[f"seal of {key}"] = self._run, _checksum(key, self._run, rows[key])
        self._write(rows)
        self._unsaved, self._saved_at = {}, time.monotonic()

    def _read(self, key: str) -> Any:
        with self._explained():
            row = self._database.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
        with suppress(TypeError, ValueError):  # There is no row, or it is not JSON.
            return json.loads(row[0])

    def _write(self, values: dict[str, Any]) -> None:
        rows = [(key, json.dumps(value)) for key, value in values.items()]
        with self._explained(), self._database:
            self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeError) as error:  # SQLite's messages can quote damaged text.
            raise ValueError(
                f"cache: cannot use {self._path} ({error}). If that file is damaged, delete it, and the fits "
                "will be made again. Otherwise name a folder that can be written."
            ) from error


def _checksum(*content: Any) -> str:
    return fingerprint(json.dumps(content))


def _is_entry(stored: Any, task: Task) -> bool:
    with suppress(AttributeError, KeyError, TypeError):
        shapes = {(type(item) is list, len(numbers(item))) for item in stored["items"]}
        counted = all(type(count) is int for count in stored["diagnostics"].values())
        return len(shapes) == 1 and counted and len(stored["items"]) <= len(task.strata())
    return False
