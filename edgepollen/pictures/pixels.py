"""From the numbers in a file to the picture that a viewer shows."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgepollen.records import Picture

MOST_PIXELS = 150_000_000  # decoded at once; a larger TIFF is read band by band


def white_level(samples: NDArray[Any]) -> float:
    """The value of full white. Cameras store 10, 12 or 14 bits in 16 without saying so."""
    if samples.dtype == np.uint8:
        return 255.0
    top = float(np.nanmax(samples))
    if samples.dtype.kind in "fb" and top <= 1:
        return 1.0
    return next((2.0**bits - 1 for bits in (8, 10, 12, 14, 16) if top < 2**bits), top)


def as_bytes(samples: NDArray[Any], white: float | None = None) -> Picture:
    """8 bits a sample."""
    if samples.dtype == np.uint8:
        return samples
    usable = samples if samples.dtype == np.uint16 else np.nan_to_num(samples.astype(np.float32))
    return cv2.convertScaleAbs(usable, alpha=255 / (white or white_level(samples)))


def in_grey(picture: Picture) -> Picture:
    """One channel, whatever came in."""
    return picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)


def in_colour(picture: Picture) -> Picture:
    """Three channels, whatever came in."""
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB) if picture.ndim == 2 else picture


def opaque(samples: NDArray[Any]) -> NDArray[Any]:
    """Without its alpha channel. What is wholly transparent turns black, like a field stop."""
    if samples.ndim == 2 or samples.shape[2] == 3:
        return samples
    if samples.shape[2] == 1:
        return samples[..., 0]
    colour = samples[..., 0] if samples.shape[2] == 2 else samples[..., :3]
    colour = np.array(colour)
    if (hidden := samples[..., -1] == 0).any() and not hidden.all():  # all 0: mere padding
        colour[hidden] = 0
    return colour


def upright(samples: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Turned as the EXIF or TIFF orientation, 1 to 8, says."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return np.ascontiguousarray(samples)


def resized(picture: Picture, width: int, height: int) -> Picture:
    """Resize without aliasing. Halving is OpenCV's fast case, so it does most of the way."""
    while picture.shape[1] >= 2 * width and picture.shape[0] >= 2 * height:
        rows, columns = picture.shape[0] // 2, picture.shape[1] // 2
        even = picture[: 2 * rows, : 2 * columns]
        picture = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
    if picture.shape[:2] == (height, width):
        return picture
    # The plain kind rounds differently on ARM, and a doubtful grain would then count differently.
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_LINEAR_EXACT)


def zoomed(picture: Picture, zoom: float) -> Picture:
    """Larger or smaller, in the same proportions."""
    return resized(picture, *(max(round(n * zoom), 1) for n in picture.shape[1::-1]))


def reduced(picture: Picture, longest_px: int) -> Picture:
    """With no side longer than this."""
    return zoomed(picture, min(longest_px / max(picture.shape[:2]), 1))
