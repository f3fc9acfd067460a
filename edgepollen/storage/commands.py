"""The hub's commands: signed by whoever sends them, carried by a collector, and their answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec

from edgepollen.records import Identifier

from .archive import Archive
from .measurements import stamp

Outcome = Literal["done", "failed", "refused", "expired"]
Relayed = Literal["due", "held", "cleared"]  # to be published; retained by the broker; removed


class Answer(msgspec.Struct, frozen=True):
    """What a station says to a command. With no outcome it is still at work on it."""

    id: Identifier
    outcome: Outcome | None
    detail: Annotated[str, msgspec.Meta(max_length=10_000, pattern=r"^[^\x00]*$")] = ""


@dataclass(frozen=True)
class Sent:
    """A command to one station."""

    id: str
    station: str
    kind: str
    subject: str  # in words
    issued: str  # ISO 8601 in UTC, as is `expires`
    expires: str
    signed: bytes
    parcel: str | None = None  # the digest of its pack
    relayed: Relayed = "due"
    outcome: Outcome | None = None
    detail: str = ""

    @property
    def issued_at(self) -> datetime:
        """`issued`, as a time."""
        return datetime.fromisoformat(self.issued)

    @property
    def state(self) -> str:
        """For people."""
        if self.outcome:
            return self.outcome
        return "waits for a collector" if self.relayed == "due" else "waits for the station"


class CommandStore:
    """The table `commands`, and the packs that they bring."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def _read(self, clause: str, *values: Any) -> list[Sent]:
        return [
            Sent(*row) for row in self._archive.rows(f"SELECT * FROM commands {clause}", *values)
        ]

    def add(self, commands: Iterable[Sent]) -> None:
        """Queue them for a collector."""
        rows = [tuple(vars(command).values()) for command in commands]
        self._archive.many("INSERT INTO commands VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def get(self, id: str) -> Sent:
        """As it stands now."""
        return self._read("WHERE id = ?", id)[0]

    def newest(self, most: int, station: str | None = None) -> list[Sent]:
        """Of all stations, or of one."""
        if station is None:
            return self._read("ORDER BY issued DESC, station LIMIT ?", most)
        return self._read("WHERE station = ? ORDER BY issued DESC LIMIT ?", station, most)

    def answer(self, station: str, answer: Answer) -> None:
        """Only the station that was addressed can answer, and its first outcome stands."""
        self._archive.rows(
            "UPDATE commands SET outcome = ?, detail = ?"
            " WHERE id = ? AND station = ? AND (outcome IS NULL OR outcome = 'expired')",
            *(answer.outcome, answer.detail, answer.id, station),
        )

    def to_relay(self, most: int) -> list[Sent]:
        """Those to publish, and those to take off the broker since they have an outcome."""
        now = stamp(datetime.now(UTC))
        found = self._read(
            "WHERE relayed != 'cleared' AND (relayed = 'due' OR outcome IS NOT NULL OR expires < ?)"
            " ORDER BY issued LIMIT ?",
            *(now, most),
        )
        for command in found:
            if not command.outcome and command.expires < now:
                self.answer(command.station, Answer(command.id, "expired", "no answer came"))
        return [self.get(command.id) for command in found]

    def mark(self, id: str, relayed: Relayed) -> None:
        """Note what the broker has confirmed."""
        self._archive.rows("UPDATE commands SET relayed = ? WHERE id = ?", relayed, id)

    def relay_again(self) -> None:
        """A broker that was away may have lost what it held."""
        self._archive.rows("UPDATE commands SET relayed = 'due' WHERE relayed = 'held'")

    def keep_parcel(self, digest: str, content: bytes) -> None:
        """Once, however many stations get it."""
        self._archive.rows(
            "INSERT INTO parcels VALUES (?, ?) ON CONFLICT DO NOTHING", digest, content
        )

    def parcel(self, digest: str) -> bytes:
        """Empty once it is dropped."""
        rows = self._archive.rows("SELECT content FROM parcels WHERE digest = ?", digest)
        return bytes(rows[0][0]) if rows else b""

    def drop_parcel(self, digest: str) -> int:
        """Unless a command still needs it. Returns the bytes dropped."""
        rows = self._archive.rows(
            "DELETE FROM parcels WHERE digest = ? AND NOT EXISTS (SELECT 1 FROM commands"
            " WHERE relayed != 'cleared' AND parcel = digest) RETURNING length(content)",
            digest,
        )
        return rows[0][0] if rows else 0
