"""After a power cut has damaged the database: set it aside, save what it holds, and go on."""

import contextlib
import logging
import sqlite3
import time
from pathlib import Path

import msgspec

from .database import FILE_NAME, DamagedError, Database
from .logbook import JOURNAL, UPSERT, Logbook, decode_measurement, row_of

_SAVED = ("measurements", "originals", "notes", "frames", "grains")
log = logging.getLogger(__name__)


def _salvage(damaged: Path, database: Database) -> None:
    """Each table from both ends, up to the first page that cannot be read."""
    with contextlib.closing(
        sqlite3.connect(f"{damaged.absolute().as_uri()}?mode=ro", uri=True)
    ) as old:
        for table in _SAVED:
            for order in ("ASC", "DESC"):
                with contextlib.suppress(sqlite3.DatabaseError):
                    for row in old.execute(f"SELECT * FROM {table} ORDER BY rowid {order}"):
                        if table == "measurements":
                            _restore(str(row[-1]).encode(), database)
                        else:
                            database.rows(
                                f"INSERT OR IGNORE INTO {table} VALUES"
                                f" ({','.join('?' * len(row))})",
                                *row,
                            )


def _restore(payload: bytes, database: Database) -> None:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # torn by the same power cut
        database.rows(UPSERT, *row_of(decode_measurement(payload)))


def _refill(database: Database) -> None:
    """From the files set aside and the journal. All is queued again: a repeat has the same id."""
    with database.transaction():
        for damaged in sorted(database.folder.glob("damaged-*.db"), reverse=True):
            _salvage(damaged, database)
        if (journal := database.folder / JOURNAL).exists():
            with journal.open("rb") as lines:
                for line in lines:
                    _restore(line, database)
        logbook = Logbook(database)
        logbook.rebuild_days()
        logbook.queue_again(0, 2**62)


def _set_aside(folder: Path) -> None:
    name = f"damaged-{time.time_ns()}.db"
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            (folder / (FILE_NAME + suffix)).rename(folder / (name + suffix))
    log.error(
        "the database was damaged; it is kept as %s, and a new one is filled from it", folder / name
    )


def recover(database: Database) -> None:
    """Replace an open database that has proved damaged."""
    _set_aside(database.folder)  # first: closing would move its log into the damaged file
    database.__exit__()
    database.open()
    _refill(database)


def open_or_recover(folder: Path) -> Database:
    """A station's database, whatever state it was left in."""
    try:
        with Database(folder) as database:
            Logbook(database).latest(), database.note("site")
    except DamagedError:
        _set_aside(folder)
    database = Database(folder)
    if Logbook(database).latest() is None:  # also when the file was cut to nothing
        _refill(database)
    return database
