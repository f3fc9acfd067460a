"""What all the formats hold: pictures, and in each some boxes with a class."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from edgepollen.errors import SettingError

Shape = TypeVar("Shape")
Coordinate = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
UNNAMED = "pollen"  # the class of a grain with no name
_MOST_BYTES = 300_000_000  # of a file: half a million boxes


class Origin(msgspec.Struct, frozen=True):
    """What we write beside a box, so that a model's name does not come back as a person's."""

    name: str  # the class that it was exported with
    checked: bool  # a person gave that name
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


@dataclass(frozen=True)
class Mark:
    """A box, or a point if it has no extent."""

    box: tuple[float, ...]  # x0, y0, x1, y1
    name: str = UNNAMED
    pollen: bool = True
    plane: int | None = None
    origin: Origin | None = None
    diameter_um: float | None = None


@dataclass(frozen=True)
class Marked:
    """One picture. With `relative`, its boxes are in shares of its sides."""

    name: str
    marks: list[Mark]
    size: tuple[int, int] | None = None
    relative: bool = False


def classes_of(pictures: list[Marked]) -> dict[str, bool]:
    """In the order of their names, each with whether it is pollen."""
    return dict(sorted({(mark.name, mark.pollen) for p in pictures for mark in p.marks}))


def read_bytes(path: Path) -> bytes:
    """Within the limit."""
    if path.stat().st_size > _MOST_BYTES:
        raise SettingError(f"{path}: over the limit of {_MOST_BYTES // 10**6} MB; split it")
    return path.read_bytes()


def read_json(path: Path) -> Any:
    """In any of JSON's encodings."""
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{path}: not JSON ({error})") from None


def converted(value: Any, kind: type[Shape], path: Path) -> Shape:
    """Or an error that says what is wrong where."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise SettingError(f"{path}: {error}") from None


def origin_from(value: Any) -> Origin | None:
    """None where another program has dropped or mangled it."""
    try:
        return msgspec.convert(value, Origin, strict=False)
    except msgspec.ValidationError:
        return None
