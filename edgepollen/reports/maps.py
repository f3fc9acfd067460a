"""Stations on a grid of degrees, which needs no map service."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from .rendering import rendered

_ASPECT = 1.5
_LEAST_SPAN = 0.02  # degrees of latitude, about 2 km
_MOST_NAMED = 12


@dataclass(frozen=True)
class Pin:
    """A station. `kind` is its CSS class."""

    name: str
    latitude: float
    longitude: float
    kind: str
    text: str
    link: str


def _grid(low: float, high: float) -> list[float]:
    """Up to three round degrees, clear of the edges."""
    span = high - low
    power = 10 ** math.floor(math.log10(span / 4))
    step = next(n * power for n in (1, 2, 5, 10) if n * power * 4 >= span)
    numbers = range(math.ceil((low + span / 20) / step), math.floor((high - span / 5) / step) + 1)
    return [round(n * step, 6) for n in numbers]


def _degrees(value: float, sides: str) -> str:
    return f"{abs(value):g}° {sides[value < 0]}"


def station_map(pins: Sequence[Pin]) -> Markup:
    """North is up, and a kilometre is as long both ways. Later pins lie on top."""
    if not pins:
        return Markup()
    ys = [pin.latitude for pin in pins]
    xs = min(  # a network may straddle the date line
        [pin.longitude for pin in pins],
        [pin.longitude % 360 for pin in pins],
        key=lambda longitudes: round(max(longitudes) - min(longitudes), 6),
    )
    y, x = (max(ys) + min(ys)) / 2, (max(xs) + min(xs)) / 2
    narrowing = max(math.cos(math.radians(y)), 0.1)
    height = 1.4 * max(max(ys) - min(ys), (max(xs) - min(xs)) * narrowing / _ASPECT, _LEAST_SPAN)
    width = height * _ASPECT / narrowing
    south, west = y - height / 2, x - width / 2

    def across(longitude: float) -> float:
        return round(100 * (longitude - west) / width, 2)

    def up(latitude: float) -> float:
        return round(100 * (latitude - south) / height, 2)

    return rendered(
        "map.html",
        pins=[(pin, across(lon), up(pin.latitude)) for pin, lon in zip(pins, xs, strict=True)],
        named=len(pins) <= _MOST_NAMED,
        parallels=[(up(v), _degrees(v, "NS")) for v in _grid(south, south + height) if abs(v) < 90],
        meridians=[
            (across(v), _degrees((v + 180) % 360 - 180, "EW")) for v in _grid(west, west + width)
        ],
        km=round(height * _ASPECT * 111.2),
    )
