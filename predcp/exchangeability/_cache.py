"""Keep finished fits on disk, under keys that name the rule, the data and the seeds."""

import json
import os
import sqlite3
from pathlib import Path
from typing import Any

from predcp.exchangeability._fingerprint import fingerprint

FILE_NAME = "fits-v1.sqlite"
"""The version changes with the layout or the meaning of what is stored, so older files are left unread."""


class Cache:
    """A table from key to JSON. SQLite makes each write atomic, also between runs that share the folder."""

    def __init__(self, folder: Any, rule: Any) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise TypeError(f"cache must be the path of a folder, not {folder!r}.")
        self._rule = fingerprint(rule)
        path = Path(folder).expanduser() / FILE_NAME
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=60)
            self._database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value TEXT)")
        except (OSError, sqlite3.Error) as error:
            raise ValueError(
                f"cache: cannot use {path} ({error}). Name a folder that can be written, or delete that file."
            ) from error

    def key(self, what: Any) -> str:
        return fingerprint((self._rule, what))

    def read(self, key: str) -> Any:
        row = self._database.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
        return None if row is None else json.loads(row[0])

    def write(self, entries: dict[str, Any]) -> None:
        rows = [(key, json.dumps(value)) for key, value in entries.items()]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()
