"""A backup: one ZIP archive with the database, the station's identity and its packs.

The station file, which holds passwords, and the pictures of grains that nobody named are left out.
"""

import contextlib
import itertools
import re
import shutil
import tempfile
import time
import uuid
import zipfile
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import msgspec

from edgepollen.atomic import replacing
from edgepollen.errors import StorageError

from . import identity
from .database import FILE_NAME
from .ledger import Ledger
from .measurements import decode_measurement
from .recovery import catch_up
from .state import RECEIVED, TAUGHT
from .store import Store

MOST_BYTES = 4_000_000_000  # unpacked
_PACK = re.compile(r"packs/[\w-]+\.pack")
_AT_ONCE = 1000  # measurements


def _packs(store: Store) -> set[str]:
    taught, received = store.state.get(TAUGHT), store.state.get(RECEIVED)
    kept = [taught, received, received and received.earlier, received and received.taught]
    return {pack.file for pack in kept if pack}


def write_backup(store: Store, file: IO[bytes]) -> None:
    """Of one moment, also while the station runs."""
    with (
        tempfile.TemporaryDirectory(dir=store.folder) as scratch,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        store.database.rows("VACUUM INTO ?", f"{scratch}/{FILE_NAME}")
        archive.write(f"{scratch}/{FILE_NAME}", FILE_NAME)
        archive.writestr(identity.FILE_NAME, identity.station_id(store.folder) or "")
        for pack in sorted(_packs(store)):
            with contextlib.suppress(FileNotFoundError):
                archive.write(store.folder / pack, pack)


def _unpack(file: Path, folder: Path) -> str:
    """Returns the identity."""
    with zipfile.ZipFile(file) as archive:
        names = [FILE_NAME, identity.FILE_NAME, *filter(_PACK.fullmatch, archive.namelist())]
        size = sum(archive.getinfo(name).file_size for name in names)
        if size > min(MOST_BYTES, shutil.disk_usage(folder).free / 3):
            raise StorageError(f"there is no room for a backup of {size / 1e6:,.0f} MB")
        archive.extractall(folder, names)
    with (folder / identity.FILE_NAME).open() as text:
        return uuid.UUID(text.read(100)).hex


def _check(backup: Store, store: Store) -> None:
    """No path in it may lead out of the state folder."""
    strays = backup.database.value(
        "SELECT count(*) FROM frames WHERE file LIKE '%/%' OR coalesce(source, output) IS NOT NULL"
    )
    whole = backup.database.value("PRAGMA quick_check") == "ok"
    if strays or not whole or not all(map(_PACK.fullmatch, _packs(backup))):
        raise ValueError
    if not backup.site.name:
        raise StorageError("this backup is not of a station")
    if backup.site.mode != store.site.mode:
        raise StorageError(f"this backup is of a station in {backup.site.mode} mode")


def _match_pictures(store: Store, before: Path) -> None:
    """Those that the restored database does not know go with the one before it."""
    known = {row[0] for row in store.database.rows("SELECT file FROM frames WHERE kept_bytes > 0")}
    present = {path.name for path in store.folder.glob("pictures/*.jpgs")}
    store.frames.mark_deleted(list(known - present))
    for name in present - known:
        (store.folder / "pictures" / name).rename(before / "pictures" / name)


def _copy_to_journal(backup: Store, store: Store) -> None:
    for after in itertools.count(0, _AT_ONCE):
        rows = backup.database.rows(
            "SELECT payload FROM measurements ORDER BY rowid LIMIT ? OFFSET ?", _AT_ONCE, after
        )
        if not rows:
            return
        store.journal.append([decode_measurement(row[0]) for row in rows])


def restore_backup(store: Store, file: Path) -> Path:
    """Put a backup in the database's place; returns the folder that keeps what was there.

    The station takes the backup's identity. Measurements made since the backup stay.
    """
    folder, site = store.folder, store.site
    with contextlib.ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        try:
            station_id = _unpack(file, scratch)
            backup = held.enter_context(Store(scratch, create=False))
            _check(backup, store)
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError, EOFError):
            raise StorageError("this file is damaged, or no backup of a station") from None
        for pack in scratch.glob("packs/*"):
            with pack.open("rb") as source, replacing(folder / "packs" / pack.name, "wb") as copy:
                shutil.copyfileobj(source, copy)
        before = folder / f"before-restore-{time.time_ns()}"
        (before / "pictures").mkdir(parents=True)
        store.database.rows("VACUUM INTO ?", str(before / FILE_NAME))
        received = backup.state.get(RECEIVED)
        base = received.path(folder) if received else site.pack
        backup.set_site(msgspec.structs.replace(site, pack=base, taxa=backup.site.taxa))
        another = station_id != identity.station_id(folder)
        if another:  # commands to the old card must not be good a second time
            Ledger(folder).forget_until(datetime.now(UTC))
        backup.database.copy_into(store.database)
        identity.set_station_id(folder, station_id)
        catch_up(store)
        if another:
            _copy_to_journal(backup, store)
    _match_pictures(store, before)
    return before
