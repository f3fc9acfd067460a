"""Seasons as tables and plots."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta

from markupsafe import Markup

from edgepollen.counting.daily import Rules
from edgepollen.counting.means import Mean
from edgepollen.counting.seasons import DEFINITIONS, Definition, Series, by_taxon_and_year, seasons

from .charts import lines
from .rendering import UNITS, rendered

MOST_YEARS = 6  # in one plot
_MARGIN_DAYS = 7
_AHEAD_DAYS = 60  # of earlier years, beyond the newest day


def _leap_year_start(first_month: int) -> date:
    return date(2000 if first_month <= 2 else 1999, first_month, 1)


def _places(year: int, values: Series, first_month: int) -> dict[int, float]:
    """By the day of a leap year, so that the same date is at the same place in every year."""
    start = _leap_year_start(first_month)
    return {
        (day.replace(year=start.year + day.year - year) - start).days: value
        for day, value in values.items()
    }


def years_chart(
    years: Mapping[int, Series], unit: str, first_month: int, *, summed: bool = False
) -> Markup:
    """One taxon's years over each other, the newest in front; `summed` adds up each one's days."""
    newest = sorted(years, reverse=True)[:MOST_YEARS]
    places = {year: _places(year, years[year], first_month) for year in newest}
    flying = [place for values in places.values() for place, value in values.items() if value]
    if summed:
        horizon = max(places[newest[0]]) + _AHEAD_DAYS
        flying = [place for place in flying if place <= horizon] or flying
    shown = range(
        max(min(flying, default=0) - _MARGIN_DAYS, 0),
        min(max(flying, default=365) + _MARGIN_DAYS, 365) + 1,
    )
    start = _leap_year_start(first_month)
    days = {place: start + timedelta(place) for place in shown}
    days = {place: day for place, day in days.items() if (day.month, day.day) != (2, 29)}
    series = {}
    for year, values in places.items():
        if summed:
            values = dict(zip(values, itertools.accumulate(values.values()), strict=True))
        name = str(year) if first_month == 1 else f"{year}/{(year + 1) % 100:02d}"
        series[name] = [values.get(place) for place in days]
    labels = [day.strftime("%-d %b") for day in days.values()]
    return lines(labels, series, f"Sum of daily means, {unit} × days" if summed else unit)


def unit_of(days: Iterable[Mean]) -> str:
    """That of the last one that was measured."""
    units = [day.unit for day in days if day.total is not None]
    return UNITS[units[-1] if units else "per_m3"]


def season_report(
    station: str, days: Sequence[Mean], rules: Rules, definition: Definition, first_month: int
) -> Markup:
    """For each taxon, a table of its seasons and a plot of their days."""
    unit, series = unit_of(days), by_taxon_and_year(days, first_month)
    taxa = []
    for taxon, found in itertools.groupby(
        seasons(days, definition, first_month), lambda s: s.taxon
    ):
        years = {year: values for (name, year), values in series.items() if name == taxon}
        taxa.append((rules.shown(taxon), list(found), years_chart(years, unit, first_month)))
    return rendered(
        "seasons.html", station=station, taxa=taxa, unit=unit, definition=DEFINITIONS[definition]
    )
