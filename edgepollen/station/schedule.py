"""When the next cycle starts, by the monotonic clock."""

from edgepollen.config import SamplerSettings

_LOW_BATTERY_STRETCH = 3
SHORTEST_REST = 0.05  # of the sampling time: less is not worth a cycle of its own


def next_start_s(began_s: float, sampler: SamplerSettings, *, low_battery: bool) -> float:
    """One period after the last one began, or several on a low battery."""
    periods = _LOW_BATTERY_STRETCH if low_battery else 1
    return began_s + periods * sampler.cycle_minutes * 60
