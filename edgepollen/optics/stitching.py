"""How far a microscope's stage moved between two pictures that overlap."""

import cv2
import numpy as np

from edgepollen.pictures.pixels import in_grey, reduced
from edgepollen.records import Floats, Picture

_LEAST_OVERLAP = 0.04  # of a picture's side
_MOST_ASIDE = 0.08  # of a picture's side, across the way


def texture(picture: Picture) -> Floats:
    """A small picture without its shading, which stays put while the stage moves."""
    small = reduced(in_grey(picture), 512).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(small, (0, 0), 0.6) - cv2.GaussianBlur(small, (0, 0), 5))


def stage_move(first: Floats, second: Floats) -> Floats | None:
    """Where the second `texture` begins in the first, in shares of its size, if they match.

    The move is along one side. Each is scored by the correlation of the whole overlap, so two
    grains that merely look alike do not match.
    """
    if first.shape != second.shape:
        return None
    size = np.array(first.shape[::-1])
    padded = tuple(2 * n for n in first.shape)

    def correlated(a: Floats, b: Floats) -> Floats:
        return np.fft.irfft2(np.fft.rfft2(a, padded) * np.fft.rfft2(b, padded).conj(), padded)

    inner = np.pad(np.ones(np.subtract(first.shape, 6)), 3)  # the filter is off at the very edge
    a, b = first * inner, second * inner
    energy = (correlated(a**2, inner) + correlated(inner, b**2)) / 2
    match = correlated(a, b) / (energy + 300)  # with too little to see, there is no match
    y, x = (np.abs(np.fft.fftfreq(n)) * 2 for n in padded)
    along, aside = np.maximum(y[:, None], x), np.minimum(y[:, None], x)
    match[(along > 1 - _LEAST_OVERLAP) | (aside > _MOST_ASIDE)] = 0
    _, best, _, place = cv2.minMaxLoc(match)
    return np.asarray(((np.array(place) + size) % (2 * size) - size) / size) if best > 0.8 else None
