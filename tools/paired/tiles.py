"""Cut labelled slides into tiles, crops and empty backgrounds, for training, tuning and testing."""

import hashlib
import itertools
import shutil
import urllib.parse
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from edgepollen.errors import SettingError
from edgepollen.pictures.files import read_picture, write_picture
from edgepollen.pictures.pixels import in_colour
from edgepollen.records import UNKNOWN, Floats, Picture
from edgepollen.terminal.output import with_progress
from edgepollen.vision.boxes import areas, spans
from edgepollen.vision.crops import cut

from ..data.labels import Entry, Format, Labels, add_labels, labelled_pictures
from ..data.sets import labelled_crops
from .carrying import Carried

_APART = 0.15  # of the slides for tuning, and as many for testing
_MOST_BLACK = 0.02  # of a crop or a background
_MOST_BACKGROUNDS = 20  # of a picture


def slide_of(name: str) -> str:
    """A picture is a slide of its own; a sub-folder's pictures are one slide."""
    return name.split("/")[0]


def split_of(slides: Iterable[str]) -> dict[str, str]:
    """70:15:15 into train, val and test, by the names alone."""
    order = sorted(
        {*slides}, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest()
    )
    if len(order) < 3:
        raise SettingError(
            f"training, tuning and testing each need a slide, but there are only {len(order)};"
            " each picture is a slide, and so is each sub-folder"
        )
    apart = max(round(_APART * len(order)), 1)
    return dict(
        zip(order, ["test"] * apart + ["val"] * apart + ["train"] * len(order), strict=False)
    )


def _black(picture: Picture) -> float:
    return float((~picture.any(2)).mean())


def is_usable(picture: Picture, box: Floats) -> bool:
    """As a crop: whole, not blackened by the warp, and at most twice as long as wide."""
    sides = box[2:] - box[:2]
    whole = (box[:2] > 0.5).all() and (box[2:] < np.array(picture.shape[1::-1]) - 0.5).all()
    return bool(
        whole and sides.max() <= 2 * sides.min() and _black(cut(picture, box)) <= _MOST_BLACK
    )


def _windows(picture: Picture, side: int, overlap: int) -> Iterator[tuple[Floats, Picture]]:
    runs = (list(spans(n, side, overlap)) for n in picture.shape[:2])
    for (top, *_), (left, *_) in itertools.product(*runs):
        y, x = (
            max(min(at, n - side), 0) for at, n in zip((top, left), picture.shape, strict=False)
        )
        yield np.array([x, y, x, y]), picture[y : y + side, x : x + side]


def _backgrounds(picture: Picture, boxes: Floats, side: int) -> Iterator[Picture]:
    taken = boxes.reshape(-1, 4)
    for corner, part in _windows(picture, side, side * 7 // 8):
        if not areas((taken - corner).clip(0, side)).any() and _black(part) <= _MOST_BLACK:
            middle = corner + np.array([3, 3, 5, 5]) * side / 8  # the next one may share its rim
            taken = np.r_[taken, [middle]]
            yield part


def cut_tiles(folder: Path, out: Path, side: int, form: Format = "yolo") -> dict[str, int]:
    """Returns how many there are of each kind."""
    pictures, count = labelled_pictures(folder), Counter[str]()
    parts = split_of(map(slide_of, pictures))
    entries: list[Entry] = []

    def write(kind: str, name: str, picture: Picture) -> None:
        write_picture(out / kind / name, picture)
        count["/".join(kind.split("/")[:2])] += 1

    for name, (file, labels) in with_progress(pictures.items(), len(pictures)):
        picture, part = in_colour(read_picture(file)), parts[slide_of(name)]
        boxes = labels.boxes(picture.shape[1::-1])
        for corner, tile in _windows(picture, side, 0):
            size, own = tile.shape[1::-1], boxes - corner
            seen = areas(own.clip(0, np.tile(size, 2))) > 0.3 * areas(own)
            if seen.any():
                write(f"images/{part}", place := f"{name}_{corner[0]}_{corner[1]}.png", tile)
                entries.append(
                    (Path(part, place), size, Labels.of(own[seen], labels.taxa[seen], size))
                )
        for number, (box, taxon) in enumerate(zip(boxes, labels.taxa, strict=True)):
            if is_usable(picture, box):
                safe = urllib.parse.quote(taxon, " ").replace(".", "%2E") or UNKNOWN
                write(f"crops/{part}/{safe}", f"{name}_{number}.png", cut(picture, box))
            else:
                count["crops dropped"] += 1
        empty = itertools.islice(_backgrounds(picture, boxes, side), _MOST_BACKGROUNDS)
        for number, tile in enumerate(empty):
            write(f"backgrounds/{part}", f"{name}_{number}.png", tile)
        if part == "train" and (grains := folder / "optical" / name).exists():
            shutil.copytree(grains, out / "optical" / name, dirs_exist_ok=True)
    if lacking := [part for part in ("train", "val", "test") if not count[f"images/{part}"]]:
        slides = ", ".join(slide for slide, part in parts.items() if part == lacking[0])
        raise SettingError(f"{folder}: the slides for `{lacking[0]}` have no grain: {slides}")
    add_labels(out, entries, form)
    Carried.of(folder).write(out)
    return dict(sorted(count.items()))


def read_crops(tiles: Path, part: str) -> list[tuple[Picture, str]]:
    """Each with its taxon."""
    named = labelled_crops(tiles / "crops" / part)
    return [(read_picture(file), urllib.parse.unquote(taxon)) for file, taxon in named]


def taxa_in(tiles: Path) -> list[str]:
    """Those that a classifier could learn."""
    folders = (tiles / "crops/train").glob("*/")
    return sorted({urllib.parse.unquote(folder.name) for folder in folders} - {UNKNOWN})
