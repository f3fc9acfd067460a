"""What needs a person, judged by a station's newest cycle and its health."""

from datetime import datetime, timedelta

from edgepollen.records import Health, Measurement

from .means import stands_until

_LOW_TAPE = 50  # places
_LOW_DISK_MB = 200
_LEAST_GRACE = timedelta(minutes=10)  # for booting, and for the network


def problems(latest: Measurement | None, health: Health | None, low_v: float) -> tuple[str, ...]:
    """In words, the worst first."""
    found = []
    if latest and latest.quality not in ("ok", "reference"):
        found.append(f"failing: {latest.quality.replace('_', ' ')}")
    if health and health.battery_v is not None and health.battery_v < low_v:
        found.append(f"battery low: {health.battery_v:g} V")
    if health and health.tape_left is not None and health.tape_left < _LOW_TAPE:
        found.append(f"tape low: {health.tape_left} places")
    if health and health.disk_free_mb is not None and health.disk_free_mb < _LOW_DISK_MB:
        found.append(f"disk low: {health.disk_free_mb} MB")
    if latest and latest.clock != "sure":
        found.append("clock not set")
    return tuple(found)


def is_silent(latest: Measurement, health: Health | None, now: datetime) -> bool:
    """Whether the next measurement is late by a whole period."""
    period = stands_until(latest) - latest.start
    begins = max(stands_until(latest), (health and health.next_cycle) or latest.end)
    return now - begins > period + max(period, _LEAST_GRACE)
