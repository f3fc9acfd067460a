"""taxa.toml: what people say of their taxa."""

import re
import unicodedata
from pathlib import Path

import msgspec

from edgepollen.config import read_toml
from edgepollen.errors import SettingError
from edgepollen.records import Taxon

_FILE_NAME = r"(?i)\s*tax(a|on).*\.toml(\.txt)?\s*"
_NOT_POLLEN = (
    "droplet",
    "droplets",
    "dust",
    "spore",
    "spores",
    "debris",
    "bubble",
    "bubbles",
    "fibre",
    "fibres",
    "not pollen",
    # The moulds whose spores aerobiologists count most.
    "alternaria",
    "cladosporium",
    "epicoccum",
    "ganoderma",
    "pleospora",
    "stemphylium",
)


def plain_taxon(name: str) -> Taxon:
    """With nothing said of it. `dust` and its like are not pollen."""
    return Taxon(name, pollen=name.casefold() not in _NOT_POLLEN)


def same_name(name: str) -> str:
    """A Mac spells é as two characters, and other systems as one."""
    return unicodedata.normalize("NFC", name.strip())


def taxa_file(folder: Path) -> Path | None:
    """taxa.toml, also as Notepad or a download names it: Taxa.toml.txt, taxa (1).toml."""
    found = sorted(p for p in folder.iterdir() if re.fullmatch(_FILE_NAME, p.name) and p.is_file())
    if len(found) > 1:
        raise SettingError(
            f"{folder}: {' and '.join(p.name for p in found)} each describe taxa; keep one"
        )
    return found[0] if found else None


def read_taxa(path: Path) -> dict[str, Taxon]:
    """A table for each taxon, with any of `display`, `group`, `nectar` and `pollen`."""
    taxa = {}
    for key, table in read_toml(path).items():
        name = same_name(key)
        try:
            if not isinstance(table, dict) or table.keys() - set(Taxon.__struct_fields__[1:]):
                raise ValueError("give only display, group, nectar and pollen")
            taxa[name] = msgspec.convert(
                {"name": name, "pollen": plain_taxon(name).pollen} | table, Taxon
            )
        except ValueError as error:
            raise SettingError(f"{path}: [{key}]: {error}") from None
    return taxa
