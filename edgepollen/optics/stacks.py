"""Focus stacks: one picture that is sharp all over, and the sharpest plane of each place."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from edgepollen.errors import PictureError
from edgepollen.pictures.pixels import detail, in_grey
from edgepollen.records import Floats, Picture

_CELL = 8  # px: sharpness is kept for each cell of each plane


@dataclass(frozen=True)
class Fused:
    """A stack, after one pass over its planes."""

    picture: Picture
    sharpness: list[Floats]

    def sharpest_plane(self, box: Floats) -> int:
        """For the grain in this box, counted from 0."""
        x0, y0, x1, y1 = np.maximum(box / _CELL, 0).astype(int).tolist()
        return int(np.argmax([plane[y0 : y1 + 1, x0 : x1 + 1].sum() for plane in self.sharpness]))


def _same_field(a: Floats, b: Floats) -> bool:
    a, b = (cv2.GaussianBlur(x, (0, 0), 1.5) - cv2.GaussianBlur(x, (0, 0), 6) for x in (a, b))
    return (
        min(np.abs(a).max(), np.abs(b).max()) < 8
        or float(np.corrcoef(a.ravel(), b.ravel())[0, 1]) > 0.3
    )


def fuse(planes: Iterable[Picture]) -> Fused:
    """Each place from the plane in which it is sharpest. Holds one plane at a time."""
    fused = best = earlier = np.zeros(0)
    sharpness: list[Floats] = []
    for number, plane in enumerate(planes, 1):
        if sharpness and plane.shape != fused.shape:
            raise PictureError(f"plane {number} of the stack has another size than the first")
        grey = in_grey(plane)
        cells = [max(n // _CELL, 1) for n in grey.shape[::-1]]
        energy, coarse = (
            cv2.resize(x, cells, interpolation=cv2.INTER_AREA) for x in (detail(grey), grey)
        )
        around = cv2.resize(cv2.GaussianBlur(energy, (0, 0), 1.5), grey.shape[::-1])
        if not sharpness:
            fused, best = plane.copy(), around
        elif _same_field(earlier, coarse.astype(np.float32)):
            cv2.copyTo(plane, (around > best).view(np.uint8), fused)
            np.maximum(best, around, out=best)
        else:
            raise PictureError(
                f"plane {number} shows another field than the one before, so this is no focus"
                " stack; give the pictures one by one, a file's pages as NAME#z1, NAME#z2…"
            )
        sharpness.append(energy)
        earlier = coarse.astype(np.float32)
    return Fused(fused, sharpness)
