"""A station's measurements, their daily means, and the outbox."""

import logging
import os
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Any

import msgspec

from edgepollen.config import time_zone
from edgepollen.counting.means import Mean, Span, floor, following, means, stands_until
from edgepollen.records import Measurement, Mode, Taxon

from .database import Database

JOURNAL = "measurements.jsonl"
UPSERT = """INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (station, id) DO UPDATE
    SET revision = excluded.revision, start = excluded.start, payload = excluded.payload
    WHERE excluded.revision > measurements.revision"""
decode_measurement = msgspec.json.Decoder(Measurement).decode
log = logging.getLogger(__name__)


class Site(msgspec.Struct, frozen=True):
    """What the dashboard and `export` must know of whoever fills the database."""

    name: str = ""  # of the station; empty for the results of `analyze`
    mode: Mode = "optical"
    timezone: str | None = None
    min_coverage: float = 0.75
    levels: str = "nab"
    pack: str | None = None  # as the user named it
    taxa: tuple[Taxon, ...] = ()


def stamp(moment: datetime) -> str:
    """A time as the database sorts it."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def row_of(measurement: Measurement, payload: bytes | None = None) -> tuple[Any, ...]:
    """The values for `UPSERT`."""
    m, text = measurement, (payload or msgspec.json.encode(measurement)).decode()
    return m.station, m.id, m.sequence, m.revision, stamp(m.start), text


class Logbook:
    """Whatever is written here is queued for the broker in the same transaction."""

    def __init__(self, database: Database) -> None:
        self.database = database

    @property
    def site(self) -> Site:
        """As last set."""
        site: Site = self.database.note("site", Site) or Site()
        return site

    def set_site(self, site: Site) -> None:
        """Daily means are worked out again if their rules have changed."""
        if (old := self.site) != site:
            with self.database.transaction():
                self.database.set_note("site", site)
                if (old.timezone, old.min_coverage) != (site.timezone, site.min_coverage):
                    self.rebuild_days()

    def rebuild_days(self) -> None:
        """From all measurements."""
        self.database.rows("DELETE FROM days")
        self._keep_days(self._means(self._read("ORDER BY start"), "day"))

    def _read(self, clause: str, *values: Any) -> list[Measurement]:
        rows = self.database.rows(f"SELECT payload FROM measurements {clause}", *values)
        return [decode_measurement(row[0]) for row in rows]

    def _means(self, measurements: Iterable[Measurement], span: Span) -> list[Mean]:
        site = self.site
        return means(measurements, span, time_zone(site.timezone), site.min_coverage)

    def _keep_days(self, days: Iterable[Mean]) -> None:
        rows = [(day.start.date().isoformat(), msgspec.json.encode(day).decode()) for day in days]
        self.database.many("INSERT OR REPLACE INTO days VALUES (?, ?)", rows)

    def get(self, id: str) -> Measurement | None:
        """At its newest revision."""
        return next(iter(self._read("WHERE id = ?", id)), None)

    def latest(self) -> Measurement | None:
        """The newest cycle."""
        return next(iter(self._read("ORDER BY sequence DESC LIMIT 1")), None)

    def between(self, start: datetime, end: datetime) -> list[Measurement]:
        """Those that stand for some of this time."""
        before = self._read("WHERE start < ? ORDER BY start DESC LIMIT 1", stamp(start))
        inside = self._read(
            "WHERE start >= ? AND start < ? ORDER BY start", stamp(start), stamp(end)
        )
        return [m for m in before if stands_until(m) > start] + inside

    def means(self, start: datetime, end: datetime, span: Span) -> list[Mean]:
        """Worked out now, for the spans that begin in this time."""
        return [
            mean
            for mean in self._means(self.between(start, end), span)
            if start <= mean.start < end
        ]

    def days(self, first: date, last: date) -> list[Mean]:
        """The stored daily means."""
        rows = self.database.rows(
            "SELECT mean FROM days WHERE day BETWEEN ? AND ? ORDER BY day", str(first), str(last)
        )
        return [msgspec.json.decode(row[0], type=Mean) for row in rows]

    def write(self, measurement: Measurement) -> None:
        """Store a new measurement or a higher revision, and queue it."""
        with self.database.transaction():
            self.database.rows(UPSERT, *row_of(measurement))
            self.database.rows("INSERT INTO outbox (id) VALUES (?)", measurement.id)
            zone = time_zone(self.site.timezone)
            start = floor(measurement.start, "day", zone)
            end = following(floor(stands_until(measurement), "day", zone), "day", zone)
            self._keep_days(self.means(start, end, "day"))

    def revise(self, changed: Measurement) -> Measurement:
        """Store it as the next revision. The first form stays in the table `originals`."""
        revised = msgspec.structs.replace(changed, revision=changed.revision + 1)
        with self.database.transaction():
            self.database.rows(
                "INSERT OR IGNORE INTO originals SELECT id, payload FROM measurements WHERE id = ?",
                changed.id,
            )
            self.write(revised)
        return revised

    def copy_to_journal(self, measurements: Iterable[Measurement]) -> None:
        """After a commit: a second copy in plain text, from which a damaged database is rebuilt."""
        try:
            with (self.database.folder / JOURNAL).open("ab") as journal:
                # The break comes first, so that a line which a power cut tore spoils no other.
                journal.write(b"".join(b"\n" + msgspec.json.encode(m) for m in measurements))
                journal.flush()
                os.fsync(journal.fileno())
        except OSError as error:
            log.warning("%s: %s", JOURNAL, error.strerror)

    def correct_times(self, boot: str, monotonic_s: float, now: datetime) -> None:
        """Once the clock is set, date what was measured since this boot by the monotonic clock."""
        for id, end_s in self.database.rows(
            "SELECT id, end_s FROM unsure WHERE boot = ? ORDER BY end_s", boot
        ):
            with self.database.transaction():
                self.database.rows("DELETE FROM unsure WHERE id = ?", id)
                if not (m := self.get(id)):
                    continue
                end = (now - timedelta(seconds=monotonic_s - end_s)).replace(microsecond=0)
                m = self.revise(
                    msgspec.structs.replace(m, start=end - (m.end - m.start), end=end, clock="sure")
                )
            self.copy_to_journal([m])

    def waiting(self, most: int) -> list[tuple[int, Measurement]]:
        """The head of the outbox: each place in it, with its measurement."""
        rows = self.database.rows(
            "SELECT position, payload FROM outbox JOIN measurements USING (id) ORDER BY position"
            " LIMIT ?",
            most,
        )
        return [(position, decode_measurement(payload)) for position, payload in rows]

    def delivered(self, positions: Iterable[int]) -> None:
        """The broker has accepted these."""
        with self.database.transaction():
            self.database.many("DELETE FROM outbox WHERE position = ?", [(p,) for p in positions])

    def backlog(self) -> int:
        """How many wait."""
        return int(self.database.value("SELECT count(*) FROM outbox"))

    def queue_again(self, first: int, last: int) -> int:
        """Put these sequence numbers back in the outbox; returns how many there are."""
        return len(
            self.database.rows(
                "INSERT INTO outbox (id) SELECT id FROM measurements WHERE sequence BETWEEN ? AND ?"
                " ORDER BY sequence RETURNING id",
                first,
                last,
            )
        )
