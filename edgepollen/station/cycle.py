"""One measurement: picture of the tape, pump, picture, count what is new."""

import logging
from collections.abc import Callable
from datetime import timedelta

from edgepollen.config import Settings
from edgepollen.errors import CycleError, InstrumentError
from edgepollen.instrument.parts import Exposure, Instrument, running
from edgepollen.records import Floats

from .arrivals import drift
from .checks import check_unchanged
from .imager import Imager, TapeImage
from .recorder import Outcome

_POLL_S = 10.0
_BLOCKED = 0.5  # of the nominal flow
_MOST_SPOILED = 24  # cycles in a row, for which the last good picture is still compared
log = logging.getLogger(__name__)


class Cycle:
    """Runs cycles on an instrument. `advances` counts the places of tape that it has used."""

    def __init__(self, settings: Settings, instrument: Instrument, imager: Imager) -> None:
        self._settings, self._parts, self._imager = settings, instrument, imager
        self._last_good: Floats | None = None
        self._spoiled, self._misted = 0, False
        self.advances, self.tape_ended = 0, False

    def measure(
        self,
        minutes: float,
        interrupted: Callable[[], bool] = bool,
        pumping: Callable[[], object] = bool,
    ) -> Outcome:
        """A failure is an outcome too. `interrupted` may end the sampling early."""
        board = self._parts.board
        outcome, began_s, ended_s = Outcome(board.now()), board.monotonic(), None
        try:
            before = self._fresh_image().as_baseline()
            pumping()
            began_s = board.monotonic()
            self._sample(outcome, minutes, interrupted)
            ended_s = board.monotonic()
            outcome.image = after = self._take()
            outcome.grains = self._imager.arrivals(before, after, same_place=True)
            self._last_good, self._spoiled = after.pyramid.coarse, 0
        except CycleError as error:
            log.warning("%s: %s", error.quality, error)
            outcome.quality = error.quality
            self._spoiled += 1
            if ended_s is None:  # it still takes its time, with everything off
                self.wait(began_s + minutes * 60, interrupted)
        self._misted = outcome.quality == "fog"
        ended_s = ended_s or board.monotonic()
        outcome.seconds, outcome.end = (
            ended_s - began_s,
            board.now() - timedelta(seconds=board.monotonic() - ended_s),
        )
        outcome.unsure = None if board.clock_is_set() else (board.boot, ended_s)
        return outcome

    def wait(self, until_s: float, interrupted: Callable[[], bool]) -> None:
        """Until the monotonic clock says so. Waking on time is progress."""
        board = self._parts.board
        while (left_s := until_s - board.monotonic()) > 1e-6 and not interrupted():
            board.sleep(min(left_s, _POLL_S))
            board.progress()

    def advance(self) -> None:
        """Move the tape on, if it can move."""
        if self._parts.tape:
            self._parts.tape.advance()
            self._last_good, self.advances = None, self.advances + 1

    def _capture(self) -> Exposure:
        try:
            with running(self._parts.light):
                exposure = self._parts.camera.capture()
        except InstrumentError as error:
            raise CycleError("camera_failed", str(error)) from None
        self._parts.board.progress()
        return exposure

    def _take(self) -> TapeImage:
        return self._imager.take(self._capture)

    def _fresh_image(self) -> TapeImage:
        """The tape before sampling, moved on first if it is crowded."""
        image, crowded = self._take(), self._settings.tape.crowded
        if image.covered >= crowded:
            self.advance()
            del image
            if (image := self._take()).covered >= crowded:
                self.tape_ended = True
                raise CycleError(
                    "end_of_tape", "the tape does not move on; load a new one, and clean the glass"
                )
        if self.tape_ended:  # and now there is a fresh one
            self.advances, self.tape_ended = 0, False
        # Mist that stays would spoil both pictures alike. After a day, a new tape is more likely.
        earlier, now = self._last_good, image.pyramid.coarse
        if earlier is not None and earlier.shape == now.shape and self._spoiled < _MOST_SPOILED:
            check_unchanged(earlier, now, drift(earlier, now), same_place=self._misted)
        return image

    def _sample(self, outcome: Outcome, minutes: float, interrupted: Callable[[], bool]) -> None:
        board, meter, nominal_l_min = (
            self._parts.board,
            self._parts.flow,
            self._settings.sampler.flow_l_min,
        )
        began_s, began_l = board.monotonic(), meter.litres() if meter else 0.0

        def litres() -> float:
            return (
                meter.litres() - began_l
                if meter
                else (nominal_l_min or 0) * (board.monotonic() - began_s) / 60
            )

        def blocked() -> bool:
            return litres() < _BLOCKED * (nominal_l_min or 0) * (board.monotonic() - began_s) / 60

        with running(self._parts.pump):  # a blocked pump is stopped, since it would run hot
            self.wait(
                began_s + minutes * 60,
                lambda: board.monotonic() > began_s + 1 and (interrupted() or blocked()),
            )
        outcome.air_m3 = litres() / 1000 if nominal_l_min else None
        if blocked():
            raise CycleError(
                "blocked_inlet",
                "less than half of the air came through; clear the inlet, and check the pump",
            )
