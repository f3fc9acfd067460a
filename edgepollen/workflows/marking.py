"""The pictures that `--out` writes for people to look at."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from edgepollen.optics.hologram import HologramLens, painted, phase_of
from edgepollen.optics.twin import without_twin
from edgepollen.pictures.files import read_samples, write_picture
from edgepollen.pictures.pixels import in_colour
from edgepollen.records import Grains, Picture, View

from .findings import Finding

Mark = tuple[Sequence[float], str | None, bool]  # a box, its name, and whether it counts
_MOST_IN_MONTAGE = 50
_GREEN = (0, 170, 60)
_RED = (220, 40, 40)
_SMALLEST_NUMBERED_PX = 10  # beside a smaller box, a number would hide the neighbours


def write_field(name: str, view: View) -> None:
    """A focused hologram's amplitude and phase."""
    write_picture(Path(f"{name}.amplitude.png"), view.picture[..., 1])
    write_picture(Path(f"{name}.phase.png"), phase_of(view.picture))


def montage(path: Path, finding: Finding, lens: HologramLens) -> Picture:
    """A hologram's first grains, ten to a row in the CSV's order, each without its twin image."""
    (amplitude, optics), view, tiles = lens.amplitude(read_samples(path)), finding.view, []
    assert view.surface
    grains = finding.grains.pollen[:_MOST_IN_MONTAGE]
    for box, centre in zip(
        grains.boxes / view.step, grains.centres / finding.size * 2 - 1, strict=True
    ):
        field = without_twin(amplitude, optics, view.surface.at(*centre), box)
        tiles.append(cv2.resize(painted(*field), (96, 96), interpolation=cv2.INTER_CUBIC))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % 10)
    return np.vstack([np.hstack(tiles[i : i + 10]) for i in range(0, len(tiles), 10)])


def marks_of(grains: Grains) -> list[Mark]:
    """As the models left them."""
    assert grains.rejected is not None
    names = [None] * len(grains) if grains.taxa is None else grains.taxa.tolist()
    return list(zip(grains.boxes.tolist(), names, (grains.rejected == "").tolist(), strict=True))


def write_marked(name: str, overview: Picture, width: int, marks: Iterable[Mark]) -> None:
    """Counted grains in green with their number in the CSV; other things in red.

    The boxes refer to a picture that is `width` pixels wide.
    """
    picture = in_colour(overview).copy()
    zoom = picture.shape[1] / width
    number = 0
    for box, taxon, counts in sorted(marks, key=lambda mark: mark[2]):  # green over red
        x0, y0, x1, y1 = (round(side * zoom) for side in box)
        cv2.rectangle(picture, (x0, y0), (x1, y1), _GREEN if counts else _RED, 1 + (x1 - x0) // 60)
        if not counts:
            continue
        number += 1
        if x1 - x0 >= _SMALLEST_NUMBERED_PX:
            size = min(max((x1 - x0) / 130, 0.35), 1.5)
            weight = 2 if size > 0.9 else 1
            text, at = f"{number} {taxon or ''}", (x0, max(y0 - 3, 10))
            font = cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(picture, text, at, font, size, _GREEN, weight, cv2.LINE_AA)
    write_picture(Path(f"{name}.marked.jpg"), picture)


def write_pictures(name: str, path: Path, finding: Finding, lens: HologramLens | None) -> None:
    """All of one file's. Their paths begin with `name`."""
    write_marked(name, finding.view.picture, finding.size[0], marks_of(finding.grains))
    if finding.grains.plane is not None:
        write_picture(Path(f"{name}.fused.png"), finding.view.picture)
    if lens:
        write_field(name, finding.view)
        if len(finding.grains.pollen):
            write_picture(Path(f"{name}.grains.png"), montage(path, finding, lens))
