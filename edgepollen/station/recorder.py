"""Turns what a cycle saw into a measurement, and stores it whatever state the disk is in."""

import contextlib
import logging
import uuid
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from msgspec import structs

from edgepollen.config import Settings
from edgepollen.counting.concentration import share_of_deposit, with_counts
from edgepollen.errors import StorageError
from edgepollen.records import Grains, Health, Measurement, Surface, Taxon
from edgepollen.storage.database import DamagedError
from edgepollen.storage.frames import Frame
from edgepollen.storage.identity import station_id
from edgepollen.storage.pictures import EncodedFrame, with_jpeg_crops
from edgepollen.storage.recovery import recover
from edgepollen.storage.state import FOCUS, HEALTH, REPLAYED, TAPE_USED, ReplayProgress
from edgepollen.storage.store import Store
from edgepollen.workflows.analyzer import Analyzer

from .imager import TapeImage

log = logging.getLogger(__name__)


@contextlib.contextmanager
def despite_the_disk() -> Iterator[None]:
    """For housekeeping, which must not end the measuring."""
    try:
        yield
    except StorageError as error:
        log.warning("%s", error)


@dataclass
class Outcome:
    """What a cycle found. A failed one has no grains."""

    end: datetime
    seconds: float = 0.0
    quality: str = "ok"
    air_m3: float | None = None
    image: TapeImage | None = None
    grains: Grains | None = None
    reference: str | None = None  # the plant that was shaken over the inlet
    unsure: tuple[str, float] | None = None  # boot and monotonic time of `end`, if no clock was set
    # The station's state after the cycle, which is stored in the same transaction.
    health: Health | None = None
    focus: Surface | None = None
    tape_used: int | None = None
    replayed: ReplayProgress | None = None


@dataclass(frozen=True)
class _Entry:
    measurement: Measurement  # without its counts, which follow from the stored grains
    frame: Frame
    content: EncodedFrame | None
    outcome: Outcome
    taxa: tuple[Taxon, ...]


class Recorder:
    """While the disk refuses, measurements wait in memory, without their pictures."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self.waiting: deque[_Entry] = deque()
        latest = store.measurements.latest()
        self._sequence = latest.sequence if latest else 0

    def _measurement(self, outcome: Outcome, analyzer: Analyzer) -> Measurement:
        sampler, size_mm = self._settings.sampler, outcome.image and outcome.image.size_mm
        share = sampler.share_in_view
        if share is None and sampler.jet_mm and size_mm:
            share = share_of_deposit(sampler.jet_mm, *size_mm) or None
        with despite_the_disk():  # a backup may have been restored meanwhile
            if latest := self._store.measurements.latest():
                self._sequence = max(self._sequence, latest.sequence)
        self._sequence += 1
        end = outcome.end.replace(microsecond=0)
        return Measurement(
            schema=1,
            id=str(uuid.uuid4()),
            sequence=self._sequence,
            revision=0,
            station=self._settings.station.name,
            station_id=station_id(self._store.folder),
            start=end - timedelta(seconds=round(outcome.seconds)),
            end=end,
            quality=outcome.quality,
            air_m3=None if outcome.air_m3 is None else float(f"{outcome.air_m3:.6g}"),
            share_in_view=share,
            model=analyzer.id,
            total=None,
            taxa={},
            named=tuple(taxon.name for taxon in analyzer.taxa if taxon.pollen),
            period_minutes=sampler.cycle_minutes,
            area_cm2=float(f"{size_mm[0] * size_mm[1] / 100:.5g}") if size_mm else None,
            clock="unsure" if outcome.unsure else "sure",
            simulated=self._settings.camera.source == "simulated",
        )

    def _entry(self, outcome: Outcome, analyzer: Analyzer) -> _Entry:
        measurement = self._measurement(outcome, analyzer)
        image, grains = outcome.image, outcome.grains
        outcome.image = outcome.grains = None  # so that the picture can be let go
        if image is None:
            return _Entry(measurement, Frame(), None, outcome, analyzer.taxa)
        view = image.view
        frame = Frame(
            measurement=measurement.id,
            um_per_px=view.um_per_px / view.step if view.um_per_px else None,
            z_mm=view.surface.z_mm if view.surface else None,
        )
        size = [n * view.step for n in view.picture.shape[1::-1]]
        grains = with_jpeg_crops(grains or Grains.joined([]))
        content = EncodedFrame.of(size, image.pyramid.small, grains)
        return _Entry(measurement, frame, content, outcome, analyzer.taxa)

    def record(self, outcome: Outcome, analyzer: Analyzer) -> Iterator[Measurement]:
        """Yields each measurement once it is stored: this one, after any that had to wait."""
        self.waiting.append(self._entry(outcome, analyzer))
        try:
            yield from self._flush()
        except StorageError as error:
            log.error("%s; %d measurements wait in memory", error, len(self.waiting))
            if content := self.waiting[-1].content:
                self.waiting[-1] = replace(self.waiting[-1], content=content.without_pictures())

    def finish(self) -> Iterator[Measurement]:
        """A last try for those that wait. It is an error if they are lost."""
        try:
            yield from self._flush()
        except StorageError as error:
            raise StorageError(
                f"{error}; {len(self.waiting)} measurements could not be stored; make room and run"
                " again"
            ) from None

    def _flush(self) -> Iterator[Measurement]:
        while self.waiting:
            entry = self.waiting[0]
            try:
                measurement = self._write(entry)
            except DamagedError:
                recover(self._store)
                measurement = self._write(entry)
            self.waiting.popleft()
            self._store.journal.append([measurement])
            if entry.outcome.replayed:
                self._store.journal.keep_replay(entry.outcome.replayed)
            yield measurement

    def _write(self, entry: _Entry) -> Measurement:
        store, outcome = self._store, entry.outcome
        measurement, content = entry.measurement, entry.content
        needed = content.size_on_disk if content else 0
        room = store.frames.make_room(self._settings.station.pictures_mb * 1e6 - needed)
        known = store.taxa.not_pollen()  # after a full or damaged disk, it may lack the pack's
        if lacking := [t for t in entry.taxa if not t.pollen and t.name not in known]:
            store.corrections.describe(lacking, by_person=False)
        named = store.taxa.current_names(measurement.named)
        measurement = structs.replace(measurement, named=named)
        with store.transaction():
            if content:
                content = content if room else content.without_pictures()
                frame = store.frames.put(entry.frame, content, measurement.model)
                if outcome.quality == "ok":
                    store.naming.follow_mix(frame, entry.taxa, measurement.start)
                    tally, doubt = store.grains.tally(frame), store.grains.doubt(frame)
                    measurement = with_counts(store.factors.applied_to(measurement), tally, doubt)
                elif outcome.reference:
                    examples = [g.grain for g in store.grains.of_frame(frame) if not g.rejected]
                    store.corrections.label(examples, outcome.reference)
            measurement = store.invalid.applied_to(measurement)
            store.measurements.write(measurement)
            if outcome.unsure:
                store.measurements.mark_unsure(measurement.id, *outcome.unsure)
            store.state.set(HEALTH, outcome.health)
            store.state.set(FOCUS, outcome.focus)
            if outcome.tape_used is not None:
                store.state.set(TAPE_USED, outcome.tape_used)
            if outcome.replayed:
                store.state.set(REPLAYED, outcome.replayed)
        return measurement
