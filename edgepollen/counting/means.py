"""Hourly and daily means. Too little coverage gives no mean."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal

import msgspec

from edgepollen.records import UNKNOWN, Measurement

from .concentration import rounded

Span = Literal["hour", "day"]


class Mean(msgspec.Struct):
    """An hour or a day. What was not measured for long enough is None, or not in `taxa`."""

    start: datetime  # local
    coverage: float = 0.0
    total: float | None = None
    taxa: dict[str, float] = {}
    unit: Literal["per_m3", "per_cm2_day"] = "per_m3"


def floor(moment: datetime, span: Span, zone: tzinfo | None) -> datetime:
    """The start, in UTC, of the local hour or day that holds the moment."""
    local = moment.astimezone(zone)
    if span == "hour":
        return local.replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    return datetime.combine(local.date(), time(), zone).astimezone(UTC)


def following(start: datetime, span: Span, zone: tzinfo | None) -> datetime:
    """The next start. A day has 23 or 25 hours when the clocks change."""
    return (
        start + timedelta(hours=1)
        if span == "hour"
        else floor(start + timedelta(hours=30), span, zone)
    )


def stands_until(measurement: Measurement) -> datetime:
    """A cycle stands for its whole period, also where the pump rests for a part of it."""
    return max(
        measurement.end, measurement.start + timedelta(minutes=measurement.period_minutes or 0)
    )


def _exposure(measurement: Measurement) -> tuple[Literal["per_m3", "per_cm2_day"], float]:
    """What its counts are divided by; 0 if they give no amount."""
    m = measurement
    if m.total is None or m.clock != "sure":
        return "per_m3", 0.0
    if m.air_m3 is None:
        return "per_cm2_day", (m.area_cm2 or 0) * (m.end - m.start).total_seconds() / 86400
    return "per_m3", m.air_m3 * (m.share_in_view or 0)


def _counts(m: Measurement, by_hand: Sequence[str]) -> dict[str | None, float]:
    """Of each taxon that the cycle measured, zeros too, times its factor. None is the total."""
    assert m.total
    total = m.total.count * m.total.factor
    counts: dict[str | None, float] = dict.fromkeys((*m.named, *by_hand), 0)
    if counts:
        counts[UNKNOWN] = 0 if m.taxa else total  # with no pack, none is named
    counts.update((taxon, c.count * c.factor) for taxon, c in m.taxa.items())
    counts[None] = total
    return counts


def _named_by_hand(day: Iterable[Measurement]) -> list[str]:
    """Taxa that only people named on this day. Its other cycles had none of them, not a gap."""
    seen: set[str] = set()
    of_packs = {UNKNOWN}
    for m in day:
        seen.update(m.taxa)
        of_packs.update(m.named)
    return sorted(seen - of_packs)


def _mean(
    start: datetime,
    seconds: float,
    parts: list[tuple[Measurement, float]],
    least: float,
    by_hand: Sequence[str],
) -> Mean:
    parts = [(m, part) for m, part in parts if _exposure(m)[1] > 0]
    if not parts:
        return Mean(start)
    unit = _exposure(parts[-1][0])[0]
    covered: dict[str | None, float] = defaultdict(float)  # None is the total
    summed: dict[str | None, float] = defaultdict(float)
    for m, part in parts:
        own_unit, exposure = _exposure(m)
        if own_unit == unit:
            for taxon, count in _counts(m, by_hand).items():
                covered[taxon] += part
                summed[taxon] += part * count / exposure
    amounts = {
        t: rounded(summed[t] / time) for t, time in covered.items() if time >= least * seconds
    }
    total = amounts.pop(None, None)
    return Mean(
        start,
        round(min(covered[None] / seconds, 1), 3),
        total,
        {str(t): v for t, v in amounts.items()},
        unit,
    )


def means(
    measurements: Iterable[Measurement], span: Span, zone: tzinfo | None, min_coverage: float
) -> list[Mean]:
    """One station's means, weighted by time, for every span from its first to its last."""
    parts: dict[datetime, list[tuple[Measurement, float]]] = defaultdict(list)
    timed = sorted((m for m in measurements if m.clock == "sure"), key=lambda m: m.start)
    for m, after in itertools.zip_longest(timed, timed[1:]):
        until = max(min(stands_until(m), after.start), m.end) if after else stands_until(m)
        start = floor(m.start, span, zone)
        while start < until:
            end = following(start, span, zone)
            parts[start].append((m, (min(end, until) - max(start, m.start)).total_seconds()))
            start = end
    days: dict[date, list[Measurement]] = defaultdict(list)
    for start, within in parts.items():
        days[start.astimezone(zone).date()] += [m for m, _ in within]
    by_hand = {day: _named_by_hand(measured) for day, measured in days.items()}
    found = []
    start, last = (
        min(parts, default=None) or datetime.max.replace(tzinfo=UTC),
        max(parts, default=None),
    )
    while last and start <= last:
        end = following(start, span, zone)
        found.append(
            _mean(
                start.astimezone(zone),
                (end - start).total_seconds(),
                parts.get(start, []),
                min_coverage,
                by_hand.get(start.astimezone(zone).date(), []),
            )
        )
        start = end
    return found
