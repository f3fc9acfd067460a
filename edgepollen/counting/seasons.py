"""Each taxon's pollen season, by the usual definitions."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from typing import Literal

import msgspec

from .concentration import rounded
from .means import Mean

Definition = Literal["95", "90", "98", "clinical"]
DEFINITIONS: dict[Definition, str] = {
    "95": "from 2.5% to 97.5% of the year's sum",
    "90": "from 5% to 95% of the year's sum",
    "98": "from 1% to 99% of the year's sum",
    "clinical": "from the first to the last week with five days over the EAACI's limit",
}
# The least grains/m³ of a day, as AeRobiology has them from Pfaar et al. 2017. Five such days of
# a week must add up to ten times that.
_CLINICAL = {"betula": 10, "poaceae": 3, "cupressaceae": 20, "olea": 20, "ambrosia": 3}
_WEEK, _MOST_OF_A_WEEK = 7, 5

Series = Mapping[date, float]


class Season(msgspec.Struct):
    """Of one taxon in one year."""

    taxon: str
    year: int  # in which that year begins
    start: date
    peak: date
    end: date
    peak_value: float
    integral: float  # the sum of the year's daily means
    missing_days: int  # between start and end; they are not filled in
    cut_off: Literal["no", "start", "end", "both"]  # the true season may go on beyond the data


def year_of(day: date, first_month: int) -> int:
    """South of the equator, a pollen year begins in July."""
    return day.year if day.month >= first_month else day.year - 1


def by_taxon_and_year(days: Iterable[Mean], first_month: int) -> dict[tuple[str, int], Series]:
    """The measured days. Those on which nothing was named go under `total`."""
    series: dict[tuple[str, int], dict[date, float]] = defaultdict(dict)
    for mean in days:
        day = mean.start.date()
        amounts = mean.taxa or ({} if mean.total is None else {"total": mean.total})
        for taxon, value in amounts.items():
            series[taxon, year_of(day, first_month)][day] = value
    return dict(sorted(series.items()))


def _by_percentage(values: Series, percent: int) -> tuple[date, date]:
    sums = dict(zip(values, itertools.accumulate(values.values()), strict=True))
    whole, tail = max(sums.values()), (100 - percent) / 200
    start, end = (next(d for d, s in sums.items() if s >= q * whole) for q in (tail, 1 - tail))
    return start, end


def _week_from(day: date, direction: int, values: Series) -> list[float]:
    days = (day + timedelta(direction * n) for n in range(_WEEK))
    return [values[d] for d in days if d in values]


def _clinical(values: Series, least: float | None) -> tuple[date, date] | None:
    if least is None:
        return None

    def opens(day: date, direction: int) -> bool:
        high = sorted(v for v in _week_from(day, direction, values) if v >= least)[
            -_MOST_OF_A_WEEK:
        ]
        return values[day] >= least and len(high) == _MOST_OF_A_WEEK and sum(high) >= 10 * least

    starts, ends = ([day for day in values if opens(day, direction)] for direction in (1, -1))
    return (starts[0], ends[-1]) if starts and ends else None


def _is_cut(edge: date, direction: int, values: Series) -> bool:
    """An edge is known only if most of the week beyond it was measured."""
    return len(_week_from(edge + timedelta(direction), direction, values)) < _MOST_OF_A_WEEK


def seasons(
    days: Iterable[Mean], definition: Definition = "95", first_month: int = 1
) -> Iterator[Season]:
    """Of each taxon in each year in which it had one. `days` are in order."""
    for (taxon, year), values in by_taxon_and_year(days, first_month).items():
        if not any(values.values()):
            continue
        if definition == "clinical":
            edges = _clinical(values, _CLINICAL.get(taxon.casefold()))
        else:
            edges = _by_percentage(values, int(definition))
        if not edges:
            continue
        start, end = edges
        peak = max(values, key=values.__getitem__)
        missing = (end - start).days + 1 - sum(start <= day <= end for day in values)
        cut_off: Literal["no", "start", "end", "both"] = "no"
        if _is_cut(start, -1, values):
            cut_off = "start"
        if _is_cut(end, 1, values):
            cut_off = "both" if cut_off == "start" else "end"
        integral = rounded(sum(values.values()))
        yield Season(taxon, year, start, peak, end, values[peak], integral, missing, cut_off)
