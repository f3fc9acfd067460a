"""Square training views of a labelled frame.

A box covers the whole grain even where the view cuts it, so that the detector learns where the
centre of a cut grain lies.
"""

from dataclasses import replace

import cv2
import numpy as np

from edgepollen.pictures.pixels import resized
from edgepollen.records import Floats
from edgepollen.simulation.particles import Rng

from .sets import Frame


def _uncut(frame: Frame) -> Floats:
    """The frame's boxes, those that end at its edge grown outward to a square."""
    boxes = frame.boxes.copy()
    side = (boxes[:, 2:] - boxes[:, :2]).max(1, keepdims=True, initial=0)
    low = np.abs(boxes[:, :2]) < 2
    high = np.abs(boxes[:, 2:] - frame.picture.shape[1::-1]) < 2
    boxes[:, :2] = np.where(low, boxes[:, 2:] - side, boxes[:, :2])
    boxes[:, 2:] = np.where(high, boxes[:, :2] + side, boxes[:, 2:])
    return boxes


def window_of(frame: Frame, zoom: float, side: int, rng: Rng, on_a_box: float = 0.85) -> Frame:
    """A square of the frame at another scale. `on_a_box` is the chance that it is aimed at one."""
    size = np.array(frame.picture.shape[1::-1])
    span = np.minimum(side / zoom * rng.uniform(0.92, 1.08, 2), size).astype(int)
    corner = rng.uniform(0, size - span + 1)
    if len(frame.boxes) and rng.random() < on_a_box:
        corner = frame.boxes[rng.integers(len(frame.boxes)), :2] - rng.uniform(0, 0.8, 2) * span
    x, y = np.clip(corner, 0, size - span).astype(int)
    shown = np.where(span < size, side, np.clip(np.round(span * zoom), 1, side)).astype(int)
    part = resized(frame.picture[y : y + span[1], x : x + span[0]], *shown.tolist())
    border = cv2.BORDER_CONSTANT if len(frame.boxes) else cv2.BORDER_REFLECT
    picture = cv2.copyMakeBorder(part, 0, side - shown[1], 0, side - shown[0], border)
    boxes = (_uncut(frame) - (x, y, x, y)) * np.tile(shown / span, 2)
    in_view = (boxes[:, :2] < side).all(1) & (boxes[:, 2:] > 0).all(1)
    return Frame(picture, boxes, frame.classes).only(in_view)


def framed(frame: Frame, rng: Rng) -> Frame:
    """Add what a frame's edge may hold: lettering, black padding, a round field stop."""
    picture, side = frame.picture, len(frame.picture)
    if rng.random() < 0.06:
        text = f"{rng.choice([10, 20, 50, 80, 100, 600])} um"
        x, y = rng.integers(side * 3 // 4, size=2).tolist()
        ink, size = [int(rng.choice([0, 255]))] * 3, rng.uniform(0.4, 1.8)
        font, weight = cv2.FONT_HERSHEY_SIMPLEX, int(size * 2) + 1
        cv2.putText(picture, text, (x, y), font, size, ink, weight, cv2.LINE_AA)
        cv2.line(picture, (x, y + 8), (x + 90, y + 8), ink, 3)
    seen = np.ones((side, side), np.uint8)
    if rng.random() < 0.15:
        seen[side - rng.integers(40) :] = 0
        seen[:, side - rng.integers(40) :] = 0
    elif rng.random() < 0.06:
        radius = int(side * rng.uniform(0.5, 3))
        centre = int(side / 2 + (radius - side / 2) / 1.414)
        seen = cv2.circle(seen * 0, (centre, centre), radius, 1, -1)
    corners = np.clip(frame.boxes, 0, side).round().astype(int)
    shown = np.array([seen[y0:y1, x0:x1].sum() for x0, y0, x1, y1 in corners])
    areas = (frame.boxes[:, 2:] - frame.boxes[:, :2]).prod(1)
    return replace(frame, picture=picture * seen[..., None]).only(shown > 0.3 * areas)


def flipped(frame: Frame, rng: Rng) -> Frame:
    """A square frame in any of its eight positions."""
    picture, boxes, side = frame.picture, frame.boxes, len(frame.picture)
    if rng.random() < 0.5:
        picture = picture[:, ::-1]
        boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (side, 0, side, 0)
    if rng.random() < 0.5:
        picture, boxes = picture[::-1], boxes[:, [0, 3, 2, 1]] * (1, -1, 1, -1) + (0, side, 0, side)
    if rng.random() < 0.5:
        picture, boxes = picture.transpose(1, 0, 2), boxes[:, [1, 0, 3, 2]]
    return Frame(np.ascontiguousarray(picture), boxes.astype(np.float32), frame.classes)
