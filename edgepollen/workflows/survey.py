"""What `slide` and `honey` share: reading rows of pictures that may overlap."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import structs

from edgepollen.counting.fields import Field
from edgepollen.errors import PictureError
from edgepollen.optics.stitching import stage_move, texture
from edgepollen.pictures.files import files_of
from edgepollen.pictures.reader import Reader
from edgepollen.records import Floats
from edgepollen.storage.frames import Frame

from .filling import Analysed, Filling
from .paths import inputs

_CAMERA_PIXELS = 40_000_000  # anything larger is a scan, and no plane of a stack
_SAME_PLACE = 0.6  # the correlation of neighbouring planes; that of two fields is near 0
_PLANES_COMPARED = 8

Row = list[tuple[Field, Frame]]


def _middle(file: Path) -> Floats:
    """Its texture, clear of the rim of an eyepiece's field, which all pictures share."""
    with Reader(file) as reader:
        width, height = reader.width, reader.height
        if width * height > _CAMERA_PIXELS or min(width, height) < 32:
            raise PictureError("no plane of a stack")
        reduction = max(max(width, height) / 256, 1)
        side = min(width, height) // 2
        x, y = (width - side) // 2, (height - side) // 2
        return texture(reader.region(x, y, side, side, reduction))


def _same_place(a: Floats, b: Floats) -> bool:
    if a.shape != b.shape or min(np.abs(a).max(), np.abs(b).max()) < 4:
        return False
    return bool(np.corrcoef(a.ravel(), b.ravel())[0, 1] > _SAME_PLACE)


def _shows_one_place(stack: Path) -> bool:
    files = files_of(stack)
    first = max(len(files) - _PLANES_COMPARED, 0) // 2
    try:
        planes = map(_middle, files[first : first + _PLANES_COMPARED])
        return all(itertools.starmap(_same_place, itertools.pairwise(planes)))
    except PictureError:
        return False


def are_stacks(paths: Sequence[Path], skip: Path) -> bool:
    """Whether the folders hold focal planes, which would be counted as so many fields."""
    stacks = (path for path in inputs(paths, skip, None, stack=True) if len(files_of(path)) > 1)
    some = list(itertools.islice(stacks, 5))
    return 2 * sum(map(_shows_one_place, some)) > len(some)


def read_row(files: Sequence[Path], filling: Filling) -> Row:
    """Store the pictures that can be read, and find how far the stage moved between them."""

    def work(path: Path) -> tuple[Analysed, Floats]:
        finding = filling.finding(path)
        return filling.analysed(path, finding), texture(finding.view.picture)

    row: Row = []
    before: Floats | None = None
    numbers = {file: number for number, file in enumerate(files)}
    for path, (new, small) in filling.batch.each(files, work):
        frame, move = filling.keep(path, new), None
        whole = frame.share_lit == 1  # the rim of a round field would match itself
        if before is not None and whole and row[-1][0].number == numbers[path] - 1:
            move = stage_move(before, small)
        size = frame.width, frame.height
        field = Field(numbers[path], size, None if move is None else move * size, frame.share_lit)
        row.append((field, frame))
        before = small if whole else None
    return row


def lay_out(filling: Filling, frames: Sequence[Frame], transect: int, corners: Floats) -> None:
    """Store each frame's place."""
    for frame, (x, y) in zip(frames, corners.tolist(), strict=True):
        filling.store.frames.update(structs.replace(frame, transect=transect, x_px=x, y_px=y))
