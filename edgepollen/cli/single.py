"""Files that each show one grain, for `classify` and `teach`."""

from pathlib import Path

import numpy as np

from edgepollen.config import OpticsSettings
from edgepollen.errors import PictureError
from edgepollen.optics.hologram import hologram_lens
from edgepollen.pictures.files import read_picture, read_samples
from edgepollen.records import Picture
from edgepollen.vision.crops import cut
from edgepollen.vision.detector import Detector
from edgepollen.vision.shape import outlines


class SingleGrains:
    """With a wavelength, the files are raw holograms; otherwise they are crops."""

    def __init__(self, optics: OpticsSettings) -> None:
        self._um_per_px = optics.um_per_px
        raw = optics.wavelength_nm or optics.pixel_um
        self._hologram = (hologram_lens(optics), Detector(mode="hologram")) if raw else None

    def read(self, path: Path) -> tuple[Picture, float | None]:
        """The crop, and the grain's diameter if the scale is known."""
        if not self._hologram:
            crop = read_picture(path)
            return (
                crop,
                self._um_per_px
                and float(np.ptp(outlines([crop])[0], axis=0).mean()) * self._um_per_px,
            )
        lens, detector = self._hologram
        view = lens.focused(read_samples(path))
        if not len(found := detector.find(view.picture, view.um_per_px, 0.02)):
            raise PictureError("no grain found in this hologram")
        return cut(view.picture, found.boxes[0]), float(found.sides[0].mean()) * (
            view.um_per_px or 0
        )
