"""Samples of the bench: a slide, a honey, or a batch of pictures. A station's frames have none."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from .database import AMONG, Database

SampleKind = Literal["batch", "slide", "honey"]


class Sample(msgspec.Struct, frozen=True):
    """`parameters` is what its results need beside frames and grains, such as a trap's flow."""

    sample: int
    kind: SampleKind
    name: str  # the lab's id for it
    created: datetime | None  # when its pictures were last analysed
    analyst: str
    parameters: dict[str, Any]
    output: str | None  # the name of its report's files, less their suffix
    finished: int  # 0 while it is being analysed, and after a run that failed
    stale: int  # the corrections that its files lack


class SampleStore:
    """Reads and writes them. Parameters may be any record; `msgspec.convert` gives it back."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, kind: SampleKind, name: str) -> int:
        """Returns its number."""
        return self._database.insert("samples", {"kind": kind, "name": name, "finished": 0})

    def begin(self, sample: int) -> None:
        """Until `finish`, its frames do not add up to a result."""
        self._database.update("samples", sample, {"finished": 0})

    def finish(self, sample: int, parameters: Any, output: str | None = None) -> None:
        """All its frames are stored."""
        values = {
            "parameters": json.dumps(msgspec.to_builtins(parameters, enc_hook=str)),
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "output": output,
        }
        self._database.update("samples", sample, values | {"finished": 1, "stale": 1})

    def credit(self, sample: int, pack: str | None, model: str) -> None:
        """Its report is to name this pack and these models."""
        self._database.rows(
            "UPDATE samples SET parameters = json_set(parameters, '$.pack', ?, '$.model', ?),"
            " stale = stale + 1 WHERE sample = ?",
            *(pack, model, sample),
        )

    def sign(self, sample: int, name: str | None, analyst: str | None) -> None:
        """None keeps what is there."""
        self._database.rows(
            "UPDATE samples SET name = coalesce(?, name), analyst = coalesce(?, analyst),"
            " stale = stale + 1 WHERE sample = ?",
            *(name, analyst, sample),
        )

    def _read(self, clause: str, *values: Any) -> list[Sample]:
        return [
            msgspec.convert(dict(row) | {"parameters": json.loads(row["parameters"])}, Sample)
            for row in self._database.rows(f"SELECT * FROM samples {clause}", *values)
        ]

    def get(self, sample: int | None) -> Sample | None:
        """By its number."""
        return next(iter(self._read("WHERE sample = ?", sample)), None)

    def all(self, kind: SampleKind | None = None) -> list[Sample]:
        """The oldest first."""
        return self._read("WHERE kind = coalesce(?, kind) ORDER BY sample", kind)

    def mark_stale(self, frames: Iterable[int], *, every: bool = False) -> None:
        """These frames' marked pictures and their samples' files must be written again."""
        numbers = json.dumps(list(frames))
        self._database.rows(
            f"UPDATE frames SET stale = stale + 1 WHERE frame {AMONG} AND output IS NOT NULL",
            numbers,
        )
        self._database.rows(
            "UPDATE samples SET stale = stale + 1"
            f" WHERE ? OR sample IN (SELECT sample FROM frames WHERE frame {AMONG})",
            every,
            numbers,
        )

    def stale(self) -> list[Sample]:
        """Those whose files lack a correction."""
        return self._read("WHERE stale AND finished")

    def stale_frames(self) -> dict[int, int]:
        """Those whose marked pictures lack corrections, each with how many."""
        rows = self._database.rows("SELECT frame, stale FROM frames WHERE stale > 0")
        return {row[0]: row[1] for row in rows}

    def mark_written(self, table: Literal["samples", "frames"], number: int, stale: int) -> None:
        """Unless another correction came while the files were written."""
        self._database.rows(
            f"UPDATE {table} SET stale = 0 WHERE rowid = ? AND stale = ?", number, stale
        )
