"""Which grains landed between two pictures of the tape, and how much of it could show one.

Nothing is remembered but the earlier picture, so a restart cannot make a grain count twice. What
lies on the tape may have moved with it; dirt on the sensor has not. A grain is new only if the
earlier picture lacks it in both places.
"""

import functools
from collections.abc import Callable

import cv2
import numpy as np

from edgepollen.records import Floats, Grains, Picture
from edgepollen.vision.boxes import distinct, overlaps
from edgepollen.vision.detector import Detector

from .motion import Motion, envelope
from .pyramid import Baseline, Mask, Pyramid, relative, stretched

_THING = 150  # thousandths: grains and dust depart further from the ground, and its texture less
_FRINGE = 90  # a hologram's faint fringes, which disturb the next grains too
_CELL = 16  # px at the detector's scale: change is noted cell by cell
_LEAST_CHANGE = 15.0  # thousandths; JPEG and rounding alone change less
_SOLID = 70  # of 255: over a quarter of a 5×5 patch has changed, which noise does not do
_MOSTLY_CHANGED = 0.6  # of the view; from here one window is faster than many
_FAINTEST = 0.02  # of a grain's contrast: less is not left of it in any mist
_BLANK = 0.2  # of it: in a place with less, the detector finds nothing
_IDENTICAL = 0.9  # the correlation at which the detector need not be asked
_SAME_GRAIN_IOU = 0.45  # two finds of one grain overlap more, and neighbours less
_WAS_THERE = 0.35  # of a grain's contrast, which a poor earlier picture still shows
_MOST_OF_IT = 0.8  # of a grain's area; dust under it takes less
_GRAIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # of `half`: 10 µm; less hides none
_LARGEST_PX = 100  # at the detector's scale: a larger grain may itself pass for an insect
# Of the tape under things, the share on which a grain is lost: see docs/figures.md.
_HIDDEN_BY_OLD, _HIDDEN_BY_NEW = 1.3, 0.8
_NEGLIGIBLE = 0.04  # under this share, what grains hide is within the error of its estimate


def things_in(relative: Floats, *, fringes: bool) -> Mask:
    """Where the tape is covered."""
    return np.asarray(np.abs(relative) > (_FRINGE if fringes else _THING)).view(np.uint8)


