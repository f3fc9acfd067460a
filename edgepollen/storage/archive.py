"""Many stations' measurements, in SQLite or PostgreSQL. It reads a station's database as well."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from edgepollen.errors import SettingError, StorageError
from edgepollen.records import Measurement

from .database import FILE_NAME
from .measurements import UPSERT, decode_measurement, row_of
from .migrations import COLLECTOR_MIGRATIONS

_HOLES = """SELECT station, earlier + 1, sequence - 1 FROM (
    SELECT station, sequence,
        lag(sequence, 1, 0) OVER (PARTITION BY station ORDER BY sequence) AS earlier
    FROM measurements) AS steps WHERE sequence > earlier + 1 ORDER BY station, sequence"""


class Archive(contextlib.AbstractContextManager["Archive"]):
    """`url` is a file, `sqlite:///file`, or `postgresql://…`."""

    def __init__(self, url: str, *, create: bool = False) -> None:
        self._driver: Any = sqlite3
        self.path: Path | None = None
        if url.startswith(("postgresql://", "postgres://")):
            try:
                import psycopg
            except ImportError:
                raise SettingError(
                    "PostgreSQL needs the extra `postgres`: pip install '.[postgres]'"
                ) from None
            self._driver = psycopg
        elif "://" in url.removeprefix("sqlite:///"):
            raise SettingError(
                "the database must be a file, sqlite:///FILE or postgresql://USER@HOST/NAME"
            )
        else:
            self.path = Path(url.removeprefix("sqlite:///"))
            self.path = self.path / FILE_NAME if self.path.is_dir() else self.path
            if not create and not self.path.exists():
                raise StorageError(f"{self.path}: there is no such database")
        try:
            self._connection = (
                sqlite3.connect(self.path, timeout=60)
                if self.path
                else self._driver.connect(url, connect_timeout=10)
            )
        except self._driver.ProgrammingError:  # its message would quote the password
            raise SettingError(
                "the database's URL cannot be read; give postgresql://USER:PASSWORD@HOST/NAME"
            ) from None
        except self._driver.Error as error:
            raise StorageError(f"{self.path or 'PostgreSQL'}: {error}") from None
        with contextlib.ExitStack() as unless_done:
            unless_done.callback(self.close)
            if not self.is_station():
                self._migrate(create=create)
            unless_done.pop_all()

    def _version(self, cursor: Any) -> int:
        """Version 1 was released without the table that says so."""
        exists = (
            "SELECT count(*) FROM sqlite_master WHERE name = ?"
            if self.path
            else "SELECT count(to_regclass(%s))"
        )
        if not cursor.execute(exists, ("schema_version",)).fetchone()[0]:
            return int(cursor.execute(exists, ("measurements",)).fetchone()[0])
        version = int(cursor.execute("SELECT max(version) FROM schema_version").fetchone()[0])
        if version > len(COLLECTOR_MIGRATIONS):
            raise StorageError(
                f"{self.path or 'PostgreSQL'}: written by a newer edgepollen; upgrade this one"
            )
        return version

    def _migrate(self, *, create: bool) -> None:
        with self._cursor() as cursor:
            version = self._version(cursor)
            if version == len(COLLECTOR_MIGRATIONS) or not (version or create):
                return
            if self.path:  # the lock is for two collectors that start at once
                cursor.execute("PRAGMA journal_mode = WAL")
                cursor.execute("BEGIN IMMEDIATE")
            else:
                cursor.execute("SELECT pg_advisory_xact_lock(1883)")
            for step in COLLECTOR_MIGRATIONS[self._version(cursor) :]:
                for statement in step:
                    cursor.execute(statement)
            cursor.execute("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)")
            cursor.execute("DELETE FROM schema_version")
            cursor.execute(f"INSERT INTO schema_version VALUES ({len(COLLECTOR_MIGRATIONS)})")

    def close(self) -> None:
        """Let go of the database."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _cursor(self) -> Iterator[Any]:
        try:
            yield self._connection.cursor()
            self._connection.commit()
        except self._driver.Error as error:
            raise StorageError(f"{self.path or 'PostgreSQL'}: {error}") from None

    def _sql(self, statement: str) -> str:
        return statement if self.path else statement.replace("?", "%s")

    def _rows(self, statement: str, *values: Any) -> list[Any]:
        with self._cursor() as cursor:
            return list(cursor.execute(self._sql(statement), values))

    def store(self, received: Sequence[tuple[Measurement, bytes]]) -> None:
        """Commit measurements with their payloads as sent: each once, at its highest revision."""
        with self._cursor() as cursor:  # in one order, so that two collectors cannot deadlock
            cursor.executemany(self._sql(UPSERT), sorted(row_of(*pair) for pair in received))

    def is_station(self) -> bool:
        """Whether this is a station's own database, and not a collector's."""
        return bool(self.path and self._rows("PRAGMA user_version")[0][0])

    def stations(self) -> list[str]:
        """By name."""
        return [
            row[0]
            for row in self._rows("SELECT DISTINCT station FROM measurements ORDER BY station")
        ]

    def measurements(self, station: str) -> list[Measurement]:
        """All of one station."""
        return [
            decode_measurement(row[0])
            for row in self._rows("SELECT payload FROM measurements WHERE station = ?", station)
        ]

    def holes(self) -> list[tuple[str, int, int]]:
        """Each run of missing sequence numbers: station, first, last."""
        return [(station, first, last) for station, first, last in self._rows(_HOLES)]
