"""A station's measurements, their revisions, and their daily means."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Any

import msgspec

from edgepollen.config import time_zone
from edgepollen.counting.means import Mean, Span, floor, following, means, stands_until
from edgepollen.records import Measurement

from .database import Database
from .journal import Journal
from .outbox import Outbox
from .state import StateStore

UPSERT = """INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (station, id) DO UPDATE
    SET revision = excluded.revision, start = excluded.start, payload = excluded.payload
    WHERE excluded.revision > measurements.revision"""
decode_measurement = msgspec.json.Decoder(Measurement).decode


def stamp(moment: datetime) -> str:
    """A time as the database sorts it."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def row_of(measurement: Measurement, payload: bytes | None = None) -> tuple[Any, ...]:
    """The values for `UPSERT`."""
    m = measurement
    text = (payload or msgspec.json.encode(m)).decode()
    return m.station, m.id, m.sequence, m.revision, stamp(m.start), text


class MeasurementStore:
    """Whatever is written here is queued for the broker in the same transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._state = StateStore(database)
        self._outbox = Outbox(database)

    def _read(self, clause: str, *values: Any) -> list[Measurement]:
        rows = self._database.rows(f"SELECT payload FROM measurements {clause}", *values)
        return [decode_measurement(row[0]) for row in rows]

    def _means(self, measurements: Iterable[Measurement], span: Span) -> list[Mean]:
        site = self._state.site
        return means(measurements, span, time_zone(site.timezone), site.min_coverage)

    def _keep_days(self, days: Iterable[Mean]) -> None:
        rows = [(day.start.date().isoformat(), msgspec.json.encode(day).decode()) for day in days]
        self._database.many("INSERT OR REPLACE INTO days VALUES (?, ?)", rows)

    def rebuild_days(self) -> None:
        """From all measurements."""
        with self._database.transaction():
            self._database.rows("DELETE FROM days")
            self._keep_days(self._means(self._read("ORDER BY start"), "day"))

    def lacks_days(self) -> bool:
        """Whether there are dated measurements but no daily means, as after a migration."""
        return bool(
            self._database.value(
                "SELECT NOT EXISTS (SELECT 1 FROM days) AND EXISTS (SELECT 1 FROM measurements"
                " WHERE id NOT IN (SELECT id FROM unsure))"
            )
        )

    def get(self, id: str) -> Measurement | None:
        """At its newest revision."""
        return next(iter(self._read("WHERE id = ?", id)), None)

    def other_names(self, station: str) -> dict[str, datetime]:
        """Those that the station has had, each with the start of its last cycle."""
        rows = self._database.rows(
            "SELECT station, max(start) FROM measurements WHERE station < ? OR station > ?"
            " GROUP BY station",
            *(station, station),
        )
        return {name: datetime.fromisoformat(start) for name, start in rows}

    def original(self, id: str) -> Measurement | None:
        """As it was before any revision."""
        payload = self._database.value("SELECT payload FROM originals WHERE id = ?", id)
        return decode_measurement(payload) if payload else self.get(id)

    def latest(self) -> Measurement | None:
        """The newest cycle."""
        return next(iter(self._read("ORDER BY sequence DESC LIMIT 1")), None)

    def between(self, start: datetime, end: datetime) -> list[Measurement]:
        """Those that stand for some of this time."""
        last = "ORDER BY start DESC LIMIT 1"
        before = self._read(f"WHERE start < ? {last}", stamp(start))
        if before and not before[0].total:  # a replay's cycle spans the gaps before its frame
            counted = "json_extract(payload, '$.total') IS NOT NULL"
            before[:0] = self._read(f"WHERE start < ? AND {counted} {last}", stamp(start))
        inside = self._read(
            "WHERE start >= ? AND start < ? ORDER BY start", stamp(start), stamp(end)
        )
        return [m for m in before if stands_until(m) > start] + inside

    def counted_simulated(self) -> list[Measurement]:
        """Those of a simulated station that are no gaps."""
        return self._read(
            "WHERE json_extract(payload, '$.simulated')"
            " AND json_extract(payload, '$.total') IS NOT NULL ORDER BY sequence"
        )

    def has_real(self) -> bool:
        """Whether any is not simulated."""
        return bool(
            self._read("WHERE NOT coalesce(json_extract(payload, '$.simulated'), 0) LIMIT 1")
        )

    def means(self, start: datetime, end: datetime, span: Span) -> list[Mean]:
        """Worked out now, for the spans that begin in this time."""
        found = self._means(self.between(start, end), span)
        return [mean for mean in found if start <= mean.start < end]

    def days(self, first: date, last: date) -> list[Mean]:
        """The stored daily means."""
        rows = self._database.rows(
            "SELECT mean FROM days WHERE day BETWEEN ? AND ? ORDER BY day", str(first), str(last)
        )
        return [msgspec.json.decode(row[0], type=Mean) for row in rows]

    def write(self, measurement: Measurement) -> None:
        """Store a new measurement or a higher revision, and queue it."""
        with self._database.transaction():
            self._database.rows(UPSERT, *row_of(measurement))
            self._outbox.add(measurement.id)
            zone = time_zone(self._state.site.timezone)
            start = floor(measurement.start, "day", zone)
            end = following(floor(stands_until(measurement), "day", zone), "day", zone)
            self._keep_days(self.means(start, end, "day"))

    def restore(self, measurement: Measurement) -> bool:
        """Put back a copy, without queueing it. False if the database has it, or a later one."""
        return bool(self._database.rows(f"{UPSERT} RETURNING id", *row_of(measurement)))

    def revise(self, changed: Measurement) -> Measurement:
        """Store it as the next revision. The first form stays, as its `original`."""
        revised = msgspec.structs.replace(changed, revision=changed.revision + 1)
        with self._database.transaction():
            self._database.rows(
                "INSERT OR IGNORE INTO originals SELECT id, payload FROM measurements WHERE id = ?",
                changed.id,
            )
            self.write(revised)
        return revised

    def mark_unsure(self, id: str, boot: str, end_s: float) -> None:
        """Note by the monotonic clock when a cycle ended, since the wall clock was not set."""
        self._database.rows("INSERT INTO unsure VALUES (?, ?, ?)", id, boot, end_s)

    def correct_times(self, boot: str, monotonic_s: float, now: datetime) -> None:
        """Once the clock is set, date what was measured since this boot by the monotonic clock."""
        for id, end_s in self._database.rows(
            "SELECT id, end_s FROM unsure WHERE boot = ? ORDER BY end_s", boot
        ):
            with self._database.transaction():
                self._database.rows("DELETE FROM unsure WHERE id = ?", id)
                if not (m := self.get(id)):
                    continue
                end = (now - timedelta(seconds=monotonic_s - end_s)).replace(microsecond=0)
                m = self.revise(
                    msgspec.structs.replace(m, start=end - (m.end - m.start), end=end, clock="sure")
                )
            Journal(self._database.folder).append([m])
