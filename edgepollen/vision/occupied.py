"""Most of a frame is empty ground. Find the parts that are not, and pack them into one picture."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from edgepollen.pictures.pixels import resized
from edgepollen.records import Floats, Grains, Picture

_MARGIN_PX = 16  # of ground around a thing
_MOSAIC_PX = 768  # wide
_MOST_SHARE = 0.9  # of the frame: over this, packing is not worth it


def occupied(small: Picture, size: Floats, known: Floats) -> Floats:
    """Boxes, in a frame of this size, around all that is unlike the ground in its reduction.

    The limit is just above the noise, so that the palest grain passes. Mere points, and what
    lies in the `known` boxes, are left out.
    """
    height, width = small.shape[:2]
    zoom = np.tile(size / (width, height), 2)
    ground = cv2.medianBlur(resized(small, max(width // 8, 1), max(height // 8, 1)), 9)
    unlike = cv2.absdiff(small, resized(ground, width, height))
    if unlike.ndim == 3:
        red, green, blue = cv2.split(unlike)
        unlike = cv2.max(cv2.max(red, green), blue)
    limit = np.clip(3 * np.median(unlike[::7, ::7]) + 1, 3, 7)
    marked = cv2.compare(unlike, float(limit), cv2.CMP_GT)
    for x0, y0, x1, y1 in (known / zoom).tolist():
        oval = (
            ((x0 + x1 - 1) / 2, (y0 + y1 - 1) / 2),
            ((x1 - x0) * 1.15 + 2, (y1 - y0) * 1.15 + 2),
            0,
        )
        cv2.ellipse(marked, oval, 0, -1)
    stats = cv2.connectedComponentsWithStats(marked)[2][1:]
    stats = stats[(stats[:, 2:4].max(1, initial=0) >= 3) & (stats[:, 4] >= 4)]
    boxes = np.c_[stats[:, :2], stats[:, :2] + stats[:, 2:4]] * zoom
    return np.clip(boxes + np.array([-1, -1, 1, 1]) * _MARGIN_PX, 0, np.tile(size, 2)).astype(int)


@dataclass(frozen=True)
class Mosaic:
    """Parts of a frame, side by side."""

    picture: Picture
    parts: Floats  # n × 4, in the frame
    owners: Floats  # for each 4 × 4 pixels of the picture, the row of its part, or -1
    moves: Floats  # n × 2, from the picture to the frame

    @staticmethod
    def of(frame: Picture, parts: Floats) -> "Mosaic | None":
        """None if it would be nearly as large as the frame."""
        # Beyond the frame lies black, from which the detector knows a cut grain.
        size = np.array(frame.shape[1::-1])
        rim = np.c_[parts[:, :2] == 0, parts[:, 2:] == size] * 8
        sides = -(-(parts[:, 2:] - parts[:, :2] + rim[:, :2] + rim[:, 2:]) // 4) * 4
        width = max(int(sides[:, 0].max(initial=0)), _MOSAIC_PX)
        places, x, y, height = np.zeros_like(sides), width, 0, 0
        for row in np.argsort(-sides[:, 1]).tolist():  # on shelves, tallest first
            if x + sides[row, 0] > width:
                x, y, height = 0, height, height + int(sides[row, 1])
            places[row], x = (x, y), x + int(sides[row, 0])
        if width * height > _MOST_SHARE * size.prod():
            return None
        picture = np.zeros((max(height, 4), width, *frame.shape[2:]), np.uint8)
        owners = np.full((len(picture) // 4, width // 4), -1, np.int32)
        moves = parts[:, :2] - rim[:, :2] - places
        for row, (x, y, across, down, left, top, dx, dy) in enumerate(
            np.c_[places, sides, parts[:, :2], rim[:, :2]].tolist()
        ):
            part = frame[top : top + down - dy, left : left + across - dx]
            picture[y + dy :, x + dx :][: len(part), : part.shape[1]] = part
            owners[y // 4 : (y + down) // 4, x // 4 : (x + across) // 4] = row
        return Mosaic(picture, parts, owners, moves)

    def in_frame(self, found: Grains, size: Floats) -> Grains:
        """The grains of the picture, but for those that the edge of their part cuts."""
        x, y = np.clip(found.centres // 4, 0, np.array(self.owners.shape[::-1]) - 1).astype(int).T
        found, rows = found[self.owners[y, x] >= 0], self.owners[y, x][self.owners[y, x] >= 0]
        boxes, parts = found.boxes + np.tile(self.moves[rows], 2), self.parts[rows]
        low = (boxes[:, :2] > parts[:, :2] + 2) | (parts[:, :2] == 0)
        high = (boxes[:, 2:] < parts[:, 2:] - 2) | (parts[:, 2:] == size)
        return replace(found, boxes=boxes.astype(np.float32))[(low & high).all(1)]
