"""The templates of this folder, and how they write numbers."""

import functools
from collections.abc import Sequence
from datetime import date, datetime, tzinfo
from typing import Any

import jinja2
from markupsafe import Markup

from edgepollen.version import __version__

UNITS = {"per_m3": "grains/m³", "per_cm2_day": "grains/cm² a day"}


def figure(value: float | None) -> str:
    """No more digits than a count can bear. A dash is a gap."""
    if value is None:
        return "–"
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{round(value, 1):g}" if abs(value) >= 1 else f"{value:.2g}"


def day_text(day: date) -> str:
    """With its year, unless that is this one."""
    return day.strftime("%-d %b" if day.year == date.today().year else "%-d %b %Y")


def time_text(moment: datetime, zone: tzinfo | None) -> str:
    """With its day and its zone."""
    local = moment.astimezone(zone)
    name = local.strftime("%Z")  # some zones have only an offset
    return f"{day_text(local)} {local:%H:%M} {'UTC' + name if name[:1] in '+-' else name}"


def period_text(start: datetime, end: datetime, zone: tzinfo | None) -> str:
    """The day and the zone stand once if both ends share them."""
    begin, until = start.astimezone(zone), end.astimezone(zone)
    last = time_text(end, zone)
    if begin.date() == until.date():
        last = last.removeprefix(f"{day_text(until)} ")
    if begin.utcoffset() != until.utcoffset():
        return f"{time_text(start, zone)} to {last}"
    return f"{day_text(begin)} {begin:%H:%M} to {last}"


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    templates.filters["figure"] = figure
    return templates


def rendered(template: str, **values: Any) -> Markup:
    """All text in `values` is escaped."""
    return Markup(_templates().get_template(template).render(**values))


def sheet(title: str, parts: Sequence[Markup]) -> str:
    """A page to print, which needs no file beside it."""
    return rendered("printed.html", title=title, parts=parts, version=__version__)
