"""A network at a glance: which stations need a person, the worst first."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

from edgepollen.config import PowerSettings, time_zone
from edgepollen.counting.problems import is_silent, problems
from edgepollen.reports.rendering import time_text
from edgepollen.storage.network import Network, StationRecord

State = Literal["silent", "failing", "needs care", "new", "well", "retired"]
STATES: tuple[State, ...] = get_args(State)  # the worst first
_TWINS_MATTER = timedelta(days=7)  # after the last day on which there were two


@dataclass(frozen=True)
class Standing:
    """How one station is doing."""

    station: StationRecord
    state: State
    problems: list[str]


def standing(station: StationRecord, now: datetime) -> Standing:
    """At this time."""
    summary, health = station.summary, station.health
    if station.retired:
        return Standing(station, "retired", [])
    if not (latest := summary.latest):
        return Standing(station, "new", ["no measurement yet"])
    if health and station.about.version:  # it knows its own battery's limits
        found = list(health.problems)
    else:
        found = list(problems(latest, health, PowerSettings().low_v))
    failing = any(problem.startswith("failing") for problem in found)
    if summary.twins_on and latest.end.date() - summary.twins_on < _TWINS_MATTER:
        found.insert(0, "two stations have this name")
        failing = True
    if lacking := sum(hole.last - hole.first + 1 for hole in summary.holes if hole.fillable):
        found.append(f"holes: {lacking:,} measurements missing")
    if is_silent(latest, health, now):
        since = time_text(latest.end, time_zone(station.about.timezone))
        return Standing(station, "silent", [f"silent since {since}", *found])
    if station.status == "offline":
        found.append("offline")
    if failing:
        return Standing(station, "failing", found)
    return Standing(station, "needs care" if found else "well", found)


def overview(network: Network, now: datetime) -> list[Standing]:
    """Of every station."""
    found = [standing(station, now) for station in network.all()]
    return sorted(found, key=lambda each: (STATES.index(each.state), -len(each.problems)))
