"""Attempts on disk, each saved as it ends. Nothing is ever overwritten."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from torchwhen.common.errors import TorchwhenError
from torchwhen.model.attempt import Attempt, Inputs

FORMAT_VERSION = 1
FILE_NAME = "results.sqlite"

# A series is the attempts that belong together. `--fresh` starts a new one, and the latest counts.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS attempts (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    series INTEGER NOT NULL,
    inputs TEXT NOT NULL,
    attempt TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS attempts_by_key ON attempts (key, series);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_ATTEMPT = TypeAdapter(Attempt)


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        with self._guarded():
            self._database = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._database.executescript(_SCHEMA)
        if version > FORMAT_VERSION:
            self.close()
            raise TorchwhenError(
                f"{path} is in format {version}, from a newer torchwhen. Upgrade, or set"
                " TORCHWHEN_CACHE to another folder."
            )

    def latest(self, key: str) -> tuple[int, list[tuple[Attempt, Inputs]]]:
        """The latest series' number, and its attempts in the order in which they ended."""
        query = """
            SELECT series, attempt, inputs FROM attempts
            WHERE key = :key AND series = (SELECT max(series) FROM attempts WHERE key = :key)
            ORDER BY id
        """
        with self._guarded():
            rows = self._database.execute(query, {"key": key}).fetchall()
        attempts = [(_ATTEMPT.validate_json(text), json.loads(seen)) for _, text, seen in rows]
        return rows[0][0] if rows else 0, attempts

    def add(self, key: str, series: int, attempt: Attempt, inputs: Inputs) -> None:
        row = (
            key,
            series,
            json.dumps(inputs),
            _ATTEMPT.dump_json(attempt, exclude_defaults=True).decode(),
        )
        with self._guarded():
            self._database.execute("INSERT INTO attempts VALUES (NULL, ?, ?, ?, ?)", row)

    def count(self) -> int:
        with self._guarded():
            return int(self._database.execute("SELECT count(*) FROM attempts").fetchone()[0])

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            raise TorchwhenError(f"Cannot use {self._path}: {error}.") from None
        except sqlite3.DatabaseError as error:
            raise TorchwhenError(f"{self._path} is damaged ({error}). Move it away.") from None
