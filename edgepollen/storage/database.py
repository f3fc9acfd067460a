"""The SQLite file of a station, or of `analyze --out`."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from edgepollen.errors import StorageError

from .migrations import MIGRATIONS

FILE_NAME = "edgepollen.db"
AMONG = "IN (SELECT value FROM json_each(?))"  # takes a list of any length, as JSON
NO_LIMIT = 2**62  # above every row's number
_LONGEST_TURN_S = 1.0
_RETRY_S = 0.12  # a connection that waits for the lock tries again every 0.1 s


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
        self._gave_way = time.monotonic()
        self.open()

    def open(self) -> None:
        """Connect, and bring the file up to this release's version."""
        with self._explained(), contextlib.ExitStack() as unless_done:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self.path, timeout=30, isolation_level=None)
            unless_done.callback(self._connection.close)
            self._connection.row_factory = sqlite3.Row
            self._connection.execute("PRAGMA synchronous = FULL")
            if self._version() < len(MIGRATIONS):
                self._connection.execute("PRAGMA journal_mode = WAL")
                self._migrate()
            unless_done.pop_all()

    def _version(self) -> int:
        version: int = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise StorageError(f"{self.path}: written by a newer edgepollen; upgrade this one")
        return version

    def _migrate(self) -> None:
        with self.transaction():  # the version is read again, since another process may have won
            for step in MIGRATIONS[self._version() :]:
                self.apply(step)
            self.rows(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def apply(self, step: Callable[[sqlite3.Connection], None]) -> None:
        """Run a migration's step."""
        with self.transaction():
            step(self._connection)

    def copy_into(self, other: "Database") -> None:
        """Replace all that it holds, in one commit."""
        with self._explained():
            self._connection.backup(other._connection)

    def close(self) -> None:
        """Let go of the file."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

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

    def give_way(self) -> None:
        """Between the transactions of a long task: now and then, let a waiting station write."""
        if time.monotonic() - self._gave_way > _LONGEST_TURN_S:
            time.sleep(_RETRY_S)
            self._gave_way = time.monotonic()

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

    def insert(self, table: str, values: dict[str, Any]) -> int:
        """Add a row, given by column; returns its number."""
        marks = ", ".join("?" * len(values))
        number: int = self.value(
            f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks}) RETURNING rowid",
            *values.values(),
        )
        return number

    def update(self, table: str, number: int, values: dict[str, Any]) -> None:
        """Set some columns of the row that has this number."""
        settings = ", ".join(f"{name} = ?" for name in values)
        self.rows(f"UPDATE {table} SET {settings} WHERE rowid = ?", *values.values(), number)
