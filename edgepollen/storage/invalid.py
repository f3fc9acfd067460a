"""Periods that the owner has marked invalid. Their measurements are gaps for as long."""

from datetime import datetime

import msgspec

from edgepollen.counting.concentration import as_gap, with_counts
from edgepollen.records import Measurement, Moment

from .database import Database
from .factors import FactorStore
from .frames import FrameStore
from .grains import GrainStore
from .journal import Journal
from .measurements import MeasurementStore
from .state import Key, StateStore

INVALID = "invalid"  # their `quality`


class InvalidPeriod(msgspec.Struct, frozen=True):
    """It may reach into the future."""

    start: Moment
    end: Moment
    reason: str


_PERIODS = Key("invalid", list[InvalidPeriod])


def _reason(periods: list[InvalidPeriod], m: Measurement) -> str | None:
    return next((p.reason for p in periods if p.start < m.end and m.start < p.end), None)


class InvalidPeriods:
    """Their grains stay stored, so that each mark can be undone."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._state = StateStore(database)
        self._measurements = MeasurementStore(database)
        self._journal = Journal(database.folder)

    def all(self) -> list[InvalidPeriod]:
        """In the order in which they were marked."""
        return self._state.get(_PERIODS) or []

    def applied_to(self, measurement: Measurement) -> Measurement:
        """A new measurement: a gap, if it sampled during one of them."""
        reason = measurement.total and _reason(self.all(), measurement)
        return as_gap(measurement, INVALID, reason) if reason else measurement

    def mark(self, period: InvalidPeriod) -> int:
        """Returns how many measurements were revised."""
        with self._database.transaction():
            kept = [p for p in self.all() if (p.start, p.end) != (period.start, period.end)]
            revised = self._replace([*kept, period], period.start, period.end)
        self._journal.append(revised)
        return len(revised)

    def unmark(self, start: datetime, end: datetime) -> int:
        """Make this time valid again; what a period has outside it stays marked."""
        with self._database.transaction():
            kept = []
            for p in self.all():
                if p.start < start:
                    kept.append(InvalidPeriod(p.start, min(p.end, start), p.reason))
                if p.end > end:
                    kept.append(InvalidPeriod(max(p.start, end), p.end, p.reason))
            revised = self._replace(kept, start, end)
        self._journal.append(revised)
        return len(revised)

    def _replace(
        self, periods: list[InvalidPeriod], start: datetime, end: datetime
    ) -> list[Measurement]:
        self._state.set(_PERIODS, periods)
        changed, lifted = [], []
        for m in self._measurements.between(start, end):
            if m.end > start and (m.total or m.quality == INVALID):
                if (reason := _reason(periods, m)) and reason != m.reason:
                    changed.append(as_gap(m, INVALID, reason))
                elif not reason and not m.total:
                    lifted.append(m)
        return [self._measurements.revise(m) for m in changed + self._counted(lifted)]

    def _counted(self, gaps: list[Measurement]) -> list[Measurement]:
        """By their grains, or by the journal where a damaged database has lost those."""
        frames, grains = FrameStore(self._database), GrainStore(self._database)
        counted, lost = {}, {}
        for m in gaps:
            if frame := frames.of_measurement(m.id):
                valid = msgspec.structs.replace(m, quality="ok", reason=None)
                counted[m.id] = with_counts(
                    valid, grains.tally(frame.frame), grains.doubt(frame.frame)
                )
            else:
                lost[m.id] = m
        for copy in self._journal.read() if lost else ():
            if copy.total and copy.id in lost:
                counted[copy.id] = msgspec.structs.replace(copy, revision=lost[copy.id].revision)
        return list(map(FactorStore(self._database).applied_to, counted.values()))
