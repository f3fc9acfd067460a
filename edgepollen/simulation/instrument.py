"""A whole instrument behind the protocols of the real one, with faults that can be switched on."""

import time
import uuid
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

import numpy as np

from edgepollen.config import Settings
from edgepollen.errors import InstrumentError
from edgepollen.instrument.board import LinuxBoard
from edgepollen.instrument.parts import Exposure, Instrument
from edgepollen.optics.propagation import Optics

from .air import Air, showcase_air
from .hologram import Sensor
from .tape import TapeInView

Fault = Literal["camera_failed", "dead_light", "blocked_inlet", "fog", "lost_focus", "end_of_tape"]


@dataclass
class SimulatedBoard:
    """Time that passes at once, or at the wall's pace."""

    start: datetime
    real_time: bool = False
    error: timedelta = timedelta()  # of its clock; while there is one, the clock is not set
    elapsed_s: float = 0.0
    halts: list[float] = field(default_factory=list)
    boot: str = field(default_factory=lambda: uuid.uuid4().hex)

    def now(self) -> datetime:
        return self.start + timedelta(seconds=self.elapsed_s) + self.error

    def monotonic(self) -> float:
        return self.elapsed_s

    def sleep(self, seconds: float) -> None:
        if self.real_time:
            time.sleep(max(seconds - (time.time() - (self.now() - self.error).timestamp()), 0))
        self.elapsed_s += seconds

    def temperature_c(self) -> None:
        return None

    def clock_is_set(self) -> bool:
        return not self.error

    def progress(self) -> None:
        if self.real_time:
            LinuxBoard().progress()

    def halt(self, wake_after_s: float) -> None:
        self.halts.append(wake_after_s)


@dataclass
class SimulatedSwitch:
    """Knows for how long it has been on."""

    board: SimulatedBoard
    since_s: float | None = None
    before_s: float = 0.0

    def on(self) -> None:
        self.since_s = self.board.elapsed_s

    def off(self) -> None:
        self.before_s, self.since_s = self.seconds(), None

    def seconds(self) -> float:
        return self.before_s + (0 if self.since_s is None else self.board.elapsed_s - self.since_s)


class Simulator:
    """Camera, flow meter, tape and battery in one. `deposited` is the truth about the view."""

    def __init__(
        self,
        settings: Settings,
        board: SimulatedBoard,
        air: Air = showcase_air,
        *,
        shape: tuple[int, int] = (1232, 1640),
        dust_per_hour: float = 150,
        seed: int | None = None,
    ) -> None:
        optics, self._sampler = settings.optics, settings.sampler
        self.board, self.air, self.dust_per_hour = board, air, dust_per_hour
        self.light, self.pump = SimulatedSwitch(board), SimulatedSwitch(board)
        self.faults: set[Fault] = set()
        self.battery_v, self.brightness = 13.2, 1.0
        self.deposited: Counter[str] = Counter()
        self._rng = np.random.default_rng(int(board.start.timestamp()) if seed is None else seed)
        self.tape = TapeInView(shape, optics.um_per_px or 0.5, self._rng, dry=True)
        if optics.wavelength_nm and optics.pixel_um:
            geometry = Optics(optics.wavelength_nm, optics.pixel_um, optics.source_mm, optics.index)
            z_mm = optics.z_mm or float(np.mean(optics.z_range_mm or 0.8))
            sensor = (
                replace(Sensor(), bayer=optics.bayer.upper(), black_level=64)
                if optics.bayer
                else Sensor()
            )
            um_per_px = optics.pixel_um / geometry.magnification(z_mm)
            self.tape = TapeInView(shape, um_per_px, self._rng, geometry, z_mm, sensor)
        self._litres = self._metered_s = self._settled_s = 0.0

    def instrument(self) -> Instrument:
        """As a station takes it."""
        pumped = bool(self._sampler.flow_l_min)
        return Instrument(
            self,
            self.light,
            self.board,
            self.pump if pumped else None,
            self if pumped else None,
            self,
            self,
        )

    def _flow_l_min(self) -> float:
        # With no pump, about this much air gives up its grains to the view.
        return (self._sampler.flow_l_min or 0.05) * (0.1 if "blocked_inlet" in self.faults else 1)

    def _settle(self) -> None:
        """Lay down what the air has brought since the last picture."""
        sampled_s = self.pump.seconds() if self._sampler.flow_l_min else self.board.elapsed_s
        minutes, self._settled_s = (sampled_s - self._settled_s) / 60, sampled_s
        seen_m3 = minutes * self._flow_l_min() / 1000 * (self._sampler.share_in_view or 1)
        middle = self.board.start + timedelta(seconds=self.board.elapsed_s - minutes * 30)
        for taxon, per_m3 in self.air(middle).items():
            for _ in range(self._rng.poisson(per_m3 * seen_m3)):
                self.tape.add_grain(taxon)
                self.deposited[taxon] += 1
        self.tape.add_dust(int(self._rng.poisson(self.dust_per_hour * minutes / 60)))

    def capture(self) -> Exposure:
        self._settle()
        if "camera_failed" in self.faults:
            raise InstrumentError("the camera gave no picture in time")
        lit = self.light.since_s is not None and "dead_light" not in self.faults
        samples = self.tape.picture(
            self.brightness * lit, 12 * ("lost_focus" in self.faults), 0.75 * ("fog" in self.faults)
        )
        return Exposure(samples, self.tape.sensor.bayer, self.tape.sensor.black_level)

    def litres(self) -> float:
        self._litres += (self.pump.seconds() - self._metered_s) / 60 * self._flow_l_min()
        self._metered_s = self.pump.seconds()
        return self._litres

    def advance(self) -> None:
        self._settle()
        if "end_of_tape" not in self.faults:
            self.tape.clear()

    def volts(self) -> float:
        return self.battery_v
