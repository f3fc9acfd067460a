"""The commands that a station has carried out. It is a file, so that no backup takes it back."""

from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from edgepollen.atomic import replacing
from edgepollen.errors import StorageError
from edgepollen.records import Moment

from .commands import Answer

LIFETIME = timedelta(days=7)  # of a command


class _Entry(msgspec.Struct):
    kind: str
    issued: Moment
    answer: Answer


class _Content(msgspec.Struct):
    not_before: Moment | None = None  # whatever was issued earlier is refused
    entries: list[_Entry] = []


class Ledger:
    """What it forgets stays refused, even if the clock goes back."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "commands.json"
        try:
            self._content = msgspec.json.decode(self._path.read_bytes(), type=_Content)
        except FileNotFoundError:
            self._content = _Content()
        except (OSError, ValueError):  # so that nothing is done twice
            written = datetime.fromtimestamp(self._path.stat().st_mtime).astimezone()
            self._content = _Content(written)

    def answer_to(self, id: str) -> Answer | None:
        """If it was carried out."""
        return next((e.answer for e in self._content.entries if e.answer.id == id), None)

    def is_forgotten(self, issued: datetime) -> bool:
        """Whether a command of this date may have been carried out without an entry."""
        return bool(self._content.not_before and issued <= self._content.not_before)

    def has_newer(self, kind: str, issued: datetime) -> bool:
        """Whether a later command of this kind was done."""
        return any(
            e.kind == kind and e.issued > issued and e.answer.outcome == "done"
            for e in self._content.entries
        )

    def add(self, kind: str, issued: datetime, answer: Answer) -> None:
        """On the disk before the answer leaves."""
        self._content.entries.append(_Entry(kind, issued, answer))
        self.forget_until(issued - 2 * LIFETIME)

    def forget_until(self, moment: datetime) -> None:
        """From now on, what was issued by then is refused."""
        content = self._content
        content.not_before = max(moment, content.not_before or moment)
        content.entries = [e for e in content.entries if e.issued > content.not_before]
        try:
            with replacing(self._path, "wb") as file:
                file.write(msgspec.json.encode(content))
        except OSError as error:
            raise StorageError(f"{self._path}: {error.strerror}") from None
