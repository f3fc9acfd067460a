"""Analyse whatever a file holds: a frame, a hologram, a focus stack, or a vast scan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from edgepollen.errors import PictureError
from edgepollen.optics.stacks import fuse
from edgepollen.pictures.files import find_pictures, is_tiff, read_picture, read_samples
from edgepollen.pictures.pixels import as_bytes, resized, upright, white_level
from edgepollen.records import Floats, Grains, Picture, View, column
from edgepollen.vision.boxes import distinct, spans
from edgepollen.vision.crops import cut

if TYPE_CHECKING:
    from edgepollen.optics.hologram import HologramLens
    from edgepollen.pictures.tiff import Tiff

_BAND_PIXELS = 40_000_000  # a TIFF with more is read in bands of about this size
_BAND_OVERLAP_PX = 512  # and so the largest grain that is sure to be whole in one of them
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


def _upright_boxes(boxes: Floats, width: int, height: int, orientation: int) -> Floats:
    if orientation >= 5:
        boxes, width, height = boxes[:, [1, 0, 3, 2]], height, width
    if orientation in (2, 3, 6, 7):
        boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
    if orientation in (3, 4, 7, 8):
        boxes = boxes[:, [0, 3, 2, 1]] * (1, -1, 1, -1) + (0, height, 0, height)
    return boxes.astype(np.float32)


def _of_scan(tiff: "Tiff", um_per_px: float | None, analyzer: GrainFinder, keep: Keep) -> Finding:
    white, zoom = tiff.white(), min(_OVERVIEW_PX / max(tiff.width, tiff.height), 1)
    overview, parts = None, []
    rows = max(_BAND_PIXELS // tiff.width, 3 * _BAND_OVERLAP_PX)
    for top, bottom, low, high in spans(tiff.height, rows, _BAND_OVERLAP_PX):

        def band(plane: int, top: int = top, bottom: int = bottom) -> Picture:
            return as_bytes(tiff.rows(top, bottom, plane), white)

        if tiff.planes > 1:
            finding = _of_stack(band, tiff.planes, um_per_px, analyzer, keep)
        else:
            finding = _of_view(
                view := View(band(0), um_per_px), analyzer.find(view), analyzer, keep
            )
            del view
        grains, picture = finding.grains.moved(0, top), finding.view.picture
        parts.append(grains[(grains.centres[:, 1] >= low) & (grains.centres[:, 1] < high)])
        if overview is None:
            overview = np.zeros(
                (int(tiff.height * zoom) + 1, int(tiff.width * zoom) + 1, *picture.shape[2:]),
                np.uint8,
            )
        strip = overview[int(top * zoom) : int(bottom * zoom) + 1]
        strip[:] = resized(picture, *strip.shape[1::-1])
        del finding, picture  # before the next band is decoded
    assert overview is not None
    grains = distinct(Grains.joined(parts))
    grains = replace(
        grains, boxes=_upright_boxes(grains.boxes, tiff.width, tiff.height, tiff.orientation)
    )
    size = (tiff.height, tiff.width) if tiff.orientation >= 5 else (tiff.width, tiff.height)
    return Finding(grains, View(upright(overview, tiff.orientation), um_per_px), size)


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
    """With `stack`, `path` is a folder of planes. A TIFF's own scale is used unless one is given.

    `keep` reduces each part's grains to what the caller needs, while their crops are at hand.
    """
    try:
        if lens:
            return _of_view(
                view := lens.focused(read_samples(path)), analyzer.find(view), analyzer, keep
            )
        if stack and path.is_dir():
            files = find_pictures([path])
            white = white_level(read_samples(files[len(files) // 2]))
            return _of_stack(
                lambda i: as_bytes(read_samples(files[i]), white),
                len(files),
                um_per_px,
                analyzer,
                keep,
            )
        if not is_tiff(path):
            return _of_view(
                view := View(read_picture(path), um_per_px), analyzer.find(view), analyzer, keep
            )
        from edgepollen.pictures.tiff import Tiff

        with Tiff(path) as tiff:
            um_per_px = um_per_px or tiff.um_per_px()
            if tiff.width * tiff.height > _BAND_PIXELS:
                return _of_scan(tiff, um_per_px, analyzer, keep)
            if tiff.planes > 1:
                white = white_level(tiff.samples(tiff.planes // 2))
                return _of_stack(
                    lambda i: as_bytes(tiff.samples(i), white),
                    tiff.planes,
                    um_per_px,
                    analyzer,
                    keep,
                )
            return _of_view(
                view := View(as_bytes(tiff.samples()), um_per_px),
                analyzer.find(view),
                analyzer,
                keep,
            )
    except PictureError as error:
        raise error.of(path) from None
