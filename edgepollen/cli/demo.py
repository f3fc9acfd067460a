"""`edgepollen demo`."""

import contextlib
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import msgspec

from edgepollen.config import MqttSettings, WebSettings
from edgepollen.demo import demo_settings, teach_drawn_taxa
from edgepollen.errors import BrokerError, SettingError
from edgepollen.mqtt.link import Link, topic
from edgepollen.records import Measurement, Mode
from edgepollen.simulation.instrument import SimulatedBoard, Simulator
from edgepollen.station.station import Station
from edgepollen.storage.measurements import decode_measurement
from edgepollen.storage.recovery import open_or_recover
from edgepollen.terminal.options import FOLDER, broker_from, mode_option
from edgepollen.terminal.output import emit, json_option, measurement_line, say, table

_SHAPES = {"optical": (1536, 2048), "hologram": (972, 1296)}


@contextlib.contextmanager
def _subscriber(mqtt: MqttSettings, where: str) -> Iterator[None]:
    """Prints each measurement as it arrives from the broker."""
    leaving = threading.Event()

    def listen(link: Link) -> None:
        with contextlib.suppress(BrokerError), link:
            while link.listen(0.3) or link.inbox or not leaving.is_set():  # type: ignore[func-returns-value]
                while link.inbox:
                    with contextlib.suppress(msgspec.DecodeError):
                        say(measurement_line(decode_measurement(link.inbox.pop(0).payload)))

    link = Link(mqtt)
    link.subscribe(where)
    (thread := threading.Thread(target=listen, args=(link,), daemon=True)).start()
    yield
    leaving.set()
    thread.join(5)


def _start(folder: Path, hours: int, mode: Mode) -> datetime:
    """Where the folder's last run ended, or so long ago that this one ends now."""
    with open_or_recover(folder) as store:
        latest, site = store.measurements.latest(), store.site
    if latest and not (latest.simulated and site.mode == mode):
        raise SettingError(
            f"{folder} holds another station's measurements; give --state-dir a folder of its own"
        )
    return (
        latest.end
        if latest
        else datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=hours)
    )


def _compare(measurements: list[Measurement], true: Counter[str]) -> None:
    counted = sum(
        (Counter({taxon: c.count for taxon, c in m.taxa.items()}) for m in measurements),
        Counter[str](),
    )
    rows = [(taxon, counted[taxon], true.get(taxon)) for taxon, _ in (true | counted).most_common()]
    say()
    table(("drawn grains", "counted", "true"), [*rows, ("total", counted.total(), true.total())])


@click.command()
@click.option(
    "--hours",
    type=click.IntRange(0, 100_000),
    help="Simulate this many more, and end.  [default: a day, then the dashboard stays]",
)
@mode_option
@click.option(
    "--broker", metavar="HOST:PORT", help="An MQTT 5 broker. Without it, the demo starts its own."
)
@click.option(
    "--state-dir", type=FOLDER, help="Keep the station's state here.  [default: a temporary folder]"
)
@json_option
def demo(
    hours: int | None, mode: Mode, broker: str | None, state_dir: Path | None, as_json: bool
) -> None:
    """A simulated station at full speed, through the real models and MQTT."""
    cycles = 24 if hours is None else hours
    with contextlib.ExitStack() as held:
        folder = state_dir or Path(
            held.enter_context(tempfile.TemporaryDirectory(prefix="edgepollen-"))
        )
        if broker:
            mqtt = broker_from(broker, home_assistant=False)
        else:
            from edgepollen.mqtt.embedded import embedded_broker

            mqtt = MqttSettings(
                "127.0.0.1", held.enter_context(embedded_broker()), "3.1.1", home_assistant=False
            )
        settings = demo_settings(mode, folder, mqtt)
        simulator = Simulator(
            settings, SimulatedBoard(_start(folder, cycles, mode)), shape=_SHAPES[mode]
        )
        say(
            "A simulated station. Its grains are drawn, not photographed; the models and MQTT are"
            " real.",
            aside=as_json,
        )
        if not Path(str(settings.models.taxa)).exists():
            say("Teaching it seven drawn taxa, from a reference sample of each…", aside=as_json)
            teach_drawn_taxa(settings, simulator.tape)

        with contextlib.ExitStack() as running:
            heard, where = False, topic(settings.station.name, "measurement")
            if not as_json:
                with contextlib.suppress(BrokerError):  # the station says what is wrong
                    running.enter_context(_subscriber(mqtt, where))
                    say(f"\nArriving on {where} from {mqtt.host}:{mqtt.port or 1883}:")
                    heard = True
            measurements = []
            for measurement in running.enter_context(Station(settings)).run(
                simulator.instrument(), cycles
            ):
                measurements.append(measurement)
                if not heard:
                    emit(measurement) if as_json else say(measurement_line(measurement))
        if not as_json:
            _compare(measurements, simulator.deposited)
        if hours is None and not as_json and sys.stdin.isatty():
            from edgepollen.web.server import serving

            with serving(folder, WebSettings(port=0)), contextlib.suppress(KeyboardInterrupt):
                say("Press Enter to end.")
                sys.stdin.readline()
