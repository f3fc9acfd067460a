"""Hourly and daily means, from a station or a collector."""

from pathlib import Path

from edgepollen.config import load_settings, time_zone
from edgepollen.counting.means import Mean, Span, means
from edgepollen.errors import SettingError
from edgepollen.storage.archive import Archive
from edgepollen.storage.database import FILE_NAME
from edgepollen.storage.state import Site
from edgepollen.storage.store import Store

_MOST_LISTED = 30  # stations in a message


def _site_of(archive: Archive) -> Site:
    if archive.path and archive.path.name == FILE_NAME and archive.is_station():
        with Store(archive.path.parent, create=False) as store:
            return store.site
    return Site()


def _chosen(stations: list[str], station: str | None, site: Site) -> list[str]:
    if station in stations:
        return [str(station)]
    if station is None and (site.name or len(stations) == 1):  # with its earlier names
        return stations
    if not stations:
        raise SettingError("the database has no measurements yet")
    raise SettingError(f"give --station as one of: {', '.join(stations[:_MOST_LISTED])}")


def read_means(
    source: Path | str,
    span: Span = "day",
    *,
    station: str | None = None,
    timezone: str | None = None,
    min_coverage: float | None = None,
) -> list[Mean]:
    """What `edgepollen export` writes: a mean for each span, from the first to the last.

    Args:
        source: A station file, a state folder, or a collector's database.
        span: "hour" or "day".
        station: Which one, if the database has several.
        timezone: Such as "Europe/Berlin". With none, the station's, or this computer's.
        min_coverage: The share of a span that a mean needs. With none, the station's, or 0.75.
    """
    if str(source).lower().endswith(".toml"):
        source = load_settings(Path(source)).station.state_dir
    with Archive(str(source)) as archive:
        site = _site_of(archive)
        names = _chosen(archive.stations(), station, site)
        measurements = [m for name in names for m in archive.measurements(name)]
    zone = time_zone(timezone or site.timezone)
    return means(measurements, span, zone, min_coverage or site.min_coverage)
