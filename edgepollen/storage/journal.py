"""Second copies in plain text, from which a damaged or outdated database is made whole."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from edgepollen.atomic import replacing
from edgepollen.records import Measurement

from .state import ReplayProgress

log = logging.getLogger(__name__)


class Journal:
    """Written after each commit. A failure to write it is logged, and stops nothing."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "measurements.jsonl"
        self._replay = folder / "replay.json"

    def append(self, measurements: Sequence[Measurement]) -> None:
        """New measurements, or revisions."""
        if not measurements:
            return
        try:
            with self._path.open("ab") as file:
                # The break comes first, so that a line which a power cut tore spoils no other.
                file.write(b"".join(b"\n" + msgspec.json.encode(m) for m in measurements))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            log.warning("%s: %s", self._path.name, error.strerror)

    def read(self, last_bytes: int | None = None) -> Iterator[Measurement]:
        """Every whole line, or those at the file's end."""
        if not self._path.exists():
            return
        with self._path.open("rb") as lines:
            if last_bytes:
                lines.seek(max(self._path.stat().st_size - last_bytes, 0))
            for line in lines:
                with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                    yield msgspec.json.decode(line, type=Measurement)

    def keep_replay(self, progress: ReplayProgress) -> None:
        """Without it, a replay that lost its database would count its frames again."""
        try:
            with replacing(self._replay, "wb") as file:
                file.write(msgspec.json.encode(progress))
        except OSError as error:
            log.warning("%s: %s", self._replay.name, error.strerror)

    def replay(self) -> ReplayProgress | None:
        """As last kept."""
        try:
            return msgspec.json.decode(self._replay.read_bytes(), type=ReplayProgress)
        except (OSError, msgspec.DecodeError):
            return None
