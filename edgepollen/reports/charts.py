"""Charts that print, and need no script and no internet.

Only the marks are SVG. The text is HTML, so that it keeps its size at any width.
"""

import itertools
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from .rendering import figure, rendered

MOST_SERIES = 8
# Taxa that flower together are far apart in colour. Each colour shows on white and on black.
_TAXON_COLOURS = {
    "betula birch": "#e0a010",
    "alnus alder": "#3f7fd0",
    "corylus hazel": "#a8622d",
    "poaceae grass grasses": "#2f9e5b",
    "artemisia mugwort": "#8d6bc4",
    "ambrosia ragweed": "#d9486e",
    "pinus pine": "#2bb3c0",
    "fraxinus ash": "#e07bc0",
    "quercus oak": "#8a9a20",
    "fagus beech": "#ea6a35",
    "urtica urticaceae nettle": "#9ccb5a",
    "plantago plantain": "#86aee8",
    "unknown": "#b0b4b0",
    "others": "#747b78",
}
_COLOUR_OF = {name: c for names, c in _TAXON_COLOURS.items() for name in names.split()}
_LINE_COLOURS = tuple(_TAXON_COLOURS.values())
_NARROW_AXIS_CHARACTERS = 30  # what fits under a chart on a phone of 320 px
_GAP_TEXT = "no measurement"

Values = Sequence[float | None]


@dataclass(frozen=True)
class _Trace:
    name: str
    colour: str
    path: str


def colour_of(taxon: str) -> str:
    """The same in every chart, since it follows from the name alone."""
    if known := _COLOUR_OF.get(taxon.casefold()):
        return known
    number = zlib.crc32(taxon.casefold().encode(errors="replace"))
    return f"hsl({number % 24 * 15} 55% {(38, 52, 66)[number // 24 % 3]}%)"


def ticks(low: float, high: float) -> list[float]:
    """Up to seven round numbers, from `low` or less to `high` or more."""
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(n * power for n in (1, 2, 5, 10) if n * power * 5 >= high - low)
    return [round(n * step, 10) for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _x_ticks(labels: Sequence[str]) -> list[tuple[int, str, bool]]:
    """Each one's slot and text, and whether a phone has room for it too."""
    width = max(map(len, labels), default=0) + 1
    narrow = max(_NARROW_AXIS_CHARACTERS // width, 1)
    step = max(math.ceil(len(labels) / narrow / 2), 1)
    share = len(labels) * width / _NARROW_AXIS_CHARACTERS  # the slots that a label covers there
    if share <= 1:
        return [(slot, label, True) for slot, label in enumerate(labels)]
    return [
        (slot, labels[slot], slot // step % 2 == 0 and (slot == 0 or slot + share <= len(labels)))
        for slot in range(0, len(labels), step)
        if slot + share / 2 <= len(labels) or slot == 0
    ]


def _tips(titles: Sequence[str], series: Mapping[str, Values], *, zeros: bool) -> list[str]:
    tips = []
    for slot, title in enumerate(titles):
        known = {name: v for name, values in series.items() if (v := values[slot]) is not None}
        rows = [f"{name}: {figure(v)}" for name, v in known.items() if v or zeros]
        tips.append("\n".join([title, *(rows or ["0" if known else _GAP_TEXT])]))
    return tips


def over_time(
    labels: Sequence[str],
    series: Mapping[str, Values],
    totals: Values,
    unit: str,
    *,
    names: Mapping[str, str] | None = None,
    titles: Sequence[str] | None = None,
) -> Markup:
    """Stacked bars, with the lesser taxa joined. A gap has no bar, and is hatched under the axis.

    `names` are what the legend calls the taxa, and `titles` head the values of each bar.
    """
    ranked = sorted(series, key=lambda name: -sum(filter(None, series[name])))
    shown = {name: series[name] for name in ranked[: MOST_SERIES - 1] if any(series[name])}
    rest = [
        total and max(total - sum(values[slot] or 0 for values in shown.values()), 0)
        for slot, total in enumerate(totals)
    ]
    if shown and any(value and value > 0.5 for value in rest):
        shown["others"] = rest
    stacked = [sum(values[slot] or 0 for values in shown.values()) for slot in range(len(totals))]
    scale = ticks(0, max([1.0, *stacked, *filter(None, totals)]))
    display = {taxon: (names or {}).get(taxon) or taxon for taxon in shown}
    floors, traces = [0.0] * len(totals), []
    for taxon, values in (shown or {"all grains": totals}).items():
        bars = []
        for slot, value in enumerate(values):
            if value:
                height = 100 * value / scale[-1]
                bars.append(f"M{slot}.1 {100 - floors[slot]:.2f}v-{height:.2f}h.8v{height:.2f}z")
                floors[slot] += height
        traces.append(_Trace(display.get(taxon, taxon), colour_of(taxon), "".join(bars)))
    listed = {display[taxon]: values for taxon, values in shown.items()} | {"all grains": totals}
    return rendered(
        "chart.html",
        kind="bars",
        unit=unit,
        scale=scale,
        traces=traces,
        x_ticks=_x_ticks(labels),
        tips=_tips(titles or labels, listed, zeros=False),
        gaps=[total is None for total in totals],
    )


def lines(
    labels: Sequence[str],
    series: Mapping[str, Values],
    unit: str,
    *,
    titles: Sequence[str] | None = None,
) -> Markup:
    """One line for each year or station, the first in front. A gap breaks the line."""
    scale = ticks(0, max([1.0, *(v for values in series.values() for v in values if v)]))
    traces = []
    for (name, values), colour in zip(series.items(), itertools.cycle(_LINE_COLOURS)):
        steps = [
            f"{'M' if before is None else 'L'}{slot}.5 {100 - 100 * value / scale[-1]:.2f}h0"
            for slot, (before, value) in enumerate(itertools.pairwise([None, *values]))
            if value is not None
        ]
        traces.append(_Trace(name, colour, "".join(steps)))
    return rendered(
        "chart.html",
        kind="lines",
        unit=unit,
        scale=scale,
        traces=traces,
        x_ticks=_x_ticks(labels),
        tips=_tips(titles or labels, series, zeros=True),
        gaps=[],
    )


def shares(percent: Mapping[str, float]) -> Markup:
    """One lying bar a taxon, the first on top."""
    rows = [(name, colour_of(name), value) for name, value in percent.items()]
    return rendered("shares.html", rows=rows, most=max([*percent.values(), 1]))
