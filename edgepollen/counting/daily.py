"""What people act on: the mean of a day or of the last 24 hours, with intervals and levels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo

import msgspec

from edgepollen.records import Amount, Measurement, Moment, Taxon

from .concentration import count_interval, rounded
from .levels import Level, Levels
from .means import Mean, floor, following, means, stands_until

DAY = timedelta(days=1)


class Rate(msgspec.Struct, frozen=True):
    """A mean in grains/m³, or the deposition of a station with no pump."""

    per_m3: Amount | None
    ci95: tuple[Amount, Amount] | None = None
    level: Level | None = None  # None where the table has no row for the taxon
    per_cm2_day: Amount | None = None

    @property
    def value(self) -> float:
        """In whichever unit it has."""
        return self.per_m3 or self.per_cm2_day or 0.0


class Window(msgspec.Struct, frozen=True):
    """The mean of a stretch of time. If too little of it was measured, `total` is None."""

    start: Moment
    end: Moment
    coverage: float = 0.0
    total: Rate | None = None
    taxa: dict[str, Rate] = {}  # zeros too; a taxon that could not be named is left out


class Daily(msgspec.Struct, frozen=True):
    """As of the newest cycle's end."""

    last_24h: Window
    today: Window  # so far, in the station's time zone
    yesterday: Window
    levels: str  # the table's title
    simulated: bool = False


def interval(
    value: float, taxon: str | None, cycles: Iterable[Measurement]
) -> tuple[float, float] | None:
    """The 95% interval of a mean of these cycles, in grains/m³. `taxon` None is the total.

    Cycles that saw little air weigh more for each grain, so the count is Kish's effective one.
    """
    seen_m3 = grains = weighted = squares = doubt = 0.0
    for m in cycles:
        if not (m.total and m.air_m3 and m.share_in_view):
            continue
        m3 = m.air_m3 * m.share_in_view
        seen_m3 += m3 / m.factors.get(taxon or "total", m.factors.get("total", 1.0))
        if count := m.total if taxon is None else m.taxa.get(taxon):
            weight = (stands_until(m) - m.start).total_seconds() * count.factor / m3
            grains += count.count
            weighted += weight * count.count
            squares += weight**2 * count.count
            doubt += m.doubt.get(taxon, 0) if taxon else 0
    if not seen_m3:
        return None
    if not (squares and value):
        return 0.0, rounded(count_interval(0)[1] / seen_m3)
    effective = max(round(weighted**2 / squares), 1)
    low, high = count_interval(effective, doubt * effective / grains)
    return rounded(value * low / effective), rounded(value * high / effective)


def within(
    measurements: Iterable[Measurement], start: datetime, end: datetime
) -> list[Measurement]:
    """Those that stand for some of this time."""
    return [m for m in measurements if m.start < end and stands_until(m) > start]


@dataclass(frozen=True)
class Rules:
    """How one station's means are taken and graded."""

    zone: tzinfo | None
    min_coverage: float
    levels: Levels
    taxa: Mapping[str, Taxon] = field(default_factory=dict)

    def shown(self, name: str) -> str:
        """What people call a taxon."""
        return (self.taxa[name].display or name) if name in self.taxa else name

    def level(self, name: str, mean: Mean) -> Level | None:
        """Of a taxon in a daily mean."""
        if mean.unit != "per_m3":
            return None
        return self.levels.of(self.taxa.get(name) or Taxon(name), mean.taxa.get(name))

    def _window(
        self,
        measurements: Sequence[Measurement],
        start: datetime,
        end: datetime,
        zone: tzinfo | None,
    ) -> Window:
        """`start` is a midnight of `zone`, and `end` is not after the next."""
        if start >= end:
            return Window(start, end)
        cycles = within(measurements, start, end)
        share = (end - start) / (following(start, "day", zone) - start)
        days = means(cycles, "day", zone, self.min_coverage * share)
        mean = next((day for day in days if day.start.astimezone(UTC) == start), Mean(start))
        coverage = round(min(mean.coverage / share, 1), 2)
        if mean.total is None:
            return Window(start, end, coverage)

        def rate(taxon: str | None, value: float) -> Rate:
            if mean.unit != "per_m3":
                return Rate(None, per_cm2_day=value)
            level = self.level(taxon, mean) if taxon else None
            return Rate(value, interval(value, taxon, cycles), level)

        taxa = {taxon: rate(taxon, value) for taxon, value in mean.taxa.items()}
        return Window(start, end, coverage, rate(None, mean.total), taxa)

    def day_until(self, measurements: Sequence[Measurement], end: datetime) -> Window:
        """The 24 hours before `end`, by the rules of a daily mean."""
        start = end.astimezone(UTC) - DAY
        shifted = timezone(datetime.combine(start.date(), time(), UTC) - start)
        return self._window(measurements, start, start + DAY, shifted)

    def daily(self, measurements: Sequence[Measurement], latest: Measurement) -> Daily:
        """`measurements` reach three days back from `latest`."""
        end = latest.end.astimezone(UTC)
        today = floor(end, "day", self.zone)
        yesterday = floor(today - timedelta(seconds=1), "day", self.zone)
        return Daily(
            self.day_until(measurements, end),
            self._window(measurements, today, end, self.zone),
            self._window(measurements, yesterday, today, self.zone),
            self.levels.title,
            latest.simulated,
        )
