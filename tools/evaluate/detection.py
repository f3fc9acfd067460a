"""Score a detector on labelled frames, through the device's own code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgepollen.records import Floats, Grains, View
from edgepollen.vision.boxes import overlaps
from edgepollen.workflows.analyzer import Analyzer

from ..data.sets import Frame

LOWEST_SCORE = 0.02  # for the precision-recall curve


@dataclass(frozen=True)
class DetectionScores:
    """mAP50 is over all scores; the rest is at the default score. None where there is no truth."""

    frames: int
    true: int
    counted: int
    map50: float | None
    precision: float | None
    recall: float | None
    count_error: float | None  # (counted − true) ÷ true
    size_error: float | None  # mean of |found ÷ true − 1| of the box's mean side
    false_per_frame: float


def matched(found: Floats, truth: Floats) -> Floats:
    """For each box, best scored first, the true box that it takes at an IoU of 0.5, or -1."""
    taken, free = np.full(len(found), -1), np.ones(len(truth), bool)
    i, j, _, iou = overlaps(found, truth)
    for pair in np.lexsort((-iou, i)):
        if iou[pair] >= 0.5 and taken[i[pair]] < 0 and free[j[pair]]:
            taken[i[pair]], free[j[pair]] = j[pair], False
    return taken


def average_precision(scores: Floats, hits: Floats, true: int) -> float:
    """As COCO has it: the precision's upper envelope at 101 recalls."""
    found = np.cumsum(hits[np.argsort(-scores, kind="stable")])
    precision = np.maximum.accumulate((found / np.arange(1, len(found) + 1))[::-1])[::-1]
    return float(np.r_[precision, 0][np.searchsorted(found / true, np.linspace(0, 1, 101))].mean())


def _at_edge(boxes: Floats, frame: Frame) -> Floats:
    return np.asarray(
        ((boxes[:, :2] < 2) | (boxes[:, 2:] > np.array(frame.picture.shape[1::-1]) - 2)).any(1)
    )


def score_detections(
    found: Sequence[Grains],
    frames: Sequence[Frame],
    min_score: float,
    names: Sequence[str] = (),
    *,
    inner: bool = False,
) -> DetectionScores:
    """With `inner`, grains that the frame cuts are left out: labels differ on them."""
    rows, truths = [np.zeros((0, 4))], []
    for grains, frame in zip(found, frames, strict=True):
        ignored = _at_edge(frame.boxes, frame) & inner
        for kind in range(max(len(names), 1)):
            own = grains[grains.taxa == names[kind]] if len(names) > 1 else grains
            real = (frame.classes == kind) | (len(names) <= 1)
            taken = matched(own.boxes, frame.boxes[real])
            skipped = np.where(
                taken >= 0, np.r_[ignored[real], False][taken], _at_edge(own.boxes, frame) & inner
            )
            sizes = np.r_[(frame.boxes[real, 2:] - frame.boxes[real, :2]).mean(1), 1][taken]
            rows.append(
                np.c_[own.scores, taken >= 0, np.full(len(own), kind), own.sides.mean(1) / sizes][
                    ~skipped
                ]
            )
            truths += [kind] * int((real & ~ignored).sum())
    scores, hits, kinds, ratios = np.concatenate(rows).T
    precisions = [
        average_precision(scores[kinds == k], hits[kinds == k], truths.count(k))
        for k in set(truths)
    ]
    counted, right = scores >= min_score, (scores >= min_score) & (hits > 0)

    def share(part: float, whole: float) -> float | None:
        return round(float(part / whole), 4) if whole else None

    return DetectionScores(
        len(frames),
        len(truths),
        int(counted.sum()),
        share(sum(precisions), len(precisions)),
        share(right.sum(), counted.sum()),
        share(right.sum(), len(truths)),
        share(counted.sum() - len(truths), len(truths)),
        share(np.abs(ratios[right] - 1).sum(), right.sum()),
        round(float((counted & ~right).sum() / len(frames)), 3),
    )


def detections(analyzer: Analyzer, view: View) -> Grains:
    """What `analyze` would print with the lowest score, best first, without crops."""
    found = analyzer.detector.find(view.picture, view.um_per_px, LOWEST_SCORE)
    return replace(analyzer.describe(view, found).pollen, crops=None)
