"""A station's days, cut as a trap's are."""

from datetime import UTC, datetime, time, timedelta

from msgspec import structs

from edgepollen.config import time_zone
from edgepollen.counting.concentration import with_factors
from edgepollen.counting.means import Mean, means
from edgepollen.records import Measurement
from edgepollen.storage.store import Store

_DAY = timedelta(days=1)


def _in_utc(store: Store, start: datetime) -> datetime:
    return start.replace(tzinfo=start.tzinfo or time_zone(store.site.timezone)).astimezone(UTC)


def cycles_of_day(store: Store, start: datetime) -> list[Measurement]:
    """The counted ones whose middle lies in the 24 hours from `start`, by the station's zone."""
    start = _in_utc(store, start)
    return [
        m
        for m in store.measurements.between(start, start + _DAY)
        if m.total and m.clock == "sure" and start <= m.start + (m.end - m.start) / 2 < start + _DAY
    ]


def raw_mean(store: Store, start: datetime) -> Mean:
    """Of the 24 hours from `start`, without factors."""
    start = _in_utc(store, start)
    midnight = datetime.combine(start.date(), time(), UTC)
    shift = midnight - start
    shifted = [
        structs.replace(with_factors(m, {}), start=m.start + shift, end=m.end + shift)
        for m in store.measurements.between(start, start + _DAY)
    ]
    found = means(shifted, "day", UTC, store.site.min_coverage)
    return next((mean for mean in found if mean.start == midnight), Mean(midnight))
