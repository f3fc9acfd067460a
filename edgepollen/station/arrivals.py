"""Which grains landed between two pictures of the tape.

Nothing is remembered but the earlier picture, so a restart cannot make a grain count twice. What
lies on the tape may have drifted with it; dirt on the sensor has not. A grain is new only if the
earlier picture lacks it in both places.
"""

import functools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edgepollen.pictures.files import decoded, encoded
from edgepollen.pictures.pixels import in_grey, resized
from edgepollen.records import Floats, Grains, Picture
from edgepollen.vision.boxes import distinct, overlaps
from edgepollen.vision.detector import Detector

_COARSE_PX = 512  # the longer side at which drift is measured, at most
_FAINT = 0.03  # of `coarse`: noise stays under it
_BULKY_BYTES = 4_000_000  # an earlier picture over this is kept as JPEG strips
_STRIP = 128  # rows
_CELL = 16  # px at the detector's scale: change is noted cell by cell
_DARKEST_GROUND = 60  # of 255: dividing by a darker ground would blow up its noise
_FOUND_AGAIN = 0.6  # of a thing's contrast, for it to count as still there; light changes
_OUT_OF_VIEW = 0.3  # of a thing counts as missing, or a drift that empties the view would win
_STILL = 0.002  # of all contrast may be missing from its place on a tape that has not moved
_CANDIDATES = 12  # peaks of the phase correlation that are tried
_DISTANCE_COST = 0.5  # for a drift of the whole view: of two that fit, the shorter is likelier
_WORST_DRIFT = 0.6  # of what was missing may stay so, at most; a worse drift is a chance match
_LEAST_CHANGE = 15.0  # thousandths; JPEG and rounding alone change less
_SOLID = 70  # of 255: over a quarter of a 5×5 patch has changed, which noise does not do
_MOSTLY_CHANGED = 0.6  # of the view; from here one window is faster than many
_BLANK = 0.2  # of a grain's contrast: a place with less held nothing
_IDENTICAL = 0.9  # the correlation at which the detector need not be asked
_SAME_GRAIN_IOU = 0.45  # two finds of one grain overlap more, and neighbours less


