"""Turns what a cycle saw into a measurement, and stores it whatever state the disk is in."""

import logging
import uuid
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from edgepollen.config import Settings
from edgepollen.counting.concentration import share_of_deposit, with_counts
from edgepollen.errors import StorageError
from edgepollen.records import Grains, Measurement
from edgepollen.storage.corrections import Corrections
from edgepollen.storage.database import DamagedError, Database
from edgepollen.storage.gallery import Gallery, Plate, with_jpeg_crops
from edgepollen.storage.logbook import Logbook
from edgepollen.storage.recovery import recover
from edgepollen.workflows.analyzer import Analyzer

from .eye import Look

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """What a cycle found. A failed one has no grains."""

    end: datetime
    seconds: float = 0.0
    quality: str = "ok"
    air_m3: float | None = None
    look: Look | None = None
    grains: Grains | None = None
    reference: str | None = None  # the plant that was shaken over the inlet
    unsure: tuple[str, float] | None = None  # boot and monotonic time of `end`, if no clock was set
    notes: dict[str, Any] = field(default_factory=dict)  # stored in the same transaction


@dataclass(frozen=True)
class _Entry:
    measurement: Measurement
    plate: Plate | None
    outcome: Outcome


class Recorder:
    """While the disk refuses, measurements wait in memory, without their pictures."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self.database = settings, database
        self.logbook, self._gallery = Logbook(database), Gallery(database)
        self.waiting: deque[_Entry] = deque()
        self._sequence = latest.sequence if (latest := self.logbook.latest()) else 0

    def _measurement(self, outcome: Outcome, analyzer: Analyzer) -> Measurement:
        sampler, size_mm = self._settings.sampler, outcome.look and outcome.look.size_mm
        share = sampler.share_in_view
        if share is None and sampler.jet_mm and size_mm:
            share = share_of_deposit(sampler.jet_mm, *size_mm) or None
        self._sequence += 1
        end = outcome.end.replace(microsecond=0)
        measurement = Measurement(
            schema=1,
            id=str(uuid.uuid4()),
            sequence=self._sequence,
            revision=0,
            station=self._settings.station.name,
            start=end - timedelta(seconds=round(outcome.seconds)),
            end=end,
            quality=outcome.quality,
            air_m3=None if outcome.air_m3 is None else float(f"{outcome.air_m3:.6g}"),
            share_in_view=share,
            model=analyzer.id,
            total=None,
            taxa={},
            named=tuple(taxon.name for taxon in analyzer.taxa if taxon.pollen),
            period_minutes=sampler.period_minutes or sampler.minutes,
            area_cm2=float(f"{size_mm[0] * size_mm[1] / 100:.5g}") if size_mm else None,
            clock="unsure" if outcome.unsure else "sure",
            simulated=self._settings.camera.source == "simulated",
        )
        if outcome.quality != "ok" or (grains := outcome.grains) is None:
            return measurement
        taxa = [None] * len(grains) if grains.taxa is None else grains.taxa.tolist()
        assert grains.rejected is not None
        return with_counts(measurement, zip(taxa, grains.rejected.tolist(), strict=True))

    def record(self, outcome: Outcome, analyzer: Analyzer) -> Iterator[Measurement]:
        """Yields each measurement once it is stored: this one, after any that had to wait."""
        plate = None
        if (look := outcome.look) is not None:
            size = [n * look.view.step for n in look.view.picture.shape[1::-1]]
            plate = Plate.of(
                size, look.sight.small, with_jpeg_crops(outcome.grains or Grains.joined([]))
            )
        measurement = self._measurement(outcome, analyzer)
        outcome.look = outcome.grains = None
        self.waiting.append(_Entry(measurement, plate, outcome))
        try:
            while self.waiting:
                try:
                    self._store(self.waiting[0])
                except DamagedError:
                    recover(self.database)
                    self._store(self.waiting[0])
                stored = self.waiting.popleft().measurement
                self.logbook.copy_to_journal([stored])
                yield stored
        except StorageError as error:
            log.error("%s; %d measurements wait in memory", error, len(self.waiting))
            self.waiting[-1] = _Entry(measurement, None, outcome)

    def _store(self, entry: _Entry) -> None:
        room = self._gallery.make_room(
            self._settings.station.pictures_mb * 1e6
            - (entry.plate.size_on_disk if entry.plate else 0)
        )
        with self.database.transaction():
            self.logbook.write(entry.measurement)
            if entry.plate:
                frame = self._gallery.add(
                    entry.plate, measurement=entry.measurement.id, with_pictures=room
                )
                if entry.outcome.reference:
                    found = self._gallery.grains("WHERE frame = ? AND rejected = ''", frame)
                    Corrections(self.database).label(
                        [grain["grain"] for grain in found], entry.outcome.reference
                    )
            if entry.outcome.unsure:
                self.database.rows(
                    "INSERT INTO unsure VALUES (?, ?, ?)",
                    entry.measurement.id,
                    *entry.outcome.unsure,
                )
            for key, value in entry.outcome.notes.items():
                self.database.set_note(key, value)