def _hiding(relative: Floats, *, fringes: bool) -> Mask:
    """Where it is covered by what can hide a grain."""
    things = things_in(relative, fringes=fringes)
    if fringes:
        return things
    filled = cv2.morphologyEx(things, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return cv2.morphologyEx(filled, cv2.MORPH_OPEN, _GRAIN)


def _around(picture: Picture, box: Floats, margin: float) -> tuple[Picture, int, int]:
    left, top = np.maximum(box[:2] - margin, 0).astype(int).tolist()
    right, bottom = np.maximum(box[2:] + margin + 1, 0).astype(int).tolist()
    return picture[top:bottom, left:right], left, top


def _beyond(earlier: Floats, later: Floats) -> Floats:
    """By how much each place departs from all that lay within a pixel of it."""
    low, high = envelope(earlier)
    return cv2.max(cv2.subtract(low, later, low), cv2.subtract(later, high, high), low)


class Change:
    """Two pictures of the tape, laid over each other. Its maps have the size of `after.half`."""

    def __init__(self, before: Baseline, after: Pyramid, motion: Motion) -> None:
        self.before, self.after, self.motion = before, after, motion
        self.unmoved = relative(before.half, before.blind)
        self.earlier = motion.moved(self.unmoved)
        self.noise = float(np.median(np.abs(np.diff(after.relative[::8], axis=1))))
        # What has moved into view was not seen before, so nothing can be said of it.
        self.unseen = motion.moved(stretched(before.blind, before.half.shape), outside=1)
        self.unseen |= stretched(after.blind, after.half.shape)

    @functools.cached_property
    def beyond(self) -> Floats:
        """How far each place departs from what lay there, in thousandths."""
        return _beyond(self.earlier, self.after.relative)

    def _windows(self) -> list[tuple[int, int, int, int]]:
        """Parts of the small picture, as left, top, right, bottom, where something has appeared."""
        marked = cv2.compare(self.beyond, max(2 * self.noise, _LEAST_CHANGE), cv2.CMP_GT)
        changed = cv2.compare(cv2.blur(marked, (5, 5)), _SOLID, cv2.CMP_GT)
        height, width = self.after.small.shape[:2]
        cells = np.zeros((height // _CELL + 1, width // _CELL + 1), np.uint8)
        y, x = np.divmod(np.flatnonzero(changed), changed.shape[1])
        cells[y * 2 // _CELL, x * 2 // _CELL] = 1
        wider = cv2.dilate(cells, np.ones((5, 5), np.uint8))
        stats = cv2.connectedComponentsWithStats(wider)[2][1:]
        if (stats[:, 2] * stats[:, 3]).sum() > _MOSTLY_CHANGED * cells.size:
            return [(0, 0, width, height)]
        return [(x, y, x + w, y + h) for x, y, w, h in (stats[:, :4] * _CELL).tolist()]

    def _covered_before(self, box: Floats, earlier: Floats) -> bool:
        """Whether a thing lay under nearly all of this grain, however poorly it was pictured."""
        now, then = (_around(p, box / 2, 0)[0] for p in (self.after.relative, earlier))
        if min(now.shape) < 3:
            return False
        now, then = (cv2.blur(p.astype(np.float32), (3, 3)) for p in (now, then))
        body = np.abs(now) > 0.4 * np.abs(now).max()
        return bool(body.any() and (then[body] / now[body] > _WAS_THERE).mean() > _MOST_OF_IT)

    def _seen_before(self, box: Floats, offset: Floats, detector: Detector) -> bool:
        """Whether the earlier picture has this grain, `offset` away from where it is now."""
        earlier, side = box - np.tile(offset, 2), float((box[2:] - box[:2]).max())
        now = _around(self.after.half, box / 2, 1)[0]
        then = _around(self.before.half, earlier / 2, 2 + side / 8)[0]
        if not then.size or not now.size or then.std() < _FAINTEST * now.std():
            return False
        fits = all(a >= b for a, b in zip(then.shape, now.shape, strict=True))
        if fits and cv2.matchTemplate(then, now, cv2.TM_CCOEFF_NORMED).max() > _IDENTICAL:
            return True
        if then.std() < _BLANK * now.std():
            return False
        # Dust may have landed on it since, or it was cut by the frame: ask the detector.
        margin, low = max(side / 2, 16), detector.about.min_score / 2
        rows, first = self.before.rows(int(earlier[1] - margin), int(earlier[3] + margin))
        window, left, top = _around(rows, earlier - (0, first, 0, first), margin)
        found = detector.verified(window, detector.proposals(window, low), low)
        boxes = found.moved(left, top + first).boxes
        return bool((overlaps(earlier[None], boxes)[3] > _SAME_GRAIN_IOU).any())

    def _is_old(self, box: Floats, offset: Floats, detector: Detector) -> bool:
        places = [(self.earlier, offset)]
        if not self.motion.still:
            places.append((self.unmoved, np.zeros(2)))
        return any(
            self._covered_before(box, earlier) or self._seen_before(box, step, detector)
            for earlier, step in places
        )

    def new_grains(
        self, detector: Detector, min_score: float | None, make_room: Callable[[], None]
    ) -> Grains:
        """Those that the earlier picture lacks. Only what changed is shown to the detector.

        `make_room` is called between the work of one network and that of the next.
        """
        after, size = self.after, np.array(self.after.small.shape[1::-1])
        parts = [
            detector.proposals(after.small[top:bottom, left:right], min_score).moved(left, top)
            for left, top, right, bottom in self._windows()
        ]
        proposed = after.enlarged(Grains.joined(parts))
        make_room()
        found = distinct(detector.verified(after.picture, proposed, min_score))
        make_room()
        boxes, centres = found.boxes / after.scale, found.centres / after.scale[:2]
        origins = self.motion.origins(centres, size)
        x, y = np.clip(centres // 2, 0, size // 2 - 1).astype(int).T
        large = (boxes[:, 2:] - boxes[:, :2]).max(1, initial=0) > _LARGEST_PX
        new = ((origins >= 0) & (origins <= size)).all(1) & (large | (self.unseen[y, x] == 0))
        for row in np.flatnonzero(new):
            new[row] = not self._is_old(boxes[row], centres[row] - origins[row], detector)
        return found[new]

    def share_seen(self, *, fringes: bool) -> float:
        """Of the picture, the share on which a grain that landed could be counted."""
        seen = self.unseen == 0
        if not seen.any():
            return 0.0
        old = _hiding(self.earlier, fringes=fringes)[seen] > 0
        new = (_hiding(self.after.relative, fringes=fringes)[seen] > 0) & ~old
        hidden = _HIDDEN_BY_OLD * old.mean() + _HIDDEN_BY_NEW * new.mean()
        return float(seen.mean() * (1 - hidden if hidden > _NEGLIGIBLE else 1))
