"""What makes a picture unfit for counting. Each check raises `CycleError` with the cause."""

import cv2
import numpy as np

from edgepollen.errors import CycleError
from edgepollen.pictures.pixels import zoomed
from edgepollen.records import Floats

from .arrivals import Pyramid, shifted

_OVERLOADED = 0.4  # covered share of the view, at which too many grains hide each other
_BLURRED_UM = 5.0  # standard deviation of the sharpest edges; birch is 22 µm across
# Departures from the ground, in thousandths.
_THING = 150  # grains and dust are darker than this, and the tape's own texture is not
_FRINGE = 90  # a hologram's faint fringes
_THING_AMONG_FRINGES = 300  # even strong fringes stay under it
_BLACK = 12  # of 255: the brightest place of an unlit picture, with the sensor's noise
_LEAST_SLOPE = 0.008  # contrast to a pixel; with no steeper edge, there is nothing to judge by
_LEAST_DETAIL = 0.03  # contrast within a band of sizes; noise stays under it
_FEWEST_PIXELS = 30  # with detail; fewer cannot show a change
_SAME_PATTERN = 0.6  # the correlation from which two pictures show the same things
_FADED = 0.5  # of the earlier contrast: mist has taken the rest
_CLEARED = 2.0  # of the earlier contrast: mist has lifted, so the earlier picture was spoiled
_STILL_LOADED = 0.8  # of the earlier load: things have moved and not faded, if this much is there
_STILL_VISIBLE = 0.15  # of the coarse contrast; under it, mist and blur cannot be told apart
_FINE_LOST = 0.3  # of the coarse contrast's share: blur takes fine detail first, mist takes both


def _share_over(pyramid: Pyramid, thousandths: int) -> float:
    return float((np.abs(pyramid.relative[::2, ::2]) > thousandths).mean())


def covered(pyramid: Pyramid, *, fringes: bool) -> float:
    """The share of the view that holds something. Faint fringes disturb the next grains too."""
    return _share_over(pyramid, _FRINGE if fringes else _THING)


def check_load(pyramid: Pyramid, *, fringes: bool) -> None:
    """Only things hide grains altogether, and they are darker than fringes."""
    if _share_over(pyramid, _THING_AMONG_FRINGES if fringes else _THING) > _OVERLOADED:
        raise CycleError("overloaded", "grains hide each other on the tape; sample for less time")


def check_light(pyramid: Pyramid) -> None:
    """Even a dark field has specks that shine."""
    if cv2.blur(pyramid.half, (3, 3)).max() < _BLACK:
        raise CycleError("dead_light", "the picture is black; check the light and its wiring")


def _band(relative: Floats, fine: float, coarse: float) -> Floats:
    return np.asarray(
        cv2.GaussianBlur(relative, (0, 0), fine) - cv2.GaussianBlur(relative, (0, 0), coarse)
    )


def check_sharpness(pyramid: Pyramid, um_per_px: float) -> None:
    """A sharp edge gets much shallower when it is blurred; a blurred one does not."""
    step_um = um_per_px * pyramid.picture.shape[1] / pyramid.coarse.shape[1]
    slopes = []
    for picture in (pyramid.coarse, cv2.GaussianBlur(pyramid.coarse, (0, 0), 2.0)):
        slope = cv2.magnitude(cv2.Sobel(picture, -1, 1, 0), cv2.Sobel(picture, -1, 0, 1))
        slopes.append(float(slope[4:-4, 4:-4].max()) / 8)
    if slopes[1] > _LEAST_SLOPE:
        ratio = max(slopes[0] / slopes[1], 1.001)
        blur_px = np.sqrt(max(4 / (ratio**2 - 1) - 2.0, 0))  # less what sampling adds
        if blur_px * step_um > _BLURRED_UM:
            raise CycleError("lost_focus", "nothing in the picture is sharp; focus the lens again")


def check_unchanged(earlier: Floats, later: Floats, shift: Floats, *, same_place: bool) -> None:
    """What lay on the tape must still look as it did. Without `same_place`, it may be all gone."""
    kept, alike = [], []
    for step, fine, coarse in ((2, 1.5, 4.0), (1, 0.7, 1.6)):
        then, still = (_band(zoomed(p, 1 / step), fine, coarse) for p in (earlier, later))
        things = (np.abs(then) > _LEAST_DETAIL) & (shifted(np.ones_like(then), -shift) > 0.99)
        if things.sum() * step**2 < _FEWEST_PIXELS:
            return
        # Things on the tape have drifted; dirt on the sensor has not.
        then, still, followed = then[things], still[things], shifted(still, -shift)[things]
        now = np.where(np.abs(followed - then) < np.abs(still - then), followed, still)
        kept.append(float(then @ now / (then @ then)))
        alike.append(float(then @ now / (np.linalg.norm(then) * np.linalg.norm(now) + 1e-9)))
    if not same_place and alike[0] < _SAME_PATTERN:
        return
    if (
        kept[0] < _FADED
        and alike[0] < _SAME_PATTERN
        and np.abs(later).sum() > _STILL_LOADED * np.abs(earlier).sum()
    ):
        raise CycleError(
            "tape_slipped",
            "the tape has moved too far to tell old grains from new; check its tension",
        )
    if kept[0] > _STILL_VISIBLE and kept[1] < _FINE_LOST * kept[0]:
        raise CycleError("lost_focus", "what lay on the tape has become blurred; check the focus")
    if kept[0] < _FADED or (kept[0] > _CLEARED and alike[0] > _SAME_PATTERN):
        raise CycleError(
            "fog", "the contrast of what lay on the tape has changed; the glass is misted"
        )
