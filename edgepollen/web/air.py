"""The charts and figures that a station's dashboard and the hub both show of one station."""

import os
import tempfile
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import partial
from typing import IO, Any

from flask import Response, request, send_file
from markupsafe import Markup

from edgepollen.counting.daily import DAY, Rules
from edgepollen.counting.means import Mean, Span, floor, following
from edgepollen.counting.seasons import DEFINITIONS, Definition, by_taxon_and_year, year_of
from edgepollen.reports.charts import colour_of, over_time
from edgepollen.reports.rendering import UNITS, day_text, period_text, time_text
from edgepollen.reports.seasons import MOST_YEARS, season_report, unit_of, years_chart
from edgepollen.reports.tables import write_means
from edgepollen.workflows.export import Series
from edgepollen.workflows.outlook import Record, ranked, read_outlook

_DAYS = 30
_MOST_CYCLES = 300
FIRST_DAY, LAST_DAY = date(1971, 1, 1), date(2199, 1, 1)


def day_argument(name: str, default: date) -> date:
    """From the query."""
    return min(max(request.args.get(name, default, date.fromisoformat), FIRST_DAY), LAST_DAY)


def wording(rules: Rules) -> dict[str, Any]:
    """How templates write one station's taxa and times."""
    return {
        "shown": lambda name: rules.shown(name) if name else "unnamed",
        "local": lambda moment, form=None: (
            moment.astimezone(rules.zone).strftime(form) if form else time_text(moment, rules.zone)
        ),
        "period": partial(period_text, zone=rules.zone),
        "day_text": day_text,
        "units": UNITS,
        "colour_of": colour_of,
        "ranked": ranked,
    }


def _chart(means: Sequence[Mean], span: Span, rules: Rules) -> Markup:
    taxa = sorted({taxon for mean in means for taxon in mean.taxa})
    titles = [
        (time_text(m.start, rules.zone) if span == "hour" else day_text(m.start.date()))
        + (", highest hours missing" if m.peak_missing else "")
        for m in means
    ]
    return over_time(
        [mean.start.strftime("%H:%M" if span == "hour" else "%-d %b") for mean in means],
        {taxon: [mean.taxa.get(taxon) for mean in means] for taxon in taxa},
        [mean.total for mean in means],
        unit_of(means),
        names={taxon: rules.shown(taxon) for taxon in taxa},
        titles=titles,
    )


def _season_so_far(record: Record, default: str | None) -> dict[str, Any]:
    today, month = record.newest_day, record.first_month
    year = year_of(today, month)
    days = record.stored_days(date(year - MOST_YEARS + 1, month, 1), today)
    series = by_taxon_and_year(days, month)
    taxa = list(
        dict.fromkeys(taxon for (taxon, _), values in series.items() if any(values.values()))
    )
    if not taxa:
        return {}
    taxon = next(name for name in (request.args.get("taxon"), default, taxa[0]) if name in taxa)
    years = {year: values for (name, year), values in series.items() if name == taxon}
    chart = years_chart(years, unit_of(days), month, summed=True)
    return {"season_taxa": taxa, "season_taxon": taxon, "season_chart": chart}


def now_values(record: Record) -> dict[str, Any]:
    """For `air.html`."""
    outlook, rules = read_outlook(record), record.rules
    values = {"record": record, "latest": record.latest, "outlook": outlook}
    if not (outlook and record.latest):
        return values
    last_hour = floor(record.latest.end - timedelta(seconds=1), "hour", rules.zone)
    end = following(last_hour, "hour", rules.zone)
    start = floor(end - DAY, "hour", rules.zone)
    return {
        **values,
        "hours": (start, end),
        "hourly": _chart(record.hours(start, end), "hour", rules),
        **_season_so_far(record, outlook.readings[0].taxon if outlook.readings else None),
    }


def history_values(record: Record) -> dict[str, Any]:
    """For `history.html`."""
    day = day_argument("day", record.newest_day)
    start, end = record.bounds(day)
    return {
        "day": day,
        "start": start,
        "step": timedelta(1),
        "hourly": _chart(record.hours(start, end), "hour", record.rules),
        "daily": _chart(record.days(day, _DAYS), "day", record.rules),
        "cycles": record.between(start, end)[::-1][:_MOST_CYCLES],
    }


def seasons_values(record: Record) -> dict[str, Any]:
    """For `seasons.html`."""
    chosen = request.args.get("definition")
    definition: Definition = next((name for name in DEFINITIONS if name == chosen), "95")
    days = record.stored_days(FIRST_DAY, LAST_DAY)
    report = season_report(record.name, days, record.rules, definition, record.first_month)
    return {"report": report, "definition": definition, "definitions": DEFINITIONS}


def csv_download(write: Callable[[IO[str]], None], name: str) -> Response:
    """Through a file, so that ten years take no more memory than one."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="") as text:
        write(text)
        text.seek(0)
        content = open(os.dup(text.fileno()), "rb")  # noqa: SIM115  (the response closes it)
    content.seek(0)
    return send_file(content, "text/csv", as_attachment=True, download_name=name)


def means_download(series: Series, span: Span) -> Response:
    """What `edgepollen export` writes."""
    return csv_download(
        lambda file: write_means(file, series.means(span), span), f"means-by-{span}.csv"
    )
