"""TIFF files: pages, calibration, and scans too large to decode at once."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

from edgepollen.errors import PictureError

from .pixels import MOST_PIXELS, as_bytes, opaque, upright, white_level

MOST_SCAN_PIXELS = 20_000_000_000
MOST_SCAN_WIDTH = 120_000
MOST_PLANES = 1000
_UM_IN = {
    "nm": 1e-3,
    "um": 1,
    "µm": 1,
    "μm": 1,
    "\\u00B5m": 1,
    "micron": 1,
    "microns": 1,
    "mm": 1e3,
}


class Tiff(contextlib.AbstractContextManager["Tiff"]):
    """An open TIFF. Its planes are the pages of full size: thumbnails and pyramids don't count."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading(), contextlib.ExitStack() as unless_done:
            self._file = unless_done.enter_context(tifffile.TiffFile(path))
            pages: list[Any] = [p.aspage() for p in self._file.pages[: MOST_PLANES + 1]]
            self._first = max(pages, key=lambda page: page.imagewidth * page.imagelength)
            self._pages = [page for page in pages if page.shape == self._first.shape]
            self.height: int = self._first.imagelength
            self.width: int = self._first.imagewidth
            self._check_limits()
            unless_done.pop_all()
        self.planes = len(self._pages)
        self.orientation = int(self._first.tags.valueof("Orientation", 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _check_limits(self) -> None:
        if self.width * self.height > MOST_SCAN_PIXELS or self.width > MOST_SCAN_WIDTH:
            raise PictureError(
                f"{self.path}: {self.width}×{self.height} pixels is over the limit of "
                f"{MOST_SCAN_PIXELS // 10**9} gigapixels and {MOST_SCAN_WIDTH} pixels of width"
            )
        if len(self._pages) > MOST_PLANES:
            raise PictureError(f"{self.path}: over the limit of {MOST_PLANES} pages")
        for page in self._pages:
            ends = np.add(page.dataoffsets, page.databytecounts)
            if ends.max() > self._file.filehandle.size:
                raise ValueError

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except PictureError:
            raise
        except Exception as error:  # tifffile and each codec raise their own kinds
            raise PictureError(f"{self.path}: the picture is cut off or damaged") from error

    def _shown(self, samples: NDArray[Any]) -> NDArray[Any]:
        """Height × width × samples as stored, to grey or RGB."""
        kind, kinds = self._first.photometric, tifffile.PHOTOMETRIC
        if kind == kinds.PALETTE:
            return as_bytes(np.ascontiguousarray(self._first.colormap.T))[
                samples[..., 0].astype(np.uint16)
            ]
        if kind == kinds.MINISWHITE:
            return opaque(np.invert(samples))
        if kind == kinds.YCBCR and self._first.compression != tifffile.COMPRESSION.JPEG:
            return cv2.cvtColor(np.ascontiguousarray(samples[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
        if (
            kind not in (kinds.MINISBLACK, kinds.RGB, kinds.YCBCR, kinds.CFA)
            or samples.shape[2] > 4
        ):
            raise PictureError(
                f"{self.path}: its colours are neither grey nor RGB; save it as one of those"
            )
        return opaque(samples)

    def samples(self, plane: int = 0) -> NDArray[Any]:
        """One whole plane, upright."""
        if self.width * self.height > MOST_PIXELS:
            raise PictureError(
                f"{self.path}: {self.width}×{self.height} pixels is over the limit of "
                f"{MOST_PIXELS // 10**6} megapixels for this command"
            )
        with self._reading():
            stored = self._pages[plane].asarray(squeeze=False, maxworkers=1)[:, 0]
            samples = np.moveaxis(stored, 0, 2).reshape(self.height, self.width, -1)
            return upright(self._shown(samples), self.orientation)

    def rows(self, top: int, bottom: int, plane: int = 0) -> NDArray[Any]:
        """A band of a plane as it is stored, decoding only the strips or tiles that it touches."""
        page, file = self._pages[plane], self._file.filehandle
        layers, _, _, _, interleaved = page.shaped
        with self._reading():
            band = np.zeros((bottom - top, self.width, layers * interleaved), page.dtype)
            tall = page.tilelength or min(page.rowsperstrip, self.height)
            wide = page.tilewidth or self.width
            if page.is_final and layers == 1:
                file.seek(page.dataoffsets[0] + top * band[0].nbytes)
                return self._shown(file.read_array(page.dtype, band.size).reshape(band.shape))
            if tall * wide > MOST_PIXELS // 2:
                raise PictureError(f"{self.path}: one strip holds the whole scan; save it tiled")
            down, across = -(-self.height // tall), -(-self.width // wide)
            numbers = np.arange(layers * down * across).reshape(layers, down, across)
            for number in numbers[:, top // tall : -(-bottom // tall)].ravel().tolist():
                file.seek(page.dataoffsets[number])
                data = file.read(page.databytecounts[number]) or None
                piece, (layer, _, y, x, _), _ = page.decode(
                    data, number, jpegtables=page.jpegtables
                )
                if piece is not None:
                    piece = piece[0, max(top - y, 0) : bottom - y, : self.width - x]
                    y = max(y - top, 0)
                    band[y : y + len(piece), x : x + wide, layer : layer + interleaved] = piece
            return self._shown(band)

    def white(self) -> float:
        """The value of full white, from a few rows all over the first plane."""
        if self._first.dtype == np.uint8:
            return 255.0
        tops = np.linspace(0, self.height - 1, 8).astype(int).tolist()
        return max(white_level(self.rows(top, top + 1)) for top in tops)

    def um_per_px(self) -> float | None:
        """The microscope's own calibration: ImageJ's, OME's or Aperio's.

        Dots per inch or centimetre alone are a print resolution, and tell nothing of the sample.
        """
        with self._reading():
            text = self._first.description
            if (unit := (self._file.imagej_metadata or {}).get("unit")) in _UM_IN:
                pixels, length = self._first.tags.valueof("XResolution", (0, 0))
                return float(length / pixels * _UM_IN[unit]) if pixels and length else None
            if size := re.search(r'PhysicalSizeX="([0-9.eE+-]+)"', text):
                named = re.search(r'PhysicalSizeXUnit="([^"]+)"', text)
                return float(size[1]) * _UM_IN.get(named[1] if named else "um", 0) or None
            if text.startswith("Aperio") and (size := re.search(r"\|MPP = ([0-9.]+)", text)):
                return float(size[1]) or None
            return None
