"""Which grains landed between two pictures of the tape.

Nothing is remembered but the earlier picture, so a restart cannot make a grain count twice. What
lies on the tape may have drifted with it; dirt on the sensor has not. A grain is new only if the
earlier picture lacks it in both places.
"""

import functools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edgepollen.records import Floats, Grains, Picture
from edgepollen.vision.boxes import distinct, overlaps
from edgepollen.vision.crops import in_grey, resized
from edgepollen.vision.detector import Detector

_COARSE_PX = 512  # the longer side at which drift is measured, at most
_CELL = 16  # px at the detector's scale: change is noted cell by cell


@dataclass(frozen=True)
class Sight:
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
        """Each place of `half` against the ground around it: 0 on empty tape, -1 on black."""
        height, width = self.half.shape
        ground = cv2.medianBlur(resized(self.half, max(width // 16, 1), max(height // 16, 1)), 7)
        ground = cv2.resize(ground.astype(np.float32), (width, height))
        return np.asarray((self.half - ground) / np.maximum(ground, 60))

    @functools.cached_property
    def coarse(self) -> Floats:
        """`relative`, at a size that transforms fast."""
        shrink = min(_COARSE_PX / max(self.half.shape), 1)
        return resized(
            self.relative, *(max(int(n * shrink) // 32 * 32, 32) for n in self.half.shape[::-1])
        )


def drift(before: Floats, after: Floats) -> Floats:
    """How far the load has moved between two `coarse` pictures: (x, y) in shares of the picture's size."""
    spectra = [np.fft.rfft2(coarse) for coarse in (before, after)]
    cross = spectra[1] * spectra[0].conj()
    strength = np.abs(cross)
    match = np.fft.fftshift(np.fft.irfft2(cross / (strength + strength.mean() + 1e-12)))
    middle = np.array(match.shape[::-1]) // 2
    size = np.array(match.shape[::-1])
    still = match[middle[1], middle[0]]
    match[middle[1] - 1 : middle[1] + 2, middle[0] - 1 : middle[0] + 2] = 0  # the sensor's own dirt
    _, top, _, (x, y) = cv2.minMaxLoc(match)
    place = np.array([x, y])
    if top < max(7 * match.std(), 0.1 * still) or (np.abs(place - middle) > size * 0.4).any():
        return np.zeros(2)
    # Two grains of one kind match each other too. A true drift explains most of what is not still.
    moved = np.roll(before, (place - middle)[::-1], (0, 1))
    gone = before - np.clip(before, *_envelope(after))
    lost = moved - np.clip(moved, *_envelope(after))
    lost = np.roll(lost, (middle - place)[::-1], (0, 1))
    floor = 0.03
    vanished = np.maximum(np.abs(gone) - floor, 0)
    if np.minimum(vanished, np.maximum(np.abs(lost) - floor, 0)).sum() >= 0.5 * vanished.sum():
        return np.zeros(2)
    return np.asarray((place - middle) / size)


def _envelope(relative: Floats) -> tuple[Floats, Floats]:
    """The least and the most within a pixel of each place: room for a slight misfit."""
    square = np.ones((3, 3), np.uint8)
    return cv2.erode(relative, square), cv2.dilate(relative, square)


def shifted(picture: Floats, shift: Floats) -> Floats:
    """Moved by a drift."""
    size = picture.shape[1::-1]
    return cv2.warpAffine(picture, np.c_[np.eye(2), shift * size], size) if shift.any() else picture


def _changed_windows(before: Sight, after: Sight, shift: Floats) -> list[tuple[int, int, int, int]]:
    """Parts of the small picture, as left, top, right, bottom, where something has appeared."""
    low, high = _envelope(shifted(before.relative, shift))
    beyond = cv2.max(cv2.subtract(low, after.relative), cv2.subtract(after.relative, high))
    noise = float(np.median(np.abs(np.diff(after.relative[::8], axis=1))))
    marked = cv2.compare(beyond, max(2 * noise, 0.015), cv2.CMP_GT)  # type: ignore[call-overload]
    solid = cv2.compare(cv2.blur(marked, (5, 5)), 70, cv2.CMP_GT)  # type: ignore[call-overload]
    height, width = after.small.shape[:2]
    cells = np.zeros((height // _CELL + 1, width // _CELL + 1), np.uint8)
    y, x = np.divmod(np.flatnonzero(solid), solid.shape[1])
    cells[y * 2 // _CELL, x * 2 // _CELL] = 1
    stats = cv2.connectedComponentsWithStats(cv2.dilate(cells, np.ones((5, 5), np.uint8)))[2][1:]
    if (stats[:, 2] * stats[:, 3]).sum() > 0.6 * cells.size:
        return [(0, 0, width, height)]
    return [(x, y, x + w, y + h) for x, y, w, h in (stats[:, :4] * _CELL).tolist()]


def _around(picture: Picture, box: Floats, margin: float) -> tuple[Picture, int, int]:
    left, top = np.maximum(box[:2] - margin, 0).astype(int).tolist()
    right, bottom = np.maximum(box[2:] + margin + 1, 0).astype(int).tolist()
    return picture[top:bottom, left:right], left, top


def _lay_there(
    before: Sight, after: Sight, box: Floats, offset: Floats, detector: Detector
) -> bool:
    """Whether the earlier picture has this grain, `offset` away from where it is now."""
    earlier, side = box - np.tile(offset, 2), float((box[2:] - box[:2]).max())
    now = _around(after.half, box / 2, 1)[0]
    then = _around(before.half, earlier / 2, 2 + side / 8)[0]
    if not then.size or not now.size or then.std() < 0.2 * now.std():
        return False
    fits = all(a >= b for a, b in zip(then.shape, now.shape, strict=True))
    if fits and cv2.matchTemplate(then, now, cv2.TM_CCOEFF_NORMED).max() > 0.9:
        return True
    # Dust may have landed on it since, or it was cut by the frame: ask the detector.
    window, left, top = _around(before.small, earlier, max(side / 2, 16))
    low = detector.about.min_score / 2
    found = detector.judged(
        before.picture, before.enlarged(detector.proposals(window, low).moved(left, top)), low
    )
    earlier = earlier * before.scale
    return bool((overlaps(earlier[None], found.boxes)[3] > 0.45).any())


def new_grains(
    before: Sight, after: Sight, shift: Floats, detector: Detector, min_score: float | None = None
) -> Grains:
    """The grains of `after` that `before` lacks. Only what changed is shown to the detector."""
    size = np.array(after.small.shape[1::-1])
    parts = []
    for left, top, right, bottom in _changed_windows(before, after, shift):
        parts.append(
            detector.proposals(after.small[top:bottom, left:right], min_score).moved(left, top)
        )
    found = distinct(
        detector.judged(after.picture, after.enlarged(Grains.joined(parts)), min_score)
    )
    offsets = [shift * size, np.zeros(2)] if shift.any() else [np.zeros(2)]
    origins = found.centres / after.scale[:2] - offsets[0]
    found = found[((origins >= 0) & (origins <= size)).all(1)]  # not those that drifted into view
    old = [
        any(_lay_there(before, after, box, o, detector) for o in offsets)
        for box in found.boxes / after.scale
    ]
    return found[~np.array(old, bool)]
