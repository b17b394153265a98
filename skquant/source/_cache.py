"""A folder of answers that several processes can fill without scoring an item twice.

A run claims a batch in the database before it scores it. While it lives it holds a lock on a file
of its own, which the operating system frees if it dies, so a dead run's claims lapse at once.
"""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
_WAIT_SECONDS = 600
_KEYS_PER_QUERY = 500
_TABLES = (
    "CREATE TABLE answers (key BLOB PRIMARY KEY, answer TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE claims (key BLOB PRIMARY KEY, run INTEGER NOT NULL) WITHOUT ROWID",
)
# Format 1 does not require this table, so a folder may lack it and other releases may ignore it.
_MODELS = "CREATE TABLE IF NOT EXISTS models (identity BLOB PRIMARY KEY, prefix BLOB UNIQUE)"


@contextmanager
def open_cache(folder: str | PathLike[str]) -> Iterator["Cache"]:
    """Open the cache for one run, and create it if need be."""
    path = Path(folder).expanduser() / "skquant-scores.sqlite"
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)
            cache = Cache(stack.enter_context(closing(database)), path.parent)
            stack.callback(cache.lock_path(cache.run).unlink, missing_ok=True)
            stack.enter_context(_lock(cache.lock_path(cache.run)))
        except (OSError, sqlite3.DatabaseError) as error:
            raise ValueError(
                f"cache cannot be opened at {path}: {error}. Pass another, writable folder."
            ) from error
        yield cache


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as holder:
        holder.execute("PRAGMA journal_mode = OFF")
        holder.execute("BEGIN EXCLUSIVE")
        yield


class Cache:
    """One run's view of the stored answers, each a JSON value under a hash."""

    def __init__(self, database: sqlite3.Connection, folder: Path) -> None:
        self.database, self.folder, self.run = database, folder, secrets.randbits(63)
        with self._transaction():
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT_VERSION}"):
                    database.execute(statement)
            elif version != FORMAT_VERSION:
                raise ValueError(
                    f"cache at {folder} has format {version}, but this release reads format "
                    f"{FORMAT_VERSION}. Upgrade skquant, or pass another folder."
                )
            database.execute(_MODELS)

    def find_prefix(self, identity: bytes) -> bytes | None:
        """Return the start of a model's keys, if it has been here before."""
        query = "SELECT prefix FROM models WHERE identity = ?"
        row = self.database.execute(query, (identity,)).fetchone()
        return row[0] if row else None

    def take_prefix(self, identity: bytes, wanted: bytes) -> bytes:
        """Give a model the ``wanted`` prefix, or its identity if another model has that one."""
        with self._transaction():
            rows = [(identity, wanted), (identity, identity)]
            self.database.executemany("INSERT OR IGNORE INTO models VALUES (?, ?)", rows)
            return self.find_prefix(identity) or identity

    def lock_path(self, run: int) -> Path:
        return self.folder / f"skquant-run-{run:x}.lock"

    def read(self, keys: Sequence[bytes]) -> dict[bytes, Any]:
        """Return the stored answers among ``keys``."""
        found: dict[bytes, Any] = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            query = f"SELECT key, answer FROM answers WHERE key IN ({','.join('?' * len(some))})"
            found |= {key: json.loads(text) for key, text in self.database.execute(query, some)}
        return found

    def claim(self, keys: Sequence[bytes]) -> tuple[dict[bytes, Any], list[bytes]]:
        """Return the stored answers, and the keys now ours to score. Other runs hold the rest."""
        with self._transaction():
            self._drop_dead_claims()
            found = self.read(keys)
            insert = "INSERT OR IGNORE INTO claims VALUES (?, ?)"
            missing = [key for key in keys if key not in found]
            return found, [
                k for k in missing if self.database.execute(insert, (k, self.run)).rowcount
            ]

    def write(self, answers: dict[bytes, Any]) -> None:
        """Store answers, all or none, and give up this run's claims."""
        rows = [(key, json.dumps(answer)) for key, answer in answers.items()]
        with self._transaction():
            self.database.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)
            self._release(self.run)

    def _release(self, run: int) -> None:
        self.database.execute("DELETE FROM claims WHERE run = ?", (run,))

    def _drop_dead_claims(self) -> None:
        for (run,) in self.database.execute("SELECT DISTINCT run FROM claims").fetchall():
            try:
                with _lock(self.lock_path(run)):
                    pass
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    continue
                raise
            self._release(run)
            self.lock_path(run).unlink(missing_ok=True)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.database.execute("BEGIN IMMEDIATE")
        with self.database:
            yield
