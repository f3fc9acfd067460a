"""Low, moderate, high or very high: tables differ by country, so they are data."""

import bisect
import functools
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec

from edgepollen.config import StationSettings, read_toml
from edgepollen.errors import SettingError
from edgepollen.records import Amount, Taxon

Level = Literal["none", "low", "moderate", "high", "very high"]
LEVELS: tuple[Level, ...] = get_args(Level)
_SHIPPED = Path(__file__).with_name("tables")
_SWISS_ZONES = ("Europe/Zurich", "Europe/Vaduz")


class Levels(msgspec.Struct, forbid_unknown_fields=True):
    """Where moderate, high and very high begin. A taxon's row beats its group's."""

    taxa: dict[str, tuple[Amount, Amount, Amount]] = {}
    groups: dict[Literal["tree", "grass", "weed"], tuple[Amount, Amount, Amount]] = {}
    title: Annotated[str, msgspec.Meta(max_length=255)] = ""

    def __post_init__(self) -> None:
        if any(sorted(row) != list(row) for row in (*self.taxa.values(), *self.groups.values())):
            raise ValueError("each row's three numbers must rise")
        self.taxa = {name.casefold(): row for name, row in self.taxa.items()}

    def of(self, taxon: Taxon, per_m3: float | None) -> Level | None:
        """None where there is no daily mean, or no row for the taxon."""
        row = self.taxa.get(taxon.name.casefold()) or (taxon.group and self.groups.get(taxon.group))
        if per_m3 is None or not row:
            return None
        return LEVELS[1 + bisect.bisect_right(row, per_m3)] if per_m3 else "none"


def zone_name(timezone: str | None) -> str | None:
    """With none, that of this computer, if it has a name."""
    if timezone:
        return timezone
    import tzlocal

    try:
        return tzlocal.get_localzone_name()
    except LookupError:  # its settings contradict each other
        return None


def table_for(station: StationSettings) -> str:
    """The one that the station file names, or else the one of its time zone's country."""
    if station.levels:
        return station.levels
    zone = zone_name(station.timezone) or ""
    if zone in _SWISS_ZONES:
        return "meteoswiss"
    return "europe" if zone.startswith("Europe/") else "nab"


@functools.cache
def _shipped() -> dict[str, Levels]:
    return {p.stem: msgspec.convert(read_toml(p), Levels) for p in _SHIPPED.glob("*.toml")}


def load_levels(name: str) -> Levels:
    """A shipped table by its name, or a file."""
    if name in _shipped():
        return _shipped()[name]
    if not (path := Path(name)).exists():
        raise SettingError(
            f"there is no level table {name}; give {', '.join(sorted(_shipped()))} or a file"
        )
    try:
        return msgspec.convert({"title": path.name} | read_toml(path), Levels, strict=False)
    except msgspec.ValidationError as error:
        raise SettingError(f"{name}: {error}") from None
