"""The common airborne plants: their names in Latin and English, their sizes and their months."""

import functools
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from edgepollen.records import Taxon

from .descriptions import plain_taxon, same_name

JOINED = "+"  # between the names of taxa that a pack cannot part
Region = Literal["north", "central", "south", "america"]

_CITIES: dict[Region, str] = {
    "north": "Helsinki Mariehamn Oslo Riga Stockholm Tallinn Vilnius",
    "south": "Andorra Athens Gibraltar Istanbul Lisbon Madrid Malta Monaco Rome San_Marino Tirane",
    "america": "Chicago Detroit Halifax Indianapolis Louisville Montreal New_York Toronto",
}
_IN_SEASON = 0.7  # of a group's grains, for a plant to be suggested
_MOST_SUGGESTED = 3


class _Plant(msgspec.Struct, frozen=True):
    display: str
    group: Literal["tree", "grass", "weed"]
    um: tuple[float, float]
    also: tuple[str, ...] = ()
    kin: tuple[str, ...] = ()
    north: tuple[int, ...] = ()
    central: tuple[int, ...] = ()
    south: tuple[int, ...] = ()
    america: tuple[int, ...] = ()


@functools.cache
def _plants() -> dict[str, _Plant]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return msgspec.convert(table, dict[str, _Plant])


@functools.cache
def _latin_names() -> dict[str, str]:
    return {
        name.casefold() + plural: latin
        for latin, plant in _plants().items()
        for name in (latin, plant.display, *plant.also, *plant.kin)
        for plural in ("", "s", "es")
    }


def latin_name(typed: str) -> str | None:
    """Of `Birch`, `Betula spp.` or `Birke (Betula)`, in lower case; None for another plant."""
    text = re.sub(r"\b(spp?|pollen)\b\.?", "", same_name(typed).casefold())
    parts = (part.strip() for part in re.split(r"[()]", text))
    return next((_latin_names()[part] for part in parts if part in _latin_names()), None)


def identity(name: str) -> str:
    """The same for all spellings of one taxon."""
    return latin_name(name) or same_name(name).casefold()


def taxon_for(typed: str) -> Taxon:
    """A common plant gets its Latin name, with a capital if it was typed with one."""
    if not (latin := latin_name(typed)):
        return plain_taxon(same_name(typed))
    plant = _plants()[latin]
    name = next((kin for kin in plant.kin if kin in typed.casefold()), latin)
    return Taxon(name.capitalize() if typed[0].isupper() else name, plant.display, plant.group)


def joined(taxa: Sequence[Taxon]) -> Taxon:
    """One taxon for several."""
    if len(taxa) == 1:
        return taxa[0]
    groups = {taxon.group for taxon in taxa}
    return Taxon(
        JOINED.join(taxon.name for taxon in taxa),
        " or ".join(taxon.display or taxon.name for taxon in taxa),
        groups.pop() if len(groups) == 1 else None,
        pollen=any(taxon.pollen for taxon in taxa),
    )


def region_of(zone: str) -> Region | None:
    """By a time zone's name; None where there is no calendar."""
    for region, cities in _CITIES.items():
        if zone.rpartition("/")[2] in cities.split():
            return region
    return "central" if zone.startswith("Europe/") else None


def in_season(region: Region, months: Sequence[int], diameter_um: float | None) -> list[Taxon]:
    """The plants that grains of this size, which came in these months, may be; likeliest first."""
    merits = {}
    for latin, plant in _plants().items():
        season, (low, high) = getattr(plant, region), plant.um
        share = sum(month in season for month in months) / len(months)
        if share >= _IN_SEASON and low <= (diameter_um or low) <= high:
            off_size = abs(diameter_um - (low + high) / 2) / (high - low) if diameter_um else 0
            merits[latin] = share / len(season) ** 0.5 * (1 - off_size)
    ranked = sorted(merits, key=lambda latin: -merits[latin])
    return [taxon_for(latin) for latin in ranked[:_MOST_SUGGESTED]]
