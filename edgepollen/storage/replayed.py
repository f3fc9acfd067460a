"""The ledger of a replay: each frame that it has taken, and what came of it."""

from collections.abc import Sequence

import msgspec

from edgepollen.records import Moment

from .database import Database
from .journal import append_lines, read_lines


class ReplayedFrame(msgspec.Struct, frozen=True, kw_only=True):
    """One file. Each but the first stands for one cycle."""

    id: str  # of its measurement too
    version: int = 0
    name: bytes  # its path within the folder, as the system has it
    stamp: tuple[int, int] = (0, 0)  # the file's size and time
    digest: int = 0  # of its samples; 0 if they could not be read
    end: Moment
    period_s: float
    counted: bool = False  # whether the next frame is compared with it
    spare: bool = False  # no count, but a picture from which counting may begin again
    basis: str | None = None  # the picture and the span against which it was judged; None: unknown


class ReplayLedger:
    """Kept in the database and in a plain file, so that losing either recounts nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._path = database.folder / "replayed.jsonl"

    def all(self) -> list[ReplayedFrame]:
        """In the order of their times."""
        rows = self._database.rows("SELECT entry FROM replayed")
        stored = (msgspec.json.decode(row[0], type=ReplayedFrame) for row in rows)
        copies = sorted([*read_lines(self._path, ReplayedFrame), *stored], key=lambda f: f.version)
        return sorted({frame.id: frame for frame in copies}.values(), key=lambda frame: frame.end)

    def put(self, frames: Sequence[ReplayedFrame]) -> None:
        """Into the database; `copy` follows once that is committed."""
        rows = [(frame.id, msgspec.json.encode(frame).decode()) for frame in frames]
        self._database.many("INSERT OR REPLACE INTO replayed VALUES (?, ?)", rows)

    def copy(self, frames: Sequence[ReplayedFrame]) -> None:
        """Into the file."""
        append_lines(self._path, frames)
