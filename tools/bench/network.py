"""The hub's pages on PostgreSQL, with a tenth of the stations' history and then with all of it."""

import contextlib
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from edgepollen.counting.concentration import with_counts
from edgepollen.counting.levels import load_levels
from edgepollen.demo_network import made_up_cycles
from edgepollen.simulation.air import TAXA
from edgepollen.storage.archive import Archive
from edgepollen.storage.measurements import stamp
from edgepollen.storage.network import About, Network
from edgepollen.web.app import create_hub

from .meter import Meter
from .races import Race

_STATIONS = 1000
_PAGES = ("/", "/bulletin", "/station?station=s7")
_ONE_PAGE = """from edgepollen.web.app import create_hub
create_hub(sys.argv[1]).test_client().get(sys.argv[2])
"""


@contextlib.contextmanager
def _own_schema(url: str) -> Iterator[str]:
    """So that nothing else in the database is touched."""
    import psycopg

    name = f"bench_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        try:
            yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{name}"
        finally:
            connection.execute(f"DROP SCHEMA {name} CASCADE")


def _first_station(archive: Archive, now: datetime, days: int) -> None:
    """Stored as a collector does it. The others copy it, each at a place of its own."""
    hour, rng = timedelta(hours=1), np.random.default_rng(0)
    cycles = [
        with_counts(m, [(taxon.name, "") for taxon in TAXA for _ in range(rng.poisson(4))])
        for m in made_up_cycles("s1", now, days, 0, hour)
    ]
    archive.store([(m, msgspec.json.encode(m)) for m in cycles])
    network, levels = Network(archive), load_levels("europe")
    for number in range(1, _STATIONS + 1):
        about = About(
            place="Roof",
            latitude=rng.uniform(47, 55),
            longitude=rng.uniform(6, 15),
            timezone="UTC",
            levels=levels,
            taxa=TAXA,
            pack="valley.pack",
            version="bench",
        )
        network.note_about(f"s{number}", about)
    archive.rows("DELETE FROM stale WHERE station != 's1'")
    network.settle()
    archive.rows("UPDATE stations SET summary = (SELECT summary FROM stations WHERE name = 's1')")


def _copy(archive: Archive, start: datetime, end: datetime) -> None:
    others = f"generate_series(2, {_STATIONS}) AS n"
    archive.rows(
        "INSERT INTO measurements SELECT 's' || n, id, sequence, revision, start, payload"
        f" FROM {others}, measurements WHERE station = 's1' AND start >= ? AND start < ?",
        *(stamp(start), stamp(end)),
    )
    archive.rows(
        "INSERT INTO station_days SELECT 's' || n, day, twins, runs, mean, hours"
        f" FROM {others}, station_days WHERE station = 's1' AND day >= ? AND day < ?",
        *(start.date(), end.date()),
    )
    archive.rows("ANALYZE measurements, station_days, stations")


def _timed(url: str, page: str, meter: Meter) -> tuple[float, float, int]:
    """Milliseconds by the clock, which includes the server; of our CPU; and a process's peak."""
    client, tries = create_hub(url).test_client(), []
    for _ in range(4):
        began, began_cpu = time.perf_counter(), time.process_time()
        assert client.get(page).status_code == 200
        tries.append((time.perf_counter() - began, time.process_time() - began_cpu))
    clock_s, cpu_s = map(min, zip(*tries, strict=True))
    return round(clock_s * 1000), round(cpu_s * 1000), meter.python(_ONE_PAGE, url, page).peak_mb


def hub_races(server: str, days: int, meter: Meter) -> Iterator[Race]:
    """So many days of hourly cycles, beside the same stations with a tenth of those days."""
    now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    today = now.replace(hour=0)
    with _own_schema(server) as url, Archive(url, create=True) as archive:
        _first_station(archive, now, days)
        _copy(archive, today - timedelta(days // 10), today + timedelta(1))
        tenth = [_timed(url, page, meter) for page in _PAGES]
        _copy(archive, today - timedelta(days + 1), today - timedelta(days // 10))
        for page, (tenth_ms, tenth_cpu_ms, tenth_mb) in zip(_PAGES, tenth, strict=True):
            clock_ms, cpu_ms, peak_mb = _timed(url, page, meter)
            note = f"by the clock; CPU {cpu_ms} ms, and {tenth_cpu_ms} ms in {tenth_mb} MiB"
            path = f"{page}, {_STATIONS} stations, {days} days"
            yield Race(path, clock_ms, "a tenth of it", tenth_ms, peak_mb, note)
