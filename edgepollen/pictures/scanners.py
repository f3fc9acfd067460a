"""Slide scanners' own formats, through OpenSlide."""

import contextlib
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgepollen.errors import PictureError

from .sources import Box, PixelSize, Source, decoding, extra


class ScannerSlide(Source):
    """What was not scanned has the colour of the slide's ground."""

    def __init__(self, path: Path, opened: contextlib.ExitStack) -> None:
        openslide = extra("openslide", "scanner", "a scanner's slide")
        with decoding():
            try:
                self._slide = opened.enter_context(openslide.OpenSlide(path))
            except openslide.OpenSlideUnsupportedFormatError:
                raise PictureError("OpenSlide does not know it; export it as OME-TIFF") from None
        self.levels = list(self._slide.level_dimensions)
        self._about = self._slide.properties
        if self._about.get("openslide.vendor") == "dicom":  # each level's file opens the slide
            self.key = self._about.get("dicom.SeriesInstanceUID")

    def read(self, level: int, plane: int, box: Box) -> NDArray[Any]:
        step = self._slide.level_downsamples[level]
        corner = math.ceil(box[0] * step), math.ceil(box[1] * step)
        with decoding():
            part = self._slide.read_region(corner, level, (box[2] - box[0], box[3] - box[1]))
        colour = self._about.get("openslide.background-color", "ffffff")
        ground = Image.new("RGB", part.size, f"#{colour}")
        ground.paste(part, mask=part)
        return np.array(ground)

    def pixel_sizes(self) -> list[PixelSize]:
        x, y = (float(self._about.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        return [(x, y or x)]
