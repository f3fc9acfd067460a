"""Which boxes overlap, in time proportional to their number."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgepollen.records import Floats, Grains

SAME_GRAIN_IOU = 0.5
_VOTE_POWER = 6  # of a score: the best boxes of a grain weigh most
_ROWS = 128  # compared at a time, which bounds the memory


def areas(boxes: Floats) -> Floats:
    """Of each box."""
    return np.asarray((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))


def overlaps(a: Floats, b: Floats) -> tuple[NDArray[Any], NDArray[Any], Floats, Floats]:
    """Every pair that meets: its row in `a`, its row in `b`, its shared area and its IoU."""
    # Sort b by band and then by x: what can meet a box lies in three short runs of that order.
    reach = float(max((x[:, 2:] - x[:, :2]).max(initial=1) for x in (a, b)))
    key_a, key_b = (np.floor(x[:, 1].astype(float) / reach) * 1e8 + x[:, 0] for x in (a, b))
    order = np.argsort(key_b)
    wanted = key_a[:, None] + np.array([-1e8, 0, 1e8])
    firsts, lasts = (np.searchsorted(key_b[order], wanted + side) for side in (-reach, reach))
    met = []
    for start in range(0, max(len(a), 1), _ROWS):
        first = firsts[start : start + _ROWS].ravel()
        counts = lasts[start : start + _ROWS].ravel() - first
        i = start + np.repeat(np.arange(len(first)) // 3, counts)
        j = order[np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)]
        sides = np.minimum(a[i, 2:], b[j, 2:]) - np.maximum(a[i, :2], b[j, :2])
        kept = (sides > 0).all(1)
        met.append((i[kept], j[kept], sides[kept].prod(1)))
    i, j, shared = (np.concatenate(parts) for parts in zip(*met, strict=True))
    return i, j, shared, shared / (areas(a)[i] + areas(b)[j] - shared)


def distinct(grains: Grains, *, nested: bool = True) -> Grains:
    """One box a grain: of those that cover the same grain, the best scored. Best first.

    With `nested`, a box that lies inside another covers the same grain, however small it is.
    """
    grains = grains[np.argsort(-grains.scores, kind="stable")]
    i, j, shared, iou = overlaps(grains.boxes, grains.boxes)
    area = areas(grains.boxes)
    same = (i < j) & (
        (iou > SAME_GRAIN_IOU) | nested & (shared > 0.8 * np.minimum(area[i], area[j]))
    )
    kept = [True] * len(grains)
    for better, worse in zip(i[same].tolist(), j[same].tolist(), strict=True):
        if kept[better]:
            kept[worse] = False
    return grains[np.array(kept, bool)]


def averaged(best: Grains, proposed: Grains) -> Grains:
    """Each box as the mean of all that were proposed for the same grain, weighed by score."""
    i, j, _, iou = overlaps(best.boxes, proposed.boxes)
    weights = proposed.scores[j].astype(float) ** _VOTE_POWER * (iou > SAME_GRAIN_IOU)
    sums = np.zeros((len(best), 4))
    np.add.at(sums, i, proposed.boxes[j] * weights[:, None])
    boxes = sums / np.bincount(i, weights, len(best))[:, None]
    return replace(best, boxes=boxes.astype(np.float32))


def without_parts(grains: Grains, sure_score: float) -> Grains:
    """Without what lies mostly inside a much larger, sure grain: a pine's air sacs, for one.

    A box around three or more surer grains is a clump, and goes instead.
    """
    i, j, shared, _ = overlaps(grains.boxes, grains.boxes)
    area, scores = areas(grains.boxes), grains.scores
    inside = (area[j] < 0.6 * area[i]) & (shared > 0.6 * area[j])
    surer = inside & (scores[j] >= np.maximum(scores[i], sure_score))
    dropped = np.bincount(i[surer], minlength=len(grains)) >= 3
    dropped[j[inside & (scores[i] >= sure_score) & ~dropped[i]]] = True
    return grains[~dropped]


def spans(length: int, most: int, overlap: int) -> Iterator[tuple[int, int, float, float]]:
    """Cover a length with equal pieces: start, end, and between which centres a piece answers.

    Neighbours both answer near their seam, so that no grain slips between them; `distinct` then
    keeps one of the two boxes.
    """
    count = max(-(-(length - overlap) // (most - overlap)), 1)
    size = length if count == 1 else -(-(length + (count - 1) * overlap) // count)
    for piece in range(count):
        start = (length - size) * piece // max(count - 1, 1)
        low = start + overlap * 0.4 if piece else -np.inf
        high = start + size - overlap * 0.4 if piece < count - 1 else np.inf
        yield start, start + size, low, high
