"""Each command as users call it, on a small job and on one ten times as large."""

import contextlib
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from edgepollen.config import MqttSettings
from edgepollen.mqtt.embedded import free_port
from edgepollen.mqtt.link import Link, topic
from edgepollen.pictures.files import find_pictures, write_picture

from .inputs import UM_PER_PX, Inputs
from .meter import Cost, Meter, cpu_ms
from .peers import PLAIN_COLLECTOR, PLAIN_EXPORT, Stacks, plainly_refocused
from .season import fill_season

COMMANDS = (
    "analyze",
    "classify",
    "teach",
    "reconstruct",
    "slide",
    "honey",
    "run",
    "export",
    "collect",
)
_NAMED = ("--um-per-px", UM_PER_PX, "--taxa", "cerrado")

Trial = tuple[Cost, Callable[[], float]]  # ours, and how to time the peer


@dataclass(frozen=True)
class Growth:
    """CPU times in milliseconds, with the start, which `growth` leaves out."""

    path: str
    large_job: str
    small_ms: float
    large_ms: float
    growth: float
    peak_mb: int
    peer: str
    times_faster: float


class Commands:
    """Each method runs the command of its name on `tenths` of the large job."""

    def __init__(self, inputs: Inputs, stacks: Stacks, meter: Meter, home: Path) -> None:
        self._inputs, self._stacks, self._meter, self._home = inputs, stacks, meter, home

    def growth(self, name: str) -> Growth:
        """The method's docstring names the large job and the peer."""
        trial = getattr(self, name)
        for size in ("first", "small", "large"):
            (self._home / name / size).mkdir(parents=True)
        trial(self._home / name / "first", 1)  # compiles what it imports
        start = self._meter.command(name, "--help", times=2)
        small, _ = trial(self._home / name / "small", 1)
        large, peer_ms = trial(self._home / name / "large", 10)
        job, peer = trial.__doc__.rstrip(".").split("; ")
        growth = (large.cpu_ms - start.cpu_ms) / max(small.cpu_ms - start.cpu_ms, 1)
        faster = round(peer_ms() / large.cpu_ms, 2)
        return Growth(
            name, job, small.cpu_ms, large.cpu_ms, round(growth, 1), large.peak_mb, peer, faster
        )

    def _frames(self, folder: Path, count: int, share: float) -> Callable[[], float]:
        for number in range(count):
            tape, boxes = self._inputs.tape(share)
            write_picture(folder / f"frames/{number}.jpg", picture := tape.picture())

        return lambda: cpu_ms(lambda: self._stacks.published(picture, boxes), 1) * count

    def analyze(self, folder: Path, tenths: int) -> Trial:
        """One picture of 16 megapixels, 200 grains; published stack."""
        peer = self._frames(folder, 1, tenths / 5)
        return self._meter.command("analyze", folder / "frames", *_NAMED, "--json", times=2), peer

    def slide(self, folder: Path, tenths: int) -> Trial:
        """20 pictures of 2 megapixels, with its report; published stack."""
        peer, when = self._frames(folder, 2 * tenths, 0.25), ("--start", "2027-04-12T09:00")
        return self._meter.command(
            "slide", folder / "frames", *_NAMED, *when, "--step-mm", 1, "--out", folder
        ), peer

    def honey(self, folder: Path, tenths: int) -> Trial:
        """20 pictures of 2 megapixels, with its report; published stack."""
        peer = self._frames(folder, 2 * tenths, 0.25)
        return self._meter.command("honey", folder / "frames", *_NAMED, "--out", folder), peer

    def run(self, folder: Path, tenths: int) -> Trial:
        """10 cycles of 8 megapixels, 5 new grains each; published stack."""
        cost = self._meter.command("run", self._inputs.cycles(folder, 1, tenths))
        return cost, lambda: self._frames(folder / "peer", 1, 1)() * tenths

    def classify(self, folder: Path, tenths: int) -> Trial:
        """1,000 crops; MobileNetV3 at 224 px."""
        files = find_pictures([self._inputs.crops(folder, 100 * tenths)])
        cost = self._meter.command("classify", folder, "--taxa", "cerrado", "--json")

        def plainly() -> None:
            for file in files:
                self._stacks.name(cv2.imread(str(file)))

        return cost, lambda: cpu_ms(plainly, 1)

    def teach(self, folder: Path, tenths: int) -> Trial:
        """1,000 crops; `classify` on them."""
        crops, pack = self._inputs.crops(folder / "crops", 100 * tenths), folder / "a.pack"
        cost = self._meter.command("teach", crops, "--out", pack)
        return cost, lambda: self._meter.command("classify", crops, "--taxa", pack).cpu_ms

    def reconstruct(self, folder: Path, tenths: int) -> Trial:
        """12 megapixels, autofocus, written out; NumPy's FFT at one depth."""
        shape = round(3040 * (tenths / 10) ** 0.5), round(4056 * (tenths / 10) ** 0.5)
        write_picture(folder / "h.png", samples := self._inputs.hologram(shape).samples)
        optics = "--wavelength-nm", 450, "--pixel-um", 1.4
        cost = self._meter.command(
            "reconstruct", folder / "h.png", *optics, "--out", folder / "out"
        )
        return cost, lambda: cpu_ms(lambda: plainly_refocused(samples), 1)

    def export(self, folder: Path, tenths: int) -> Trial:
        """20,000 measurements, hourly; dumping the rows as CSV."""
        fill_season(folder, 2000 * tenths, with_grains=False)
        cost = self._meter.command("export", folder, "--hourly", times=2)
        return (
            cost,
            lambda: self._meter.python(PLAIN_EXPORT, folder / "edgepollen.db", times=2).cpu_ms,
        )

    def collect(self, folder: Path, tenths: int) -> Trial:
        """10,000 measurements; paho with a commit for each."""
        fill_season(folder, 1000 * tenths, with_grains=False)
        with contextlib.closing(sqlite3.connect(folder / "edgepollen.db")) as database:
            payloads = [row[0] for row in database.execute("SELECT payload FROM measurements")]
        with _waiting(payloads, folder) as port:
            options = "--broker", f"127.0.0.1:{port}", "--name", "bench"
            cost = self._meter.command(
                "collect", *options, "--db", folder / "a.db", "--until-quiet", 1
            )

        def peer_ms() -> float:
            with _waiting(payloads, folder) as port:
                return self._meter.python(
                    PLAIN_COLLECTOR, port, folder / "b.db", len(payloads)
                ).cpu_ms

        return cost, peer_ms


@contextlib.contextmanager
def _waiting(payloads: list[str], folder: Path) -> Iterator[int]:
    """A Mosquitto that keeps these for the client `bench`; yields its port."""
    port = free_port()
    (file := folder / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 99999\n"
    )
    with (
        subprocess.Popen(["mosquitto", "-c", file], stderr=subprocess.PIPE, text=True) as broker,
        contextlib.ExitStack() as held,
    ):
        held.callback(broker.terminate)
        next(line for line in broker.stderr or () if "running" in line)
        settings, where = MqttSettings("127.0.0.1", port), topic("bench", "measurement")
        with Link(settings, "bench", lasting=True) as link:
            link.subscribe(where)
        with Link(settings) as link:
            for number in [link.send(where, payload) for payload in payloads]:
                link.confirm(number, "a measurement")
        yield port
