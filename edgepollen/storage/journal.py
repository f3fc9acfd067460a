"""Second copies in plain text, from which a damaged or outdated database is made whole."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from edgepollen.records import Measurement

Record = TypeVar("Record")
log = logging.getLogger(__name__)


def append_lines(path: Path, records: Sequence[msgspec.Struct]) -> None:
    """As JSON. A failure is logged, and stops nothing."""
    if not records:
        return
    try:
        with path.open("ab") as file:
            # The break comes first, so that a line which a power cut tore spoils no other.
            file.write(b"".join(b"\n" + msgspec.json.encode(record) for record in records))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        log.warning("%s: %s", path.name, error.strerror)


def read_lines(path: Path, kind: type[Record], last_bytes: int | None = None) -> Iterator[Record]:
    """Every whole line, or those at the file's end."""
    if not path.exists():
        return
    with path.open("rb") as lines:
        if last_bytes:
            lines.seek(max(path.stat().st_size - last_bytes, 0))
        for line in lines:
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                yield msgspec.json.decode(line, type=kind)


class Journal:
    """Written after each commit."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "measurements.jsonl"

    def append(self, measurements: Sequence[Measurement]) -> None:
        """New measurements, or revisions."""
        append_lines(self._path, measurements)

    def read(self, last_bytes: int | None = None) -> Iterator[Measurement]:
        """All, or those at the file's end."""
        return read_lines(self._path, Measurement, last_bytes)
