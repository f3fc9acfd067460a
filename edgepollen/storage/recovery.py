"""A station's database after a power cut, a full disk, or the restoring of a backup."""

import contextlib
import logging
import sqlite3
import time
from pathlib import Path

import msgspec

from .database import FILE_NAME, NO_LIMIT, DamagedError
from .measurements import decode_measurement
from .migrations import separate_taxa
from .pictures import PictureFiles
from .store import Store

_SAVED = ("measurements", "originals", "notes", "taxa", "frames", "grains")
_JOURNAL_TAIL_BYTES = 64_000  # its last few dozen lines, which any older backup lacks
log = logging.getLogger(__name__)


def _salvage_row(table: str, row: sqlite3.Row, columns: list[str], store: Store) -> None:
    if table == "measurements":
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # torn by the power cut
            store.measurements.restore(decode_measurement(str(row["payload"]).encode()))
        return
    values = {name: value for name, value in dict(row).items() if name in columns}
    store.database.rows(
        f"INSERT OR IGNORE INTO {table} ({', '.join(values)})"
        f" VALUES ({', '.join('?' * len(values))})",
        *values.values(),
    )


def _salvage(damaged: Path, store: Store) -> None:
    """Each table from both ends, up to the first page that cannot be read. Any version will do."""
    uri = f"{damaged.absolute().as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as old:
        old.row_factory = sqlite3.Row
        for table in _SAVED:
            columns = [row["name"] for row in store.database.rows(f"PRAGMA table_info({table})")]
            for order in ("ASC", "DESC"):
                with contextlib.suppress(sqlite3.DatabaseError):
                    for row in old.execute(f"SELECT * FROM {table} ORDER BY rowid {order}"):
                        _salvage_row(table, row, columns, store)


def _refill(store: Store) -> None:
    """From the files set aside and the journal. All is queued again: a repeat has the same id."""
    with store.transaction():
        for damaged in sorted(store.folder.glob("damaged-*.db"), reverse=True):
            _salvage(damaged, store)
        store.database.apply(separate_taxa)
        for measurement in store.journal.read():
            store.measurements.restore(measurement)
        store.measurements.rebuild_days()
        store.outbox.queue_again(0, NO_LIMIT)
    store.frames.delete_strays()


def _is_behind_journal(store: Store) -> bool:
    for copy in store.journal.read(_JOURNAL_TAIL_BYTES):
        own = store.measurements.get(copy.id)
        if own is None or own.revision < copy.revision:
            return True
    return False


def catch_up(store: Store) -> None:
    """Take from the journal what was measured since a backup was made, and queue it."""
    with store.transaction():
        restored = {m.id: None for m in store.journal.read() if store.measurements.restore(m)}
        for id in restored:
            store.outbox.add(id)
        store.measurements.rebuild_days()
    store.frames.delete_strays()
    log.warning("the database lacked %d measurements; the journal had them", len(restored))


def _set_aside(folder: Path) -> None:
    name = f"damaged-{time.time_ns()}.db"
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            (folder / (FILE_NAME + suffix)).rename(folder / (name + suffix))
    log.error(
        "the database was damaged; it is kept as %s, and a new one is filled from it", folder / name
    )


def recover(store: Store) -> None:
    """Replace an open database that has proved damaged."""
    _set_aside(store.folder)  # first: closing would move its log into the damaged file
    store.database.close()
    store.database.open()
    _refill(store)


def _opened(folder: Path, deleted_pictures: list[str]) -> Store:
    with contextlib.ExitStack() as unless_done:
        store = unless_done.enter_context(Store(folder))
        if store.measurements.latest() is None:  # also when the file was cut to nothing
            _refill(store)
        elif _is_behind_journal(store):
            catch_up(store)
        store.site  # noqa: B018  (reading it shows damage now, and not in the first cycle)
        store.frames.mark_deleted(deleted_pictures)
        unless_done.pop_all()
    return store


def open_or_recover(folder: Path) -> Store:
    """A station's store, whatever state it was left in."""
    deleted_pictures = PictureFiles(folder).free_reserve() if folder.is_dir() else []
    try:
        return _opened(folder, deleted_pictures)
    except DamagedError:
        _set_aside(folder)
    return _opened(folder, deleted_pictures)
