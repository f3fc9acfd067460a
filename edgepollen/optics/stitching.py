"""How far a microscope's stage moved between two pictures that overlap."""

import cv2
import numpy as np

from edgepollen.pictures.pixels import in_grey, zoomed
from edgepollen.records import Floats, Picture

_LEAST_OVERLAP = 0.04  # of a picture's side
_MOST_ASIDE = 0.08  # of a picture's side, across the way
_LONG_PX = 512  # of a frame's texture
_SHORT_PX = 128  # a long scan's texture keeps this much across, so that grains still show
_LONGEST_PX = 8192
_EDGE_PX = 3  # where the filter is off


def texture(picture: Picture) -> Floats:
    """A small picture without its shading, which stays put while the stage moves."""
    short, long = sorted(picture.shape[:2])
    zoom = min(max(_LONG_PX / long, _SHORT_PX / short), _LONGEST_PX / long, 1)
    small = zoomed(in_grey(picture), zoom).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(small, (0, 0), 0.6) - cv2.GaussianBlur(small, (0, 0), 5))


def stage_move(first: Floats, second: Floats) -> Floats | None:
    """Where the second `texture` begins in the first, in shares of its size, if they match.

    The move is along one side. Each is scored by the correlation of the whole overlap, so two
    grains that merely look alike do not match.
    """
    if first.shape != second.shape or min(first.shape) <= 4 * _EDGE_PX:
        return None
    size = np.array(first.shape[::-1])
    padded = tuple(2 * n for n in first.shape)

    def correlated(a: Floats, b: Floats) -> Floats:
        return np.fft.irfft2(np.fft.rfft2(a, padded) * np.fft.rfft2(b, padded).conj(), padded)

    inner = np.pad(np.ones(np.subtract(first.shape, 2 * _EDGE_PX)), _EDGE_PX)
    a, b = first * inner, second * inner
    energy = (correlated(a**2, inner) + correlated(inner, b**2)) / 2
    match = correlated(a, b) / (energy + 300)  # with too little to see, there is no match
    y, x = (np.abs(np.fft.fftfreq(n)) * 2 for n in padded)
    most_x, most_y = 1 - _LEAST_OVERLAP * np.minimum(_LONG_PX / size, 1)  # a long side needs less
    match[(y[:, None] > most_y) | (x > most_x) | (np.minimum(y[:, None], x) > _MOST_ASIDE)] = 0
    _, best, _, place = cv2.minMaxLoc(match)
    return np.asarray(((np.array(place) + size) % (2 * size) - size) / size) if best > 0.8 else None
