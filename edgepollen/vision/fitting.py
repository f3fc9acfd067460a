"""The box of the grain at which a person points."""

import cv2
import numpy as np

from edgepollen.records import Floats, Picture

from .crops import MARGIN, cut
from .detector import Detector
from .shape import outlines

_TYPICAL_UM = 30.0
_OFF_CENTRE = 0.42  # of a box's side: people point at a grain's inside
_ROUNDS = 4


def _proposed(
    detector: Detector, picture: Picture, point: Floats, um_per_px: float
) -> Floats | None:
    """A missed grain has mostly been proposed, and then been thought too doubtful."""
    found = detector.find(picture, um_per_px, min_score=0.0)
    under = (np.abs(found.centres - point) < _OFF_CENTRE * found.sides).all(1)
    return found.boxes[under][0] if under.any() else None


def _outlined(picture: Picture, point: Floats, typical_px: float) -> Floats:
    """From a box of the usual size, which closes in on the outline, or grows out to it."""
    usual = np.r_[point - typical_px / 2, point + typical_px / 2]
    box = usual + typical_px * np.array([-0.2, -0.2, 0.2, 0.2])
    for _ in range(_ROUNDS):
        corner = np.maximum(np.round(box[:2] - MARGIN * (box[2:] - box[:2])), 0)
        outline = outlines([cut(picture, box)])[0] + corner
        if cv2.contourArea(outline.astype(np.float32)) < (typical_px / 4) ** 2:
            return usual
        fitted = np.r_[outline.min(0), outline.max(0)]
        box = fitted + 0.08 * np.tile(fitted[2:] - fitted[:2], 2) * [-1, -1, 1, 1]
    return fitted if ((fitted[:2] < point) & (point < fitted[2:])).all() else usual


def fitted_box(
    detector: Detector, picture: Picture, point: Floats, typical_px: float, um_per_px: float | None
) -> Floats:
    """x0, y0, x1, y1 in a part of a frame, whose other grains are about `typical_px` across."""
    box = _proposed(detector, picture, point, um_per_px or _TYPICAL_UM / typical_px)
    return _outlined(picture, point, typical_px) if box is None else box
