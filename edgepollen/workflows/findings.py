"""Analyse whatever a file holds: a frame, a hologram, a focus stack, or a vast scan."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from edgepollen.errors import PictureError
from edgepollen.optics.stacks import fuse
from edgepollen.pictures.files import read_samples
from edgepollen.pictures.folders import stacks_in
from edgepollen.pictures.pixels import resized
from edgepollen.pictures.reader import Reader
from edgepollen.pictures.sources import Box, naming
from edgepollen.records import Floats, Grains, Picture, View, column
from edgepollen.vision.boxes import distinct, spans
from edgepollen.vision.crops import cut

if TYPE_CHECKING:
    from edgepollen.optics.hologram import HologramLens

_PART_PIXELS = 40_000_000  # a picture with more is analysed in parts of about this size
_STACK_PIXELS = 2_000_000_000  # of a part's planes together: fusing keeps a byte for 16 of them
_LONGEST_PART_PX = 60_000
_OVERLAP_PX = 512  # at least; and so the largest grain that is sure to be whole in one part
_LARGEST_UM = 320.0  # the same where the scale is known
_OVERVIEW_PX = 4096

Keep = Callable[[Grains, View], Grains]


class GrainFinder(Protocol):
    """The two steps of an `Analyzer`."""

    def find(self, view: View) -> Grains: ...

    def describe(self, view: View, found: Grains) -> Grains: ...


@dataclass(frozen=True)
class Finding:
    """The grains of one file, rejected ones included."""

    grains: Grains
    view: View  # of a scan, its picture is reduced
    size: tuple[int, int]  # width and height, in the pixels that the boxes use


def _of_view(view: View, found: Grains, analyzer: GrainFinder, keep: Keep) -> Finding:
    height, width = view.picture.shape[:2]
    return Finding(
        keep(analyzer.describe(view, found), view), view, (width * view.step, height * view.step)
    )


def _of_stack(
    plane: Callable[[int], Picture],
    count: int,
    um_per_px: float | None,
    analyzer: GrainFinder,
    keep: Keep,
) -> Finding:
    """Grains are found once, on the fused picture, and each is cut from its sharpest plane."""
    fused = fuse(map(plane, range(count)))
    view = View(fused.picture, um_per_px)
    found = analyzer.find(view)
    planes = np.array([fused.sharpest_plane(box) for box in found.boxes], int)
    crops = column([None] * len(found))
    for number in np.unique(planes).tolist():
        picture = plane(number)
        for row in np.flatnonzero(planes == number):
            crops[row] = cut(picture, found.boxes[row]).copy()
    return _of_view(view, replace(found, plane=planes, crops=crops), analyzer, keep)


def _of_part(
    reader: Reader, box: Box, um_per_px: float | None, analyzer: GrainFinder, keep: Keep
) -> Finding:
    def plane(number: int) -> Picture:
        return reader.region(box[0], box[1], box[2] - box[0], box[3] - box[1], plane=number)

    if reader.planes > 1:
        return _of_stack(plane, reader.planes, um_per_px, analyzer, keep)
    view = View(plane(0), um_per_px)
    return _of_view(view, analyzer.find(view), analyzer, keep)


def _parts(reader: Reader, um_per_px: float | None) -> Iterator[tuple[Box, Floats, Floats]]:
    """Boxes that cover a scan, each with the corners between which it answers for a centre."""
    overlap = int(np.clip(_LARGEST_UM / um_per_px if um_per_px else 0, _OVERLAP_PX, 2000))
    pixels = min(_PART_PIXELS, _STACK_PIXELS // reader.planes)
    wide = min(max(math.isqrt(pixels), pixels // reader.height), reader.width)
    if reader.strips == "across":  # each is then decoded once
        wide = min(reader.width, _LONGEST_PART_PX)
    tall = pixels // wide
    if reader.strips == "down":
        tall = min(reader.height, _LONGEST_PART_PX)
        wide = pixels // tall
    rows, columns = (
        list(spans(length, max(most, 3 * overlap), overlap))
        for length, most in ((reader.height, tall), (reader.width, wide))
    )
    for (y0, y1, y_low, y_high), (x0, x1, x_low, x_high) in itertools.product(rows, columns):
        yield (x0, y0, x1, y1), np.array([x_low, y_low]), np.array([x_high, y_high])


def _of_scan(reader: Reader, um_per_px: float | None, analyzer: GrainFinder, keep: Keep) -> Finding:
    size = reader.width, reader.height
    zoom = min(_OVERVIEW_PX / max(size), 1)
    overview, parts = None, []
    for box, low, high in _parts(reader, um_per_px):
        finding = _of_part(reader, box, um_per_px, analyzer, keep)
        grains, picture = finding.grains.moved(*box[:2]), finding.view.picture
        parts.append(grains[((grains.centres >= low) & (grains.centres < high)).all(1)])
        if overview is None:
            shape = math.ceil(reader.height * zoom), math.ceil(reader.width * zoom)
            overview = np.zeros((*shape, *picture.shape[2:]), np.uint8)
        x0, y0, x1, y1 = (edge * zoom for edge in box)
        place = overview[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)]
        place[:] = resized(picture, *place.shape[1::-1])
        del finding, picture  # before the next part is decoded
    assert overview is not None
    return Finding(distinct(Grains.joined(parts)), View(overview, um_per_px), size)


def own_crops(grains: Grains, _view: View) -> Grains:
    """Copies, so that the frame itself can be let go."""
    return replace(
        grains,
        crops=None if grains.crops is None else column([crop.copy() for crop in grains.crops]),
    )


def analyzed(
    path: Path,
    analyzer: GrainFinder,
    um_per_px: float | None = None,
    lens: "HologramLens | None" = None,
    *,
    stack: bool = False,
    keep: Keep = own_crops,
) -> Finding:
    """`path` is one of what `find_pictures` gives; with `stack`, it may be a folder of planes.

    The file's own scale is used unless one is given. `keep` reduces each part's grains to what
    the caller needs, while their crops are at hand.
    """
    with naming(path):
        if not stack and os.path.isdir(path) and stacks_in(path):
            raise PictureError("a folder; give its pictures one by one, or take it as a stack")
        if path.name.endswith(".marked.jpg"):
            raise PictureError("boxes are drawn on this picture; give the one it was made from")
        if lens:
            view = lens.focused(read_samples(path))
            return _of_view(view, analyzer.find(view), analyzer, keep)
        with Reader(path) as reader:
            um_per_px = um_per_px or reader.um_per_px()
            if reader.width * reader.height > _PART_PIXELS:
                return _of_scan(reader, um_per_px, analyzer, keep)
            return _of_part(reader, (0, 0, reader.width, reader.height), um_per_px, analyzer, keep)
