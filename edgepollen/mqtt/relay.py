"""The hub's side of the fleet: commands are signed into the database, and a collector carries them.

The broker retains each until it is answered, so a sleeping station gets it on waking.
"""

import uuid
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from edgepollen.storage.commands import Answer, CommandStore, Sent
from edgepollen.storage.ledger import LIFETIME
from edgepollen.storage.measurements import stamp
from edgepollen.storage.network import StationRecord

from .commands import (
    MOST_RANGES,
    PART_BYTES,
    Command,
    HubKey,
    Resend,
    SetFactors,
    Task,
    UsePack,
    part_topics,
)
from .link import Link, RefusedError, topic

_AT_ONCE = 100
_ASK_AGAIN = timedelta(days=1)  # for the same holes


def _subject(task: Task) -> str:
    if isinstance(task, Resend):
        return ", ".join(f"{first} to {last}" for first, last in task.ranges)
    if isinstance(task, SetFactors):
        return ", ".join(f"{f.taxon} × {f.factor:g}" for f in task.factors)
    return task.name if isinstance(task, UsePack) else ""


def obeys(station: StationRecord, key: HubKey) -> bool:
    """Whether its owner has put this hub's key into its station file."""
    return bool(station.about.station_id) and station.about.hub_key == key.public


def addressed(station: StationRecord, task: Task, key: HubKey) -> Sent:
    """Signed, and ready for `CommandStore.add`."""
    now = datetime.now(UTC)
    command = Command(
        uuid.uuid4().hex, station.name, str(station.about.station_id), now, now + LIFETIME, task
    )
    parcel = task.digest if isinstance(task, UsePack) else None
    dates = stamp(command.issued), stamp(command.expires)
    return Sent(
        command.id, station.name, task.kind, _subject(task), *dates, key.signed(command), parcel
    )


def holes_of(station: StationRecord) -> Resend:
    """Those that the station can fill."""
    return Resend([(h.first, h.last) for h in station.summary.holes if h.fillable][:MOST_RANGES])


def ask_for_holes(commands: CommandStore, stations: Iterable[StationRecord], key: HubKey) -> None:
    """One request at a time for a station, and none for what it was asked today."""
    recently = stamp(datetime.now(UTC) - _ASK_AGAIN)
    for station in stations:
        if (task := holes_of(station)).ranges and obeys(station, key):
            asked = [c for c in commands.newest(_AT_ONCE, station.name) if c.kind == task.kind]
            if not any(
                c.issued > recently and (not c.outcome or c.subject == _subject(task))
                for c in asked
            ):
                commands.add([addressed(station, task, key)])


class Relay:
    """For one connection."""

    def __init__(self, link: Link, commands: CommandStore) -> None:
        self._link, self._commands = link, commands
        self._published: set[str] = set()  # packs
        commands.relay_again()

    def _publish_pack(self, digest: str) -> None:
        content = self._commands.parcel(digest)
        for number, where in enumerate(part_topics(digest, len(content))):
            self._link.retain(where, content[number * PART_BYTES : (number + 1) * PART_BYTES])
        self._published.add(digest)

    def _publish(self, command: Sent, where: str) -> None:
        if command.parcel and command.parcel not in self._published:
            self._publish_pack(command.parcel)
        self._link.retain(where, command.signed)
        self._commands.mark(command.id, "held")

    def _clear(self, command: Sent, where: str) -> None:
        self._commands.mark(command.id, "cleared")
        size = self._commands.drop_parcel(command.parcel) if command.parcel else 0
        if size:
            self._published.discard(str(command.parcel))
        for each in (where, *part_topics(str(command.parcel), size)):
            self._link.retain(each, b"")

    def carry(self) -> None:
        """Publish what is due, and take back what is answered or has expired."""
        for command in self._commands.to_relay(_AT_ONCE):
            where = topic(command.station, f"command/{command.id}")
            try:
                if command.outcome:
                    self._clear(command, where)
                else:
                    self._publish(command, where)
            except RefusedError as error:
                self._commands.answer(command.station, Answer(command.id, "failed", str(error)))
