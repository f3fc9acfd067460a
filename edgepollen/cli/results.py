"""The folder that `--out` fills: marked pictures, and a database to resume from and to review."""

import contextlib
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from edgepollen import __version__
from edgepollen.errors import SettingError
from edgepollen.optics.hologram import HologramLens, painted, phase_of
from edgepollen.optics.twin import without_twin
from edgepollen.pictures.files import find_pictures, read_samples, write_picture
from edgepollen.pictures.pixels import in_colour
from edgepollen.records import Picture, View
from edgepollen.storage.database import Database
from edgepollen.storage.gallery import Gallery, Plate
from edgepollen.storage.logbook import Logbook, Site
from edgepollen.workflows.findings import Finding

from .paths import output_names

_MOST_ON_SHEET = 50


def write_field(name: str, view: View) -> None:
    """A focused hologram's amplitude and phase."""
    write_picture(Path(f"{name}.amplitude.png"), view.picture[..., 1])
    write_picture(Path(f"{name}.phase.png"), phase_of(view.picture))


def grain_sheet(path: Path, finding: Finding, lens: HologramLens) -> Picture:
    """A hologram's first grains, ten to a row in the CSV's order, each without its twin image."""
    (amplitude, optics), view, tiles = lens.amplitude(read_samples(path)), finding.view, []
    assert view.surface
    grains = finding.grains.pollen[:_MOST_ON_SHEET]
    for box, centre in zip(
        grains.boxes / view.step, grains.centres / finding.size * 2 - 1, strict=True
    ):
        field = without_twin(amplitude, optics, view.surface.at(*centre), box)
        tiles.append(cv2.resize(painted(*field), (96, 96), interpolation=cv2.INTER_CUBIC))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % 10)
    return np.vstack([np.hstack(tiles[i : i + 10]) for i in range(0, len(tiles), 10)])


def marked(finding: Finding) -> Picture:
    """Counted grains in green with their number in the CSV; rejected things in red."""
    picture, grains = in_colour(finding.view.picture).copy(), finding.grains
    zoom = picture.shape[1] / finding.size[0]
    for group, colour in (
        (grains[grains.rejected != ""], (220, 40, 40)),
        (grains.pollen, (0, 170, 60)),
    ):
        for row, (x0, y0, x1, y1) in enumerate((group.boxes * zoom).round().astype(int).tolist()):
            weight, size = 1 + (x1 - x0) // 60, min(max((x1 - x0) / 130, 0.35), 1.5)
            cv2.rectangle(picture, (x0, y0), (x1, y1), colour, weight)
            if colour[0] == 0 and x1 - x0 >= 10:
                text = f"{row + 1} {'' if group.taxa is None else group.taxa[row]}"
                cv2.putText(
                    picture,
                    text,
                    (x0, max(y0 - 3, 10)),
                    cv2.FONT_HERSHEY_SIMPLEX,
                    size,
                    colour,
                    1 + (size > 0.9),
                    cv2.LINE_AA,
                )
    return picture


class Results(contextlib.AbstractContextManager["Results"]):
    """A file is done if it was analysed before, unchanged, with the same models and options."""

    def __init__(self, out: Path, files: Sequence[Path], site: Site, recipe: Any) -> None:
        self.names, self._recipe = output_names(files, out), repr((__version__, recipe))
        self._database = Database(out)
        if Logbook(self._database).site.name:
            raise SettingError(f"{out} is a station's state folder; give --out a folder of its own")
        Logbook(self._database).set_site(site)
        self._database.rows("PRAGMA synchronous = NORMAL")  # what a power cut loses is done again
        self._gallery = Gallery(self._database)
        rows = self._database.rows("SELECT name, frame, fingerprint FROM frames")
        self._earlier = {name: (frame, fingerprint) for name, frame, fingerprint in rows}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.__exit__()

    @staticmethod
    def _key(path: Path) -> str:
        return os.fsencode(path.absolute()).decode(errors="backslashreplace")

    def fingerprint(self, path: Path) -> str:
        """Changes with the file, or with any plane of a folder."""
        stats = [
            (s.st_size, s.st_mtime_ns)
            for file in find_pictures([path])
            if file.exists()
            for s in [file.stat()]
        ]
        return hashlib.sha256(repr((self._key(path), stats, self._recipe)).encode()).hexdigest()

    def is_done(self, path: Path, fingerprint: str) -> bool:
        """Any thread may ask."""
        known = self._earlier.get(self._key(path), (0, ""))[1] == fingerprint
        return known and Path(self.names[path] + ".marked.jpg").exists()

    def draw(self, path: Path, finding: Finding, lens: HologramLens | None) -> None:
        """Write a file's pictures. Any thread may."""
        name = self.names[path]
        write_picture(Path(f"{name}.marked.jpg"), marked(finding))
        if finding.grains.plane is not None:
            write_picture(Path(f"{name}.fused.png"), finding.view.picture)
        if lens:
            write_field(name, finding.view)
            if len(finding.grains.pollen):
                write_picture(Path(f"{name}.grains.png"), grain_sheet(path, finding, lens))

    def keep(self, path: Path, fingerprint: str, plate: Plate, result: dict[str, Any]) -> None:
        """Note the file as done."""
        with self._database.transaction():
            if earlier := self._earlier.get(self._key(path)):
                self._gallery.forget(earlier[0])
            self._gallery.add(
                plate, self._key(path), fingerprint=fingerprint, result=json.dumps(result)
            )

    def recall(self, fingerprint: str) -> dict[str, Any]:
        """The result of a file that is done."""
        result: dict[str, Any] = json.loads(
            self._database.value("SELECT result FROM frames WHERE fingerprint = ?", fingerprint)
        )
        return result
