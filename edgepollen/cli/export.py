"""`edgepollen export`."""

import contextlib
import sys
from pathlib import Path

import click
import msgspec

from edgepollen.atomic import replacing
from edgepollen.counting.means import Span
from edgepollen.counting.seasons import Season, seasons
from edgepollen.errors import SettingError
from edgepollen.reports.tables import write_means, write_rows
from edgepollen.terminal.options import FILE, Number
from edgepollen.terminal.output import emit, json_option
from edgepollen.workflows.export import read_means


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
    rows = read_means(
        source,
        "day" if by_season else span,
        station=station,
        timezone=timezone,
        min_coverage=min_coverage,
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
