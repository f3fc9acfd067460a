"""Charts as SVG, drawn by pygal on the server: they print, and need no script and no internet."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import pygal
from markupsafe import Markup
from pygal.style import Style

_COLOURS = ("#1f7a5c", "#d98e04", "#3b6fb6", "#b5446e", "#7a5c99", "#5fa8a0", "#8c8c8c")
_GAP = "#dedcd5"
_STYLE = {
    "background": "transparent",
    "plot_background": "transparent",
    "foreground": "#3a3f3c",
    "font_family": "system-ui, sans-serif",
    "opacity": 1,
    "opacity_hover": 1,
    **{f"{part}_font_size": 13 for part in ("label", "major_label", "legend", "title")},
}
MOST_SERIES = len(_COLOURS)


def _without_script(svg: Any) -> Any:
    for script in list(svg.find("defs").iter("script")):
        svg.find("defs").remove(script)
    return svg


def _drawn(chart: pygal.Bar) -> Markup:
    """pygal builds the chart as an XML tree, so its text is escaped."""
    chart.uuid = uuid.uuid5(
        uuid.NAMESPACE_OID, repr([s[0] for s in chart.raw_series])
    ).hex  # not at random
    return Markup(chart.add_xml_filter(_without_script).render(is_unicode=True))


def over_time(
    labels: Sequence[str],
    series: Mapping[str, Sequence[float | None]],
    totals: Sequence[float | None],
    unit: str,
) -> Markup:
    """Stacked bars, with the lesser taxa joined. A gap is a grey band, unlike a zero."""
    ranked = sorted(series, key=lambda name: -sum(filter(None, series[name])))
    shown = {name: series[name] for name in ranked[: MOST_SERIES - 1] if any(series[name])}
    rest = [
        total and max(total - sum(s[i] or 0 for s in shown.values()), 0)
        for i, total in enumerate(totals)
    ]
    if not shown or any(value and value > 0.5 for value in rest):
        shown["others" if shown else "all grains"] = rest
    top = max([1.0, *filter(None, totals)]) * 1.05
    chart = pygal.StackedBar(
        style=Style(colors=(*_COLOURS[: len(shown)], _GAP), **_STYLE),
        js=[],
        disable_xml_declaration=True,
        width=520,
        height=300,
        margin=6,
        legend_at_bottom=True,
        legend_at_bottom_columns=3,
        truncate_legend=20,
        truncate_label=-1,
        show_minor_x_labels=False,
        x_labels_major_every=max(len(labels) // 6, 1),
        y_title=unit,
        range=(0, top),
        max_scale=6,
    )
    chart.x_labels = labels
    for name, values in shown.items():
        chart.add(name, list(values))
    if None in totals:
        chart.add(
            "no measurement",
            [top if total is None else None for total in totals],
            formatter=lambda _: "gap",
        )
    return _drawn(chart)


def shares(percent: Mapping[str, float]) -> Markup:
    """One lying bar a taxon, the first on top."""
    chart = pygal.HorizontalBar(
        style=Style(colors=_COLOURS, **_STYLE),
        js=[],
        disable_xml_declaration=True,
        width=640,
        height=80 + 22 * len(percent),
        show_legend=False,
        x_title="% of all grains",
    )
    chart.x_labels = list(percent)[::-1]
    chart.add("", list(percent.values())[::-1])
    return _drawn(chart)
