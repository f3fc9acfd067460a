"""Train the verifier: a small classifier that tells pollen from the detector's other proposals."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from torch import nn
from tqdm import trange

from edgepollen.pictures.pixels import resized
from edgepollen.records import Floats, Picture
from edgepollen.simulation.particles import Rng
from edgepollen.vision.boxes import overlaps
from edgepollen.vision.crops import in_context, turned
from edgepollen.vision.detector import MIN_PROPOSAL_SCORE, Detector

from ..data.augmentation import log_uniform
from ..data.composites import Stock, optical_scene
from .backbone import Embedding, train_backbone, usual_stages

ARCHITECTURE = "mobilenetv4_conv_small.e2400_r224_in1k"
SIDE = 64
CLASSES = ("other", "pollen")

Scene = tuple[
    Picture, Floats, float
]  # with its true boxes, and the zoom at which the detector sees it


def optical_scenes(stock: Stock, count: int, rng: Rng) -> Iterator[Scene]:
    """Finer than the detector sees them, as a microscope's frames are."""
    for _ in trange(count, desc="scenes", mininterval=10):
        grain_px = log_uniform(rng, 20, 72)
        picture, boxes = optical_scene(stock, int(grain_px * 5), rng, grain_px)
        yield (
            np.ascontiguousarray(picture),
            boxes.astype(np.float32),
            min(log_uniform(rng, 17, 45) / grain_px, 1),
        )


def cases(scenes: Iterable[Scene], detector: Detector) -> list[tuple[Picture, str]]:
    """Each proposal with the truth about it, and the grains that the detector missed."""
    found = []
    for picture, truth, zoom in scenes:
        size = np.array(picture.shape[1::-1])
        shown = np.round(size * zoom).astype(int)
        boxes = detector.proposals(
            resized(picture, *shown.tolist()), MIN_PROPOSAL_SCORE / 2
        ).boxes * np.tile(size / shown, 2)
        i, j, _, iou = overlaps(boxes, truth)
        best = np.zeros(len(boxes))
        np.maximum.at(best, i, iou)
        centres = (truth[:, :2] + truth[:, 2:]) / 2
        missed = ((centres > 0) & (centres < size)).all(1) & ~np.isin(
            np.arange(len(truth)), j[iou >= 0.5]
        )
        found += [(in_context(picture, box, SIDE).copy(), "other") for box in boxes[best < 0.4]]
        found += [
            (in_context(picture, box, SIDE).copy(), "pollen")
            for box in (*boxes[best >= 0.5], *truth[missed])
        ]
    return found


def train_verifier(
    examples: list[tuple[Picture, str]],
    vary: Callable[[Picture, Rng], Picture],
    *,
    steps: int,
    seed: int,
    work: Path,
) -> nn.Module:
    """A classifier of RGB from 0 to 1 into `CLASSES`."""

    def view(square: Picture, _side: int, rng: Rng) -> Picture:
        return vary(turned(square, int(rng.integers(8))), rng)

    squares, truth = zip(*examples, strict=True)
    embedding = Embedding(ARCHITECTURE, SIDE, pretrained=True)
    return train_backbone(
        embedding, squares, truth, usual_stages(view, steps, 6e-4), seed=seed, work=work
    )
