"""The SQLite file of a station, or of `analyze --out`."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import msgspec

from edgepollen.errors import StorageError

FILE_NAME = "edgepollen.db"
VERSION = 1

# A collector's database has this table too, in SQLite or PostgreSQL. Times are ISO 8601 in UTC.
MEASUREMENTS = """CREATE TABLE IF NOT EXISTS measurements (
    station TEXT NOT NULL, id TEXT NOT NULL, sequence BIGINT NOT NULL, revision BIGINT NOT NULL,
    start TEXT NOT NULL, payload TEXT NOT NULL, PRIMARY KEY (station, id))"""

_SCHEMA = f"""
BEGIN IMMEDIATE;
{MEASUREMENTS};
CREATE UNIQUE INDEX IF NOT EXISTS by_id ON measurements (id);
CREATE INDEX IF NOT EXISTS by_sequence ON measurements (sequence);
CREATE INDEX IF NOT EXISTS by_start ON measurements (start);
CREATE TABLE IF NOT EXISTS originals (id TEXT PRIMARY KEY, payload TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS outbox (position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS unsure (id TEXT PRIMARY KEY, boot TEXT NOT NULL, end_s REAL NOT NULL);
CREATE TABLE IF NOT EXISTS days (day TEXT PRIMARY KEY, mean TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS frames (
    frame INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, measurement TEXT UNIQUE,
    fingerprint TEXT UNIQUE, result TEXT, width INTEGER, height INTEGER,
    file TEXT NOT NULL, preview_bytes INTEGER NOT NULL, kept_bytes INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS with_pictures ON frames (frame, kept_bytes) WHERE kept_bytes > 0;
CREATE TABLE IF NOT EXISTS grains (
    grain INTEGER PRIMARY KEY AUTOINCREMENT, frame INTEGER NOT NULL,
    x0 REAL, y0 REAL, x1 REAL, y1 REAL, score REAL, taxon TEXT, confidence REAL, diameter_um REAL,
    rejected TEXT NOT NULL, at INTEGER, length INTEGER, label TEXT, crop BLOB);
CREATE INDEX IF NOT EXISTS by_frame ON grains (frame);
CREATE INDEX IF NOT EXISTS labelled ON grains (label) WHERE label IS NOT NULL;
CREATE INDEX IF NOT EXISTS unnamed ON grains (grain)
    WHERE label IS NULL AND rejected = '' AND coalesce(taxon, 'unknown') = 'unknown';
CREATE INDEX IF NOT EXISTS refused ON grains (grain) WHERE label IS NULL AND rejected != '';
CREATE TABLE IF NOT EXISTS edits (
    edit INTEGER NOT NULL, grain INTEGER NOT NULL, earlier TEXT, PRIMARY KEY (edit, grain));
PRAGMA user_version = {VERSION};
COMMIT;
"""


class DamagedError(StorageError):
    """The database file is corrupt."""


class Database(contextlib.AbstractContextManager["Database"]):
    """One connection, for one thread. A commit survives a power cut."""

    def __init__(self, folder: Path, *, create: bool = True) -> None:
        self.folder, self.path = folder, folder / FILE_NAME
        if not create and not self.path.exists():
            raise StorageError(
                f"{folder}: no {FILE_NAME} here; give a station's state folder or one that `analyze"
                " --out` wrote"
            )
        self.open()

    def open(self) -> None:
        """Connect, and lay out a new file."""
        with self._explained(), contextlib.ExitStack() as unless_done:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self.path, timeout=30, isolation_level=None)
            unless_done.callback(self._connection.close)
            self._connection.row_factory = sqlite3.Row
            self._connection.execute("PRAGMA synchronous = FULL")
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise StorageError(f"{self.path}: written by a newer edgepollen; upgrade this one")
            if version < VERSION:
                self._connection.execute("PRAGMA journal_mode = WAL")
                self._connection.executescript(_SCHEMA)
            unless_done.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            kind = (
                DamagedError
                if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
                else StorageError
            )
            raise kind(f"{self.path}: {error}") from error
        except OSError as error:
            raise StorageError(f"{error.filename or self.folder}: {error.strerror}") from error

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. One inside another is a part of the outer one."""
        if self._connection.in_transaction:
            yield
            return
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def rows(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        """Run one statement."""
        with self._explained():
            return self._connection.execute(statement, values).fetchall()

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(statement, *values)
        return rows[0][0] if rows else None

    def many(self, statement: str, rows: Any) -> None:
        """Run one statement for each row."""
        with self._explained():
            self._connection.executemany(statement, rows)

    def note(self, key: str, kind: Any = Any) -> Any:
        """A small fact that outlasts a restart, or None."""
        text = self.value("SELECT value FROM notes WHERE key = ?", key)
        return text and msgspec.json.decode(text, type=kind)

    def set_note(self, key: str, value: Any) -> None:
        """None forgets it."""
        if value is None:
            self.rows("DELETE FROM notes WHERE key = ?", key)
        else:
            self.rows(
                "INSERT OR REPLACE INTO notes VALUES (?, ?)",
                key,
                msgspec.json.encode(value).decode(),
            )
