"""The parts of an instrument. The Pi's drivers and the simulator both fit these."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from numpy.typing import NDArray


@dataclass(frozen=True)
class Exposure:
    """What a camera gives: RGB or grey, or a raw mosaic with what is needed to read it."""

    samples: NDArray[Any]
    bayer: str | None = None
    black_level: float | None = None


class Camera(Protocol):
    def capture(self) -> Exposure:
        """A picture begun after this call. Raises `InstrumentError`, and never hangs."""


class Switch(Protocol):
    """The light or the pump."""

    def on(self) -> None: ...
    def off(self) -> None: ...


class FlowMeter(Protocol):
    def litres(self) -> float:
        """All the air that has passed so far."""


class Tape(Protocol):
    def advance(self) -> None:
        """Bring a fresh place under the jet."""


class Battery(Protocol):
    def volts(self) -> float: ...


class Board(Protocol):
    """The computer: its clocks, its warmth, its watchdog and its power."""

    boot: str  # differs after each boot, when the monotonic clock starts again

    def now(self) -> datetime: ...
    def monotonic(self) -> float: ...
    def sleep(self, seconds: float) -> None: ...
    def temperature_c(self) -> float | None: ...

    def clock_is_set(self) -> bool:
        """Whether `now` comes from the network or a battery-backed clock."""

    def progress(self) -> None:
        """Tell the watchdog that the station has got further."""

    def halt(self, wake_after_s: float) -> None:
        """Power off; a board with a real-time clock wakes again."""


@dataclass(frozen=True)
class Instrument:
    """All the parts. Those that a build lacks are None."""

    camera: Camera
    light: Switch
    board: Board
    pump: Switch | None = None
    flow: FlowMeter | None = None
    tape: Tape | None = None
    battery: Battery | None = None
    shake: Callable[[str], None] | None = None  # a simulated hand, for a reference sample's plant


@contextmanager
def running(switch: Switch | None) -> Iterator[None]:
    """On inside the block, and off after it whatever happens."""
    try:
        if switch:
            switch.on()
        yield
    finally:
        if switch:
            switch.off()
