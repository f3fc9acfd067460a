"""Samples of the bench: a slide, a honey, or a batch of pictures. A station's frames have none."""

import json
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from .database import Database

SampleKind = Literal["batch", "slide", "honey"]


class Sample(msgspec.Struct, frozen=True):
    """`parameters` is what its results need beside frames and grains, such as a trap's flow."""

    sample: int
    kind: SampleKind
    name: str
    created: datetime | None
    analyst: str
    parameters: dict[str, Any]


def _text(parameters: Any) -> str:
    return json.dumps(msgspec.to_builtins(parameters, enc_hook=str))


class SampleStore:
    """Reads and writes them. Parameters may be any record; `msgspec.convert` gives it back."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, kind: SampleKind, name: str, parameters: Any, analyst: str = "") -> int:
        """Returns its number."""
        created = datetime.now(UTC).isoformat(timespec="seconds")
        values = {"kind": kind, "name": name, "created": created, "analyst": analyst}
        return self._database.insert("samples", values | {"parameters": _text(parameters)})

    def set_parameters(self, sample: int, parameters: Any) -> None:
        """When it is analysed again."""
        self._database.update("samples", sample, {"parameters": _text(parameters)})

    def all(self, kind: SampleKind | None = None) -> list[Sample]:
        """The oldest first."""
        rows = self._database.rows(
            "SELECT * FROM samples WHERE kind = coalesce(?, kind) ORDER BY sample", kind
        )
        return [
            msgspec.convert(dict(row) | {"parameters": json.loads(row["parameters"])}, Sample)
            for row in rows
        ]
