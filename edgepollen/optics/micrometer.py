"""The scale of a microscope, from a picture of a stage micrometer."""

import cv2
import numpy as np

from edgepollen.errors import PictureError
from edgepollen.pictures.pixels import in_grey
from edgepollen.records import Floats, Picture


def _profile(x: Floats, y: Floats, ink: Floats, angle: float) -> Floats:
    """The ink, summed along lines that lie across this direction."""
    along = x * np.cos(angle) + y * np.sin(angle)
    return np.bincount((along - along.min() + 2.5).astype(int), ink, int(np.ptp(along)) + 6)


def line_spacing_px(picture: Picture) -> tuple[float, int]:
    """The distance between neighbouring lines, and over how many lines it was measured."""
    grey = in_grey(picture)
    ground = cv2.medianBlur(cv2.resize(grey, (96, 96), interpolation=cv2.INTER_AREA), 15)
    ink = cv2.absdiff(grey, cv2.resize(ground, grey.shape[::-1]))
    y, x = np.nonzero(ink > max(cv2.threshold(ink, 0, 255, cv2.THRESH_OTSU)[0], 10))
    weights, thin = ink[y, x].astype(float), np.s_[:: max(len(x) // 30_000, 1)]
    nothing = PictureError(
        "no evenly spaced lines found; show at least five lines of the micrometer, in focus"
    )
    if len(x) < 50:
        raise nothing
    angle = 0.0
    for turns in (np.arange(0.25, 180, 1.0), np.arange(-1, 1, 0.05)):
        angles = angle + np.radians(turns)
        # The ruler's lines make many steps in the profile; its one long base line makes two.
        steps = [
            np.abs(
                np.diff(np.convolve(_profile(x[thin], y[thin], weights[thin], a), (1, 2, 1)))
            ).sum()
            for a in angles
        ]
        angle = float(angles[np.argmax(steps)])
    profile = np.convolve(_profile(x, y, weights, angle), (1, 2, 1))
    low, high = np.percentile(profile[profile > 0], 5), np.percentile(profile, 95)
    edges = (
        np.flatnonzero(
            np.diff(
                profile
                > (low if profile.all() or (profile > 0).mean() > 0.9 else 0) * 0.7 + high * 0.3
            )
        )
        + 1
    )
    centres = np.array(
        [
            np.average(np.arange(a, b), weights=profile[a:b])
            for a, b in edges[: len(edges) // 2 * 2].reshape(-1, 2)
        ]
    )
    if len(centres) < 5:
        raise nothing
    gaps = np.diff(centres)
    even = np.abs(gaps / np.median(gaps) - 1) < 0.12
    if even.mean() < 0.7:
        raise nothing
    return float(gaps[even].mean()), int(even.sum()) + 1
