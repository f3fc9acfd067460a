"""Low, moderate, high or very high: tables differ by country, so they are data."""

import bisect
from pathlib import Path
from typing import Literal

import msgspec

from edgepollen.config import read_toml
from edgepollen.errors import SettingError
from edgepollen.records import Amount, Taxon

_NAMES = ("low", "moderate", "high", "very high")
_SHIPPED = Path(__file__).with_name("tables")


class Levels(msgspec.Struct, forbid_unknown_fields=True):
    """Where moderate, high and very high begin. A taxon's row beats its group's."""

    taxa: dict[str, tuple[Amount, Amount, Amount]] = {}
    groups: dict[Literal["tree", "grass", "weed"], tuple[Amount, Amount, Amount]] = {}

    def __post_init__(self) -> None:
        if any(sorted(row) != list(row) for row in (*self.taxa.values(), *self.groups.values())):
            raise ValueError("each row's three numbers must rise")
        self.taxa = {name.casefold(): row for name, row in self.taxa.items()}

    def of(self, taxon: Taxon, per_m3: float | None) -> str | None:
        """None where there is no daily mean, or no row for the taxon."""
        row = self.taxa.get(taxon.name.casefold()) or (taxon.group and self.groups.get(taxon.group))
        if per_m3 is None or not row:
            return None
        return _NAMES[bisect.bisect_right(row, per_m3)] if per_m3 else "none"


def load_levels(name: str) -> Levels:
    """A shipped table by its name, or a file."""
    shipped = {path.stem: path for path in _SHIPPED.glob("*.toml")}
    if name not in shipped and not Path(name).exists():
        raise SettingError(
            f"there is no level table {name}; give {', '.join(sorted(shipped))} or a file"
        )
    try:
        return msgspec.convert(read_toml(shipped.get(name, Path(name))), Levels, strict=False)
    except msgspec.ValidationError as error:
        raise SettingError(f"{name}: {error}") from None
