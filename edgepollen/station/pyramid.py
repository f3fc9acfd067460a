"""A picture of the tape at the sizes that comparing needs, and the part of it that is hidden."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgepollen.optics.field import Field
from edgepollen.pictures.files import decoded, encoded
from edgepollen.pictures.pixels import in_grey, resized
from edgepollen.records import Floats, Grains, Picture

Mask = NDArray[Any]  # uint8: 1 on what is meant, and 0 beside it

CELL_PX = 16  # of the detector's picture, to one cell of a map of the light
DARKEST_GROUND = 60  # of 255: dividing by a darker ground would blow up its noise
_COARSE_PX = 512  # the longer side at which motion is measured, at most
_BULKY_BYTES = 4_000_000  # an earlier picture over this is kept as JPEG strips
_STRIP = 128  # rows
_OVER_A_GRAIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))  # cells; about 0.15 mm
_SHADOW = 0.35  # of the ground's light: a lens's shading leaves the corners more
_LENSLESS_SHADOW = 0.15  # a bare sensor's corners are darker than that
_CLIPPED = 253  # of 255


def blind_cells(light: Floats, field: Field | None, shape: tuple[int, ...], *, lens: bool) -> Mask:
    """Where an insect, a leaf or a field stop hides the tape, from a map of the light.

    `field` is the lit field of a picture of `shape`.
    """
    ground = cv2.morphologyEx(light, cv2.MORPH_OPEN, _OVER_A_GRAIN)
    level = float(np.percentile(ground, 85))
    if lens and level < DARKEST_GROUND:  # in dark field, what hides the tape shines
        blind = ground > 2 * level + DARKEST_GROUND
    else:
        dark = light < level * (_SHADOW if lens else _LENSLESS_SHADOW)
        blind = cv2.morphologyEx(dark.view(np.uint8), cv2.MORPH_OPEN, _OVER_A_GRAIN) > 0
    if field:
        corners = field.outline * np.divide(light.shape[::-1], shape[1::-1]) - 0.5
        inside = cv2.fillConvexPoly(np.zeros(light.shape, np.uint8), corners.round().astype(int), 1)
        blind |= inside == 0
    return cv2.dilate(blind.view(np.uint8), np.ones((3, 3), np.uint8))


def stretched(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """The same places in a picture of another size."""
    return cv2.resize(mask, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def relative(half: Picture, blind: Mask) -> Floats:
    """Each place against the ground around it, in thousandths: 0 on empty and on hidden tape."""
    height, width = half.shape
    ground = resized(half, max(width // 16, 1), max(height // 16, 1))
    if blind.any():
        hidden = resized(blind * np.uint8(255), *ground.shape[::-1])
        ground = cv2.inpaint(ground, hidden, 2, cv2.INPAINT_NS)
    ground = resized(cv2.medianBlur(ground, 7), width, height)
    above = cv2.subtract(half, ground, dtype=cv2.CV_16S)
    if blind.any():
        above[stretched(blind, half.shape) > 0] = 0
    return cv2.divide(above, np.maximum(ground, DARKEST_GROUND), scale=1000, dtype=cv2.CV_16S)


@dataclass
class Pyramid:
    """A picture of the tape, with its reductions."""

    picture: Picture
    zoom: float  # the detector's
    field: Field | None = None
    light: Floats | None = None  # of a hologram: a map of what reached the sensor

    @functools.cached_property
    def small(self) -> Picture:
        """As the detector sees it."""
        return resized(
            self.picture, *(max(round(n * self.zoom), 2) for n in self.picture.shape[1::-1])
        )

    @functools.cached_property
    def scale(self) -> Floats:
        """From a box of `small` to one of `picture`."""
        return np.tile(np.divide(self.picture.shape[1::-1], self.small.shape[1::-1]), 2).astype(
            np.float32
        )

    def enlarged(self, grains: Grains) -> Grains:
        """Grains of `small`, in the pixels of `picture`."""
        return replace(grains, boxes=grains.boxes * self.scale)

    @functools.cached_property
    def half(self) -> Picture:
        """Grey, and half as wide."""
        return resized(in_grey(self.small), *(n // 2 for n in self.small.shape[1::-1]))

    @functools.cached_property
    def blind(self) -> Mask:
        """The cells in which no grain can be seen."""
        cells = (max(n // CELL_PX, 1) for n in self.small.shape[1::-1])
        light = resized(self.half if self.light is None else self.light, *cells)
        return blind_cells(light, self.field, self.picture.shape, lens=self.light is None)

    @functools.cached_property
    def _seen(self) -> NDArray[Any]:
        some = self.half[::4, ::4]
        return some[stretched(self.blind, some.shape) == 0] if not self.blind.all() else some

    @property
    def ground(self) -> float:
        """The grey level of empty tape."""
        return float(np.median(self._seen))

    @property
    def clipped(self) -> float:
        """The share of the view that is as white as the camera can show."""
        return float((self._seen >= _CLIPPED).mean())

    @functools.cached_property
    def relative(self) -> Floats:
        """Of `half`."""
        return relative(self.half, self.blind)

    @functools.cached_property
    def coarse(self) -> Floats:
        """`relative` as shares, at a size that transforms fast."""
        shrink = min(_COARSE_PX / max(self.half.shape), 1)
        size = (max(int(n * shrink) // 32 * 32, 32) for n in self.half.shape[::-1])
        return resized(self.relative, *size) / np.float32(1000)


class Baseline:
    """What the earlier picture of a pair is needed for, in a fraction of a `Pyramid`'s space."""

    def __init__(self, pyramid: Pyramid) -> None:
        self.half, self.coarse, self.blind = pyramid.half, pyramid.coarse, pyramid.blind
        self.ground, self.clipped = pyramid.ground, pyramid.clipped
        self.shape = pyramid.small.shape
        strips = np.split(pyramid.small, range(_STRIP, len(pyramid.small), _STRIP))
        self._strips = (
            [encoded(s, ".jpg") for s in strips] if pyramid.small.nbytes > _BULKY_BYTES else strips
        )

    def rows(self, top: int, bottom: int) -> tuple[Picture, int]:
        """At least these rows of the small picture, and the number of the first."""
        first = min(max(top, 0) // _STRIP, len(self._strips) - 1)
        strips = self._strips[first : max(bottom // _STRIP, first) + 1]
        return np.vstack(
            [decoded(s, max(self.shape)) if isinstance(s, bytes) else s for s in strips]
        ), first * _STRIP
