"""One page of a TIFF: any box of it, in the colours that its tags mean."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

from edgepollen.errors import PictureError

from .pixels import MOST_PIXELS, opaque
from .sources import DAMAGED, Box

_KEPT_BYTES = 64_000_000  # of decoded strips or tiles, for the boxes that lie next to this one
_JPEG = (6, 7, 33007, 34892)  # tifffile has these decoded to RGB
_APERIO_YCBCR = 33003  # JPEG 2000, whose photometric tag wrongly says RGB
_JPEG_2000 = (_APERIO_YCBCR, 33004, 33005, 34712)
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_KIND = tifffile.PHOTOMETRIC
_COLOURS = {  # how many samples of a pixel are its colour
    _KIND.MINISWHITE: 1,
    _KIND.MINISBLACK: 1,
    _KIND.PALETTE: 1,
    _KIND.CFA: 1,
    _KIND.RGB: 3,
    _KIND.YCBCR: 3,
    _KIND.CIELAB: 3,
    _KIND.SEPARATED: 4,
}


def check_readable(tags: Any) -> None:
    """Names what a sound file has that we cannot read."""
    integers = tags.dtype in (np.uint8, np.uint16)
    if tags.dtype is None or tags.dtype.kind == "c" or tags.imagedepth > 1:
        raise PictureError("its pixels are no plain numbers in planes; save it as 8 or 16 bits")
    if tags.compression not in tifffile.TIFF.DECOMPRESSORS or (
        tags.is_subsampled and tags.compression not in _JPEG
    ):
        raise PictureError("its compression cannot be read; save it with LZW, Deflate or JPEG")
    if (
        tags.samplesperpixel < _COLOURS.get(tags.photometric, np.inf)
        or (tags.photometric in (_KIND.YCBCR, _KIND.SEPARATED) and not integers)
        or (tags.photometric == _KIND.CIELAB and tags.dtype.itemsize > 1)
    ):
        raise PictureError("its colours are neither grey nor RGB; save it as one of those")


def _from_ycbcr(samples: NDArray[Any]) -> NDArray[Any]:
    return cv2.cvtColor(np.ascontiguousarray(samples[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)


def _shown(samples: NDArray[Any], tags: Any) -> NDArray[Any]:
    """Height × width × samples as decoded, to grey or RGB."""
    kind, count = tags.photometric, _COLOURS[tags.photometric]
    colour = samples[..., :count]
    full = 2**tags.bitspersample - 1 if isinstance(tags.bitspersample, int) else 255
    if kind == _KIND.PALETTE:
        table = tags.colormap.T >> (8 if tags.colormap.max() > 255 else 0)
        return table.astype(np.uint8)[colour[..., 0].astype(np.intp)]
    if full < 255:
        colour, full = colour.astype(np.uint8) * np.uint8(255 // full), 255
    if kind == _KIND.MINISWHITE:
        colour = full - colour if colour.dtype.kind == "u" else -colour.astype(np.float32)
    elif kind == _KIND.SEPARATED:
        light = full - colour
        colour = cv2.multiply(light[..., :3], np.repeat(light[..., 3:], 3, 2), scale=1 / full)
    elif kind == _KIND.CIELAB:  # a and b are signed, and OpenCV's start at 128
        unsigned = colour.view(np.uint8) ^ np.array([0, 128, 128], np.uint8)
        colour = cv2.cvtColor(unsigned, cv2.COLOR_Lab2RGB)
    elif kind == _KIND.YCBCR and tags.compression not in _JPEG + _JPEG_2000:
        colour = _from_ycbcr(colour)
    for number, meaning in enumerate(tags.extrasamples[: samples.shape[2] - count], count):
        if meaning in _ALPHA:
            return opaque(np.dstack([colour, samples[..., number]]))
    return opaque(colour)


class Page:
    """`skip` counts the planes that lie before this one, in a file with one page for them all."""

    def __init__(self, page: Any, skip: int = 0) -> None:
        self._page, self._tags, self._file = page, page.keyframe, page.parent.filehandle
        tags = self._tags
        self._skip = skip * tags.nbytes
        self._tall = tags.tilelength or min(tags.rowsperstrip, tags.imagelength)
        self._wide = tags.tilewidth or tags.imagewidth
        piece_bytes = self._tall * self._wide * tags.shaped[4] * tags.dtype.itemsize
        self._kept = functools.lru_cache(max(_KEPT_BYTES // piece_bytes, 1))(self._piece)

    def close(self) -> None:
        """Let go of what was decoded."""
        self._kept.cache_clear()

    def read(self, box: Box) -> NDArray[Any]:
        """Decodes only the strips or tiles that the box touches."""
        layers, _, _, _, interleaved = self._tags.shaped
        shape = layers, box[3] - box[1], box[2] - box[0], interleaved
        samples = np.zeros(shape, self._tags.dtype)
        with self._opened():
            if self._tags.is_final and not self._tags.is_tiled and self._is_one_run:
                self._copy(box, samples)
            else:
                self._decode(box, samples)
        return _shown(samples[0] if layers == 1 else np.dstack(list(samples)), self._tags)

    @functools.cached_property
    def _is_one_run(self) -> bool:
        """A frame borrows its tags from another page, which may be laid out otherwise."""
        starts, counts = self._page.dataoffsets, self._page.databytecounts
        return len(starts) == 1 or np.array_equal(np.diff(starts), counts[:-1])

    @contextlib.contextmanager
    def _opened(self) -> Iterator[None]:
        """tifffile leaves the further files of a set closed."""
        with contextlib.ExitStack() as opened:
            if self._file.closed:
                self._file.open()
                opened.callback(self._file.close)
            yield

    def _copy(self, box: Box, samples: NDArray[Any]) -> None:
        _, _, height, width, _ = self._tags.shaped
        pixel_bytes = samples[0, 0, 0].nbytes
        for layer, rows in enumerate(samples):
            for row, run in enumerate([rows] if box[2] - box[0] == width else rows, box[1]):
                before = ((layer * height + row) * width + box[0]) * pixel_bytes
                self._file.seek(self._page.dataoffsets[0] + self._skip + before)
                if self._file.readinto(run) != run.nbytes:
                    raise PictureError(DAMAGED)
        if not samples.dtype.newbyteorder(self._page.parent.byteorder).isnative:
            samples.byteswap(inplace=True)

    def _decode(self, box: Box, samples: NDArray[Any]) -> None:
        x0, y0, x1, y1 = box
        tall, wide, tags = self._tall, self._wide, self._tags
        if tall * wide > MOST_PIXELS:
            raise PictureError("one strip holds the whole scan; save it tiled")
        down, across = -(-tags.imagelength // tall), -(-tags.imagewidth // wide)
        # A large box would only push its own pieces out again.
        small = samples.nbytes < _KEPT_BYTES // 16 or tall > y1 - y0
        for layer, row, column in itertools.product(
            range(len(samples)),
            range(y0 // tall, -(-y1 // tall)),
            range(x0 // wide, -(-x1 // wide)),
        ):
            number = (layer * down + row) * across + column
            piece = self._kept(number) if small else self._piece(number)
            if piece is not None:
                y, x = row * tall - y0, column * wide - x0
                piece = piece[max(-y, 0) : y1 - y0 - y, max(-x, 0) : x1 - x0 - x]
                place = samples[layer, max(y, 0) :, max(x, 0) :]
                place[: piece.shape[0], : piece.shape[1]] = piece

    def _piece(self, number: int) -> NDArray[Any] | None:
        """A strip or a tile, or None where a scanner left it out."""
        page, tags = self._page, self._tags
        if not (count := page.databytecounts[number]):
            return None
        self._file.seek(page.dataoffsets[number])
        if len(data := self._file.read(count)) < count:
            raise PictureError(DAMAGED)
        piece = tags.decode(data, number, jpegtables=page.jpegtables)[0][0]
        ycbcr = tags.compression == _APERIO_YCBCR or tags.photometric == _KIND.YCBCR
        # The decoder gives RGB by itself where the chroma is subsampled. In a bare codestream,
        # byte 46 is the second component's step (ISO 15444-1, the SIZ marker).
        if ycbcr and data[:2] == b"\xff\x4f" and piece.shape[2] == 3 and data[46] == 1:
            return _from_ycbcr(piece)
        return piece
