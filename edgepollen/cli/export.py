"""`edgepollen export`."""

import contextlib
import sys
from pathlib import Path

import click
import msgspec

from edgepollen.atomic import replacing
from edgepollen.config import load_settings, time_zone
from edgepollen.counting.means import Season, Span, means, seasons
from edgepollen.counting.sheets import write_means, write_rows
from edgepollen.errors import SettingError
from edgepollen.storage.archive import Archive
from edgepollen.storage.database import FILE_NAME, Database
from edgepollen.storage.logbook import Logbook, Site
from edgepollen.terminal.options import FILE, Number
from edgepollen.terminal.output import emit, json_option


@click.command()
@click.argument("source", metavar="SOURCE")
@click.option("--hourly", "span", flag_value="hour", help="A row an hour.")
@click.option("--daily", "span", flag_value="day", default=True, help="A row a day.  [default]")
@click.option(
    "--seasons",
    "by_season",
    is_flag=True,
    help="A row for each taxon and year: start, peak, end and sum.",
)
@click.option("--station", help="Which one, if the database has several.")
@click.option(
    "--timezone", help="Such as Europe/Berlin.  [default: the station's, or this computer's]"
)
@click.option(
    "--min-coverage",
    type=Number(0, 1, min_open=True),
    help="The share of a span that a mean needs.  [default: 0.75]",
)
@click.option("--coverage", is_flag=True, help="Add a column with each row's coverage.")
@click.option("--out", type=FILE, help="The CSV file.  [default: standard output]")
@json_option
def export(
    source: str,
    span: Span,
    by_season: bool,
    station: str | None,
    timezone: str | None,
    min_coverage: float | None,
    coverage: bool,
    out: Path | None,
    as_json: bool,
) -> None:
    """Write mean grains/m³ as CSV.

    SOURCE is a station file, a state folder or a collector's --db.
    """
    if source.lower().endswith(".toml"):
        source = str(load_settings(Path(source)).station.state_dir)
    site = Site()
    with Archive(source) as archive:
        if archive.path and archive.path.name == FILE_NAME and archive.is_station():
            with Database(archive.path.parent, create=False) as database:
                site = Logbook(database).site
        stations = archive.stations()
        if (len(stations) != 1 and not site.name) if station is None else station not in stations:
            raise SettingError(
                f"give --station as one of: {', '.join(stations[:30])}"
                if stations
                else "the database has no measurements yet"
            )
        measurements = [
            m for name in ([station] if station else stations) for m in archive.measurements(name)
        ]
    rows = means(
        measurements,
        "day" if by_season else span,
        time_zone(timezone or site.timezone),
        min_coverage or site.min_coverage,
    )
    if len({row.unit for row in rows if row.total is not None}) > 1 and not as_json:
        raise SettingError(
            "this station measured grains/m³ at some times and deposition at others; --json names"
            " each row's unit"
        )
    if as_json:
        for row in seasons(rows) if by_season else rows:
            emit(row)
    if out or not as_json:
        with replacing(out) if out else contextlib.nullcontext(sys.stdout) as file:
            if by_season:
                write_rows(
                    file, [Season.__struct_fields__, *map(msgspec.structs.astuple, seasons(rows))]
                )
            else:
                write_means(file, rows, span, coverage=coverage)