def _relative(half: Picture) -> Floats:
    height, width = half.shape
    ground = cv2.medianBlur(resized(half, max(width // 16, 1), max(height // 16, 1)), 7)
    ground = resized(ground, width, height)
    above = cv2.subtract(half, ground, dtype=cv2.CV_16S)
    return cv2.divide(above, np.maximum(ground, _DARKEST_GROUND), scale=1000, dtype=cv2.CV_16S)


@dataclass(frozen=True)
class Pyramid:
    """A picture of the tape, with the reductions that comparing needs."""

    picture: Picture
    zoom: float  # the detector's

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
    def relative(self) -> Floats:
        """Each place of `half` against the ground around it, in thousandths: 0 on empty tape."""
        return _relative(self.half)

    @functools.cached_property
    def coarse(self) -> Floats:
        """`relative` as shares, at a size that transforms fast."""
        shrink = min(_COARSE_PX / max(self.half.shape), 1)
        size = (max(int(n * shrink) // 32 * 32, 32) for n in self.half.shape[::-1])
        return resized(self.relative, *size) / np.float32(1000)


class Baseline:
    """What the earlier picture of a pair is needed for, in a fraction of a `Pyramid`'s space."""

    def __init__(self, pyramid: Pyramid) -> None:
        self.half, self.coarse = pyramid.half, pyramid.coarse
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


def drift(before: Floats, after: Floats) -> Floats:
    """How far the load has moved between two `coarse` pictures: (x, y) in shares of their size.

    Phase correlation suggests drifts, but two grains of one kind match each other too. The true
    drift is the one that finds again most of what has left its place.
    """
    low, high = _envelope(after)
    size = np.array(before.shape[::-1])
    y, x = np.nonzero(np.abs(before) > _FAINT)
    things = before[y, x]

    def missing(step: Floats) -> Floats:
        """For each thing, how much of it is not at that step from its place."""
        to_x, to_y = x + step[0], y + step[1]
        seen = (to_x >= 0) & (to_y >= 0) & (to_x < size[0]) & (to_y < size[1])
        there = to_y % size[1], to_x % size[0]
        lacking = np.where(
            things < 0, low[there] - _FOUND_AGAIN * things, _FOUND_AGAIN * things - high[there]
        )
        return np.where(seen, np.maximum(lacking, 0), _OUT_OF_VIEW * np.abs(things))

    left = missing(np.zeros(2, int))
    if left.sum() <= _STILL * np.abs(things).sum() + 0.2:
        return np.zeros(2)
    cross = np.fft.rfft2(after) * np.fft.rfft2(before).conj()
    match = np.fft.fftshift(np.fft.irfft2(cross / (np.abs(cross) + np.abs(cross).mean())))
    peaks = np.argwhere(match == cv2.dilate(match, np.ones((5, 5), np.uint8)))
    steps = peaks[np.argsort(-match[tuple(peaks.T)])[:_CANDIDATES], ::-1] - size // 2
    costs = [
        np.minimum(left, missing(s)).sum() / left.sum() + _DISTANCE_COST * np.hypot(*s / size)
        for s in steps
    ]
    return np.asarray(steps[np.argmin(costs)] / size) if min(costs) < _WORST_DRIFT else np.zeros(2)


def _envelope(relative: Floats) -> tuple[Floats, Floats]:
    """The least and the most within a pixel of each place: room for a slight misfit."""
    square = np.ones((3, 3), np.uint8)
    return cv2.erode(relative, square), cv2.dilate(relative, square)


def shifted(picture: Floats, shift: Floats) -> Floats:
    """Moved by a drift."""
    size = picture.shape[1::-1]
    return cv2.warpAffine(picture, np.c_[np.eye(2), shift * size], size) if shift.any() else picture


def _changed_windows(
    before: Baseline, after: Pyramid, shift: Floats
) -> list[tuple[int, int, int, int]]:
    """Parts of the small picture, as left, top, right, bottom, where something has appeared."""
    low, high = _envelope(shifted(_relative(before.half), shift))
    beyond = cv2.max(
        cv2.subtract(low, after.relative, low), cv2.subtract(after.relative, high, high), low
    )
    noise = float(np.median(np.abs(np.diff(after.relative[::8], axis=1))))
    marked = cv2.compare(beyond, max(2 * noise, _LEAST_CHANGE), cv2.CMP_GT)
    solid = cv2.compare(cv2.blur(marked, (5, 5)), _SOLID, cv2.CMP_GT)
    height, width = after.small.shape[:2]
    cells = np.zeros((height // _CELL + 1, width // _CELL + 1), np.uint8)
    y, x = np.divmod(np.flatnonzero(solid), solid.shape[1])
    cells[y * 2 // _CELL, x * 2 // _CELL] = 1
    stats = cv2.connectedComponentsWithStats(cv2.dilate(cells, np.ones((5, 5), np.uint8)))[2][1:]
    if (stats[:, 2] * stats[:, 3]).sum() > _MOSTLY_CHANGED * cells.size:
        return [(0, 0, width, height)]
    return [(x, y, x + w, y + h) for x, y, w, h in (stats[:, :4] * _CELL).tolist()]


def _around(picture: Picture, box: Floats, margin: float) -> tuple[Picture, int, int]:
    left, top = np.maximum(box[:2] - margin, 0).astype(int).tolist()
    right, bottom = np.maximum(box[2:] + margin + 1, 0).astype(int).tolist()
    return picture[top:bottom, left:right], left, top


def _lay_there(
    before: Baseline, after: Pyramid, box: Floats, offset: Floats, detector: Detector
) -> bool:
    """Whether the earlier picture has this grain, `offset` away from where it is now."""
    earlier, side = box - np.tile(offset, 2), float((box[2:] - box[:2]).max())
    now = _around(after.half, box / 2, 1)[0]
    then = _around(before.half, earlier / 2, 2 + side / 8)[0]
    if not then.size or not now.size or then.std() < _BLANK * now.std():
        return False
    fits = all(a >= b for a, b in zip(then.shape, now.shape, strict=True))
    if fits and cv2.matchTemplate(then, now, cv2.TM_CCOEFF_NORMED).max() > _IDENTICAL:
        return True
    # Dust may have landed on it since, or it was cut by the frame: ask the detector.
    margin, low = max(side / 2, 16), detector.about.min_score / 2
    rows, first = before.rows(int(earlier[1] - margin), int(earlier[3] + margin))
    window, left, top = _around(rows, earlier - (0, first, 0, first), margin)
    found = detector.verified(window, detector.proposals(window, low), low).moved(left, top + first)
    return bool((overlaps(earlier[None], found.boxes)[3] > _SAME_GRAIN_IOU).any())


def new_grains(
    before: Baseline,
    after: Pyramid,
    shift: Floats,
    detector: Detector,
    min_score: float | None = None,
) -> Grains:
    """The grains of `after` that `before` lacks. Only what changed is shown to the detector."""
    size = np.array(after.small.shape[1::-1])
    parts = []
    for left, top, right, bottom in _changed_windows(before, after, shift):
        parts.append(
            detector.proposals(after.small[top:bottom, left:right], min_score).moved(left, top)
        )
    found = distinct(
        detector.verified(after.picture, after.enlarged(Grains.joined(parts)), min_score)
    )
    offsets = [shift * size, np.zeros(2)] if shift.any() else [np.zeros(2)]
    origins = found.centres / after.scale[:2] - offsets[0]
    found = found[((origins >= 0) & (origins <= size)).all(1)]  # not those that drifted into view
    old = [
        any(_lay_there(before, after, box, o, detector) for o in offsets)
        for box in found.boxes / after.scale
    ]
    return found[~np.array(old, bool)]
