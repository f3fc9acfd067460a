"""The templates of this folder, and how they write numbers."""

import functools
from typing import Any

import jinja2
from markupsafe import Markup


def figure(value: float | None) -> str:
    """No more digits than a count can bear. A dash is a gap."""
    if value is None:
        return "–"
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{round(value, 1):g}" if abs(value) >= 1 else f"{value:.2g}"


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    templates.filters["figure"] = figure
    return templates


def rendered(template: str, **values: Any) -> Markup:
    """All text in `values` is escaped."""
    return Markup(_templates().get_template(template).render(**values))
