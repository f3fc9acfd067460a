"""A small made-up network around the demo's station, with its collector and its hub."""

import collections
import contextlib
import math
import threading
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from edgepollen.config import Settings
from edgepollen.counting.concentration import with_counts
from edgepollen.counting.levels import load_levels
from edgepollen.counting.problems import problems
from edgepollen.mqtt.collector import Collector
from edgepollen.mqtt.commands import HubKey
from edgepollen.records import Health, Measurement
from edgepollen.simulation.air import TAXA, daily_swing
from edgepollen.storage.archive import Archive
from edgepollen.storage.network import About, Network
from edgepollen.version import __version__

_PERIOD = timedelta(hours=3)
# Days from today to each taxon's peak, so that something always flowers; its width; grains/m³.
_SEASONS = {
    "corylus": (-45, 9, 50),
    "alnus": (-22, 9, 110),
    "betula": (3, 7, 330),
    "pinus": (25, 9, 90),
    "poaceae": (50, 22, 60),
}
_NEIGHBOURS = (  # name, place, latitude, longitude, days of history, and what is wrong
    ("lakeside", "Boathouse", 47.99, 11.34, 430, ""),
    ("old-town", "Library roof", 48.14, 11.58, 60, "holes"),
    ("airfield", "Weather mast", 48.35, 11.79, 60, "silent"),
    ("forest", "Ranger's hut", 48.08, 11.95, 60, "battery"),
    ("valley", "School", 48.27, 11.22, 60, "fog"),
)


def made_up_cycles(
    name: str, end: datetime, days: int, seed: int, period: timedelta = _PERIOD
) -> Iterator[Measurement]:
    """Counts drawn at random from bell-shaped seasons, with no picture behind them."""
    rng, count = np.random.default_rng(seed), timedelta(days) // period
    weather, shift = rng.lognormal(0, 0.35, days + 1), rng.normal(0, 2)
    air_m3 = round(period.total_seconds() / 60 * 0.003, 3)  # at 3 L/min
    for number in range(count):
        start = end - (count - number) * period
        day = (start - end) / timedelta(1)
        years_ago = round(-day / 365)
        grains = []
        for taxon, (peak, width, top) in _SEASONS.items():
            season = math.exp(-(((day + 360 * years_ago - peak - shift) / width) ** 2) / 2)
            per_m3 = top * season * weather[int(-day)] * daily_swing(start + period / 2)
            grains += [(taxon, "")] * rng.poisson(per_m3 * air_m3)
        bare = Measurement(
            schema=1,
            id=uuid.UUID(bytes=rng.bytes(16)).hex,
            sequence=number + 1,
            revision=0,
            station=name,
            station_id=f"made-up-{seed}",
            start=start,
            end=start + period,
            quality="ok",
            air_m3=air_m3,
            share_in_view=1.0,
            model="",
            total=None,
            taxa={},
            named=tuple(_SEASONS),
            simulated=True,
        )
        yield with_counts(bare, grains)


def fill_network(archive: Archive, now: datetime) -> None:
    """Five stations, four of which need a person."""
    network, hour = Network(archive), now.replace(minute=0, second=0, microsecond=0)
    for seed, (name, place, latitude, longitude, days, fault) in enumerate(_NEIGHBOURS):
        cycles = list(made_up_cycles(name, hour, days, seed))
        if fault == "holes":
            del cycles[-60:-44]
        elif fault == "silent":
            del cycles[-20:]
        elif fault == "fog":
            cycles[-1] = msgspec.structs.replace(cycles[-1], quality="fog", total=None, taxa={})
        health = Health(cycles[-1].end, 12.4 if fault == "battery" else 13.2, tape_left=640)
        about = About(
            station_id=cycles[0].station_id,
            place=place,
            latitude=latitude,
            longitude=longitude,
            timezone="Europe/Berlin",
            levels=load_levels("europe"),
            taxa=TAXA,
            pack="valley.pack",
            version=__version__,
        )
        archive.store([(m, msgspec.json.encode(m)) for m in cycles])
        network.note_about(name, about)
        network.note_status(name, "offline" if fault == "silent" else "online")
        found = problems(cycles[-1], health, 12.8)
        network.note_health(name, msgspec.structs.replace(health, problems=found))
    network.settle()


@contextlib.contextmanager
def demo_network(settings: Settings) -> Iterator[tuple[Settings, str, HubKey]]:
    """Collects while it is open. Yields settings that obey the hub, its database, and its key."""
    folder = settings.station.state_dir
    url, key = folder / "collected.db", HubKey.load(folder / "hub.key", create=True)
    if not url.exists():
        with Archive(str(url), create=True) as archive:
            fill_network(archive, datetime.now(UTC))
    collector = Collector(settings.mqtt, str(url), key=key)
    thread = threading.Thread(target=collections.deque, args=(collector.run(), 0), daemon=True)
    thread.start()
    station = msgspec.structs.replace(settings.station, latitude=48.24, longitude=11.56)
    mqtt = msgspec.structs.replace(settings.mqtt, hub_key=key.public)
    try:
        yield msgspec.structs.replace(settings, station=station, mqtt=mqtt), str(url), key
    finally:
        collector.leaving.set()
        thread.join(5)
