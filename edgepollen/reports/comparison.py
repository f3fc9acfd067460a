"""The printable report of a station against a trap."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from edgepollen.counting.comparison import Agreement
from edgepollen.records import Floats

from .charts import lines, ticks
from .rendering import rendered

_WORST_DAYS = 3


class Series(NamedTuple):
    """One taxon's daily means on both sides; NaN is a gap."""

    title: str
    station: Floats
    trap: Floats
    agreement: Agreement


def _section(days: Sequence[date], series: Series) -> dict[str, Any]:
    both = np.flatnonzero(np.isfinite(series.station + series.trap)).tolist()
    pairs = {days[i]: (float(series.station[i]), float(series.trap[i])) for i in both}
    in_season = [day for day, pair in pairs.items() if any(pair)]
    span = [in_season[0] + timedelta(n) for n in range((in_season[-1] - in_season[0]).days + 1)]
    sides = {
        name: [pairs[day][side] if day in pairs else None for day in span]
        for side, name in enumerate(("station", "trap"))
    }
    labels, titles = ([format(day, form) for day in span] for form in ("%-d %b", "%-d %b %Y"))
    ratio = series.agreement.ratio or 1
    worst = sorted(pairs, key=lambda day: -abs(pairs[day][0] - ratio * pairs[day][1]))
    return {
        "title": series.title,
        "found": series.agreement,
        "chart": lines(labels, sides, "daily mean", titles=titles),
        "pairs": pairs,
        "scale": ticks(0, max(1.0, *map(max, pairs.values()))),
        "worst": worst[:_WORST_DAYS],
    }


def comparison_html(
    station: str, trap: str, days: Sequence[date], series: Sequence[Series], notes: Sequence[str]
) -> str:
    """A table of all taxa; then each one's series and scatter plot."""
    seen = [one for one in series if one.agreement.station_sum or one.agreement.trap_sum]
    return rendered(
        "comparison.html",
        station=station,
        trap=trap,
        days=days,
        series=series,
        sections=[_section(days, one) for one in seen],
        notes=notes,
    )
