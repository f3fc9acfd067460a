"""A stored frame's pixels, for the viewer, for new boxes and for marked pictures."""

import contextlib
import hashlib
import math
import os
import threading
import weakref
from pathlib import Path

import cachetools
import cv2
import numpy as np

from edgepollen.errors import PictureError
from edgepollen.optics.hologram import CLEAR, painted
from edgepollen.pictures.files import decoded, encoded, files_of, read_samples
from edgepollen.pictures.pixels import in_grey, resized
from edgepollen.pictures.reader import Reader
from edgepollen.records import Picture
from edgepollen.storage.frames import Frame
from edgepollen.storage.store import Store

TILE_PX = 512
_WHOLE_PIXELS = 40_000_000  # a larger picture's overview is reduced
_OVERVIEW_PX = 4096
_ALIKE = 0.9  # the correlation of two thumbnails of one picture


def stamp_of(path: Path) -> str:
    """Changes with the file, or with any plane of a folder."""
    stats = [file.stat() for file in files_of(path) if os.path.exists(file)]
    return hashlib.sha256(repr([(s.st_size, s.st_mtime_ns) for s in stats]).encode()).hexdigest()


def output_of(store: Store, frame: Frame) -> str | None:
    """How the paths of its pictures in the results folder begin. None if that is outside it."""
    name = store.folder / (frame.output or "..")
    return str(name) if name.resolve().is_relative_to(store.folder.resolve()) else None


def _shows(reader: Reader, preview: Picture) -> bool:
    reduction = max(max(reader.width, reader.height) / 256, 1)
    whole = reader.region(0, 0, reader.width, reader.height, reduction, reader.planes // 2)
    a, b = (in_grey(resized(picture, 48, 48)).astype(np.float32) for picture in (whole, preview))
    return bool(cv2.matchTemplate(a, b, cv2.TM_CCOEFF_NORMED)[0, 0] > _ALIKE)


def _source(store: Store, frame: Frame, preview: Picture | None) -> Reader | None:
    """Its file, where it was or beside a results folder that has moved, if it is still the same."""
    folder = store.folder.absolute()
    places = (Path(frame.source or ""), folder / frame.name, folder.parent / frame.name)
    for path in places if frame.source else ():
        with contextlib.suppress(PictureError), contextlib.ExitStack() as opened:
            reader = opened.enter_context(Reader(path))
            if (reader.width, reader.height) == (frame.width, frame.height) and (
                stamp_of(path) == frame.source_stamp
                or (preview is not None and _shows(reader, preview))
            ):
                opened.pop_all()
                return reader
    return None


def _focused(store: Store, frame: Frame) -> Picture | None:
    """A hologram, from the amplitude and the phase that were written of it."""
    if name := output_of(store, frame):
        with contextlib.suppress(PictureError):
            amplitude = read_samples(f"{name}.amplitude.png").astype(np.float32) / CLEAR
            phase = (read_samples(f"{name}.phase.png").astype(np.float32) - 128) * (math.pi / 255)
            return painted(amplitude * np.cos(phase), amplitude * np.sin(phase))
    return None


class FramePicture:
    """From the frame's file if that can be had, and else from the preview that was stored.

    Places are in its own pixels, of which one is `step` of those that the boxes use.
    """

    def __init__(self, store: Store, frame: Frame) -> None:
        jpeg = store.frames.preview(frame.frame)
        self._preview = decoded(jpeg) if jpeg else None
        self._reader = _source(store, frame, self._preview) if frame.z_mm is None else None
        focused = None if frame.z_mm is None else _focused(store, frame)
        self._flat = self._preview if focused is None else focused
        if self._reader:
            weakref.finalize(self, self._reader.close)
            self.width, self.height = self._reader.width, self._reader.height
        elif self._flat is not None:
            self.height, self.width = self._flat.shape[:2]
        else:
            raise PictureError("The pictures of this frame were deleted to make room.")
        self.planes = self._reader.planes if self._reader else 1
        self.step = frame.width / self.width
        self.is_preview = not self._reader and focused is None
        self.top_level = math.ceil(math.log2(max(self.width, self.height)))

    def region(self, x: int, y: int, width: int, height: int, plane: int = 0) -> Picture:
        """At full size. What lies beyond the edge is left off."""
        if self._reader:
            return self._reader.region(x, y, width, height, plane=plane)
        assert self._flat is not None
        return self._flat[max(y, 0) : y + height, max(x, 0) : x + width]

    def tile(self, level: int, column: int, row: int, plane: int) -> bytes:
        """A JPEG of the Deep Zoom pyramid, whose level 0 is one pixel."""
        reduction = 2 ** max(self.top_level - level, 0)
        x, y = column * TILE_PX * reduction, row * TILE_PX * reduction
        if level > self.top_level or x >= self.width or y >= self.height or plane >= self.planes:
            raise PictureError("There is no such tile.")
        size = [math.ceil(side / reduction) for side in (self.width, self.height)]
        stored = self._flat is not None and self._flat.shape[1] >= size[0] and self.planes == 1
        if self._reader and not (stored and reduction > 1):
            side = TILE_PX * reduction
            return encoded(self._reader.region(x, y, side, side, reduction, plane), ".jpg")
        assert self._flat is not None  # it spares decoding a scan that has no pyramid
        whole = resized(self._flat, *size)
        return encoded(whole[row * TILE_PX :, column * TILE_PX :][:TILE_PX, :TILE_PX], ".jpg")

    def overview(self) -> Picture:
        """All of it; of a scan, reduced. Of a stack, the middle plane."""
        if not self._reader:
            assert self._flat is not None
            return self._flat
        size = self.width, self.height
        reduction = max(size) / _OVERVIEW_PX if math.prod(size) > _WHOLE_PIXELS else 1
        return self._reader.region(0, 0, *size, reduction, self.planes // 2)


def _key(store: Store, frame: Frame) -> object:
    stamp = frame.source and stamp_of(Path(frame.source))
    return store.folder.absolute(), frame, stamp


@cachetools.cached(cachetools.LRUCache(2), _key, threading.Lock())
def picture_of(store: Store, frame: Frame) -> FramePicture:
    """The last two stay open, since a viewer asks for many tiles of each."""
    return FramePicture(store, frame)
