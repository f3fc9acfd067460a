"""The station: cycle after cycle, within what the battery allows."""

import contextlib
import logging
import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, Self

import msgspec

from edgepollen.config import Settings
from edgepollen.counting.levels import load_levels
from edgepollen.errors import EdgepollenError, StorageError
from edgepollen.instrument.parts import Instrument
from edgepollen.mqtt.courier import Courier
from edgepollen.records import Health, Measurement, Surface
from edgepollen.storage.logbook import Site
from edgepollen.storage.recovery import open_or_recover
from edgepollen.taxa.reference import without_strays
from edgepollen.vision.backbone import Backbone
from edgepollen.workflows.analyzer import Analyzer

from .cycle import Cycle
from .eye import Eye
from .recorder import Outcome, Recorder
from .replay import replayed
from .upkeep import Reference, hold_folder, pack_at_work

_LOW_BATTERY_STRETCH = 3
_EMPTY_BATTERY_SLEEP_S = 6 * 3600
_SHORTEST_HALT_S = 120  # a shorter one costs more in booting than it saves
_REFERENCE_MINUTES = 2.0
_TILE_PX = 448  # small, since a station has less memory than time
log = logging.getLogger(__name__)


class Station(contextlib.AbstractContextManager["Station"]):
    """Holds the state folder and the line to the broker while it is open."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._folder = settings, settings.station.state_dir
        self.halt_s: float | None = None  # set when the computer should now halt for this long
        self._pack: str | None = ""
        load_levels(settings.station.levels)
        with contextlib.ExitStack() as held:
            held.enter_context(hold_folder(self._folder))
            self.database = held.enter_context(open_or_recover(self._folder))
            self._recorder = Recorder(settings, self.database)
            self.logbook = self._recorder.logbook
            analyzer = self._newer_analyzer()
            assert analyzer
            analyzer.detector.self_test()
            self.eye = Eye(settings.optics, analyzer)
            self.eye.focus = self.database.note("focus", Surface)
            self._courier = held.enter_context(Courier(settings, self._folder))
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._held.__exit__(*error)  # type: ignore[arg-type]

    def _newer_analyzer(self) -> Analyzer | None:
        """At the start, and after the dashboard has taught a pack."""
        s = self.settings
        if (pack := pack_at_work(self.database, s.models.taxa)) == self._pack:
            return None
        self._pack = pack
        analyzer = Analyzer(
            pack,
            s.models.detector,
            mode=s.optics.mode,
            min_score=s.models.min_score,
            limits=s.filter,
            calendar=s.models.calendar,
        )
        analyzer.detector.tile_px = _TILE_PX
        own = s.station
        with self._despite_the_disk():
            self.logbook.set_site(
                Site(
                    own.name,
                    s.optics.mode,
                    own.timezone,
                    own.min_coverage,
                    own.levels,
                    s.models.taxa,
                    analyzer.taxa,
                )
            )
        return analyzer

    @contextlib.contextmanager
    def _despite_the_disk(self) -> Iterator[None]:
        """For housekeeping, which must not end the measuring."""
        try:
            yield
        except StorageError as error:
            log.warning("%s", error)

    def _record(self, outcome: Outcome, health: Health) -> Iterator[Measurement]:
        surface = self.eye.focus
        health = msgspec.structs.replace(
            health,
            disk_free_mb=shutil.disk_usage(self._folder).free // 10**6,
            focus_mm=round(surface.z_mm, 3) if surface else None,
        )
        outcome.notes |= {"health": health, "focus": surface}
        for measurement in self._recorder.record(outcome, self.eye.analyzer):
            self._courier.wake()
            yield measurement

    def replay(self, cycles: int | None = None) -> Iterator[Measurement | tuple[Path, str]]:
        """Each measurement once it is stored, and each bad file with its fault."""
        done = 0
        for event in replayed(self.settings, self.eye, self.logbook):
            if not isinstance(event, Outcome):
                yield event
                continue
            self.eye.analyzer.today = event.end.date()
            yield from self._record(event, Health(datetime.now(UTC).replace(microsecond=0)))
            if (done := done + 1) == cycles:
                break
        if self._recorder.waiting:
            raise StorageError(
                f"{self._folder}: some measurements could not be stored; make room and run again"
            )

    def _reference_wanted(self) -> Reference | None:
        with contextlib.suppress(StorageError):
            wanted: Reference | None = self.database.note("reference", Reference)
            return wanted if wanted and wanted.step != "done" else None
        return None

    def _take_reference(self, cycle: Cycle, wanted: Reference) -> Outcome:
        """On a fresh place, which is left again afterwards. It never counts as air."""

        def tell(step: Literal["shake", "done"], result: str = "") -> None:
            with self._despite_the_disk():
                self.database.set_note("reference", Reference(wanted.taxon, step, result))

        cycle.advance()
        outcome = cycle.measure(_REFERENCE_MINUTES, pumping=lambda: tell("shake"))
        if outcome.grains is None:
            tell("done", f"It failed: {outcome.quality}.")
        else:
            outcome.grains, outcome.reference = (
                without_strays(outcome.grains, Backbone(self.eye.analyzer.mode)),
                wanted.taxon,
            )
            tell("done", f"{len(outcome.grains.pollen)} grains were taken as examples.")
        cycle.measure(_REFERENCE_MINUTES)  # draws in what still hangs in the air
        cycle.advance()
        return replace(outcome, quality="reference")

    def run(self, instrument: Instrument, cycles: int | None = None) -> Iterator[Measurement]:
        """Each measurement once it is stored. Ends after `cycles`, or when it has set `halt_s`."""
        sampler, power, board = self.settings.sampler, self.settings.power, instrument.board
        cycle = Cycle(self.settings, instrument, self.eye)
        cycle.advances = self.database.note("tape_used") or 0
        period_s, done = (sampler.period_minutes or sampler.minutes) * 60, 0

        def interrupted() -> bool:
            return self._reference_wanted() is not None

        def volts() -> float:
            return instrument.battery.volts() if instrument.battery else float("inf")

        board.progress()
        while done != cycles:
            if volts() < power.empty_v:
                log.error("the battery is nearly empty (%.1f V); stopping", volts())
                return self._sleep(_EMPTY_BATTERY_SLEEP_S)
            try:
                self.eye.analyzer = self._newer_analyzer() or self.eye.analyzer
            except EdgepollenError as error:
                log.error("%s; the pack in use stays", error)
            self.eye.analyzer.today, began_s = board.now().date(), board.monotonic()
            if wanted := self._reference_wanted():
                outcome, next_s = self._take_reference(cycle, wanted), began_s
            else:
                outcome = cycle.measure(
                    sampler.minutes, lambda: interrupted() or volts() < power.empty_v - 0.5
                )
                next_s = began_s + period_s * (_LOW_BATTERY_STRETCH if volts() < power.low_v else 1)
            with self._despite_the_disk():
                if board.clock_is_set():
                    self.logbook.correct_times(board.boot, board.monotonic(), board.now())
            pause_s = max(next_s - board.monotonic(), 0)
            outcome.notes["tape_used"] = cycle.advances
            health = Health(
                board.now().replace(microsecond=0),
                round(volts(), 2) if instrument.battery else None,
                board.temperature_c(),
                tape_left=0
                if cycle.tape_ended
                else max(self.settings.tape.places - cycle.advances, 0),
                next_cycle=(board.now() + timedelta(seconds=pause_s)).replace(microsecond=0),
            )
            yield from self._record(outcome, health)
            done += 1
            if (
                power.halt
                and pause_s >= _SHORTEST_HALT_S
                and not self._recorder.waiting
                and not interrupted()
            ):
                return self._sleep(pause_s)
            if done != cycles:
                cycle.wait(next_s, interrupted)
        return None

    def _sleep(self, seconds: float) -> None:
        self.halt_s, self._courier.farewell = seconds, "asleep"
