"""`edgepollen export`."""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import msgspec

from edgepollen.atomic import replacing
from edgepollen.counting.means import Span
from edgepollen.counting.seasons import DEFINITIONS, Definition, Season, seasons
from edgepollen.errors import SettingError
from edgepollen.reports.tables import write_means, write_rows
from edgepollen.terminal.options import DATE, FILE, Number
from edgepollen.terminal.output import emit, json_option
from edgepollen.workflows.export import Row, Series, open_series


def _season_rows(
    found: list[Series], definition: Definition, year_start: int, *, named: bool
) -> Iterator[dict[str, Any]]:
    for series in found:
        for season in seasons(series.means("day"), definition, year_start):
            yield ({"station": series.station} if named else {}) | msgspec.structs.asdict(season)


def _season_page(found: list[Series], definition: Definition, year_start: int) -> str:
    from edgepollen.reports.rendering import sheet
    from edgepollen.reports.seasons import season_report

    parts = [
        season_report(s.station, list(s.means("day")), s.rules, definition, year_start)
        for s in found
    ]
    return sheet("Pollen seasons", parts)


def _emitted(rows: Iterable[Any]) -> Iterator[Any]:
    for row in rows:
        emit(row)
        yield row


@click.command()
@click.argument("source", metavar="SOURCE")
@click.option("--hourly", "span", flag_value="hour", help="A row an hour.")
@click.option("--daily", "span", flag_value="day", default=True, help="A row a day.  [default]")
@click.option(
    "--seasons",
    "by_season",
    is_flag=True,
    help="A row for each taxon and year: start, peak, end and sum. With --out X.html, a report.",
)
@click.option(
    "--definition",
    type=click.Choice(list(DEFINITIONS)),
    default="95",
    show_default=True,
    help="Of a season: that percentage of the year's sum, or the EAACI's clinical one.",
)
@click.option(
    "--year-start",
    metavar="MONTH",
    type=click.IntRange(1, 12),
    default=1,
    help="When a pollen year begins; 7 south of the equator.  [default: 1]",
)
@click.option("--station", "stations", multiple=True, help="Which one; repeat it for several.")
@click.option("--all-stations", is_flag=True, help="Every station of a collector.")
@click.option("--from", "first", type=DATE, metavar="YYYY-MM-DD", help="The first day.")
@click.option("--to", "last", type=DATE, metavar="YYYY-MM-DD", help="The last day.")
@click.option(
    "--timezone", help="Such as Europe/Berlin.  [default: the station's, or this computer's]"
)
@click.option(
    "--min-coverage",
    type=Number(0, 1, min_open=True),
    help="The share of a span that a mean needs.  [default: 0.75]",
)
@click.option("--total", is_flag=True, help="Add a column with the total.")
@click.option("--coverage", is_flag=True, help="Add a column with each row's coverage.")
@click.option("--intervals", is_flag=True, help="A long table, with each mean's 95% interval.")
@click.option("--out", type=FILE, help="The CSV file.  [default: standard output]")
@json_option
def export(
    source: str,
    span: Span,
    by_season: bool,
    definition: Definition,
    year_start: int,
    stations: tuple[str, ...],
    all_stations: bool,
    first: datetime | None,
    last: datetime | None,
    total: bool,
    coverage: bool,
    intervals: bool,
    out: Path | None,
    as_json: bool,
    **rules: Any,
) -> None:
    """Write mean grains/m³ as CSV.

    SOURCE is a station file, a state folder or a collector's --db. Several stations give a long
    table, with a row for each station, date and taxon.
    """
    as_page = bool(out and out.suffix.lower() in (".html", ".htm"))
    if as_page and not by_season:
        raise SettingError("only --seasons gives a page; for means, name a .csv file")
    several = all_stations or len(set(stations)) > 1
    days: dict[str, Any] = {"first": first and first.date(), "last": last and last.date()}
    with contextlib.ExitStack() as held:
        found = held.enter_context(
            open_series(source, None if all_stations else stations, **days, **rules)
        )
        rows: Iterable[Any] = found[0].means(span)
        header: tuple[str, ...] = ()
        if by_season:
            rows = _season_rows(found, definition, year_start, named=several)
            header = ("station",) * several + Season.__struct_fields__
        elif several or intervals:
            long = (row for series in found for row in series.rows(span, intervals=intervals))
            left_out = () if intervals else ("low", "high")
            header = tuple(key for key in Row.__struct_fields__ if key not in left_out)
            rows = ({key: getattr(row, key) for key in header} for row in long)
        if as_json and (as_page or not out):
            for row in rows:
                emit(row)
        elif as_json:
            rows = _emitted(rows)
        if as_json and not out:
            return
        file = held.enter_context(replacing(out)) if out else sys.stdout
        if as_page:
            file.write(_season_page(found, definition, year_start))
        elif header:
            cells = (["NA" if cell is None else cell for cell in row.values()] for row in rows)
            write_rows(file, itertools.chain([header], cells))
        else:
            write_means(file, rows, span, total=total, coverage=coverage)
