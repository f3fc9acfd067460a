"""Train on tiles and crops, quantize, and score the int8 files on slides that were kept apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import torch

from edgepollen.errors import SettingError
from edgepollen.pictures.files import find_pictures, read_picture
from edgepollen.pictures.pixels import in_colour, resized
from edgepollen.records import Picture
from edgepollen.simulation.particles import Rng
from edgepollen.taxa.namer import load_namer
from edgepollen.vision.crops import turned
from edgepollen.vision.detector import Detector
from edgepollen.vision.network import Description

from ..convert.checkpoints import read_checkpoint, yolo_of
from ..convert.conversion import CALIBRATION, FloatNetwork, convert_classifier, convert_detector
from ..convert.graphs import RawYolo
from ..data.augmentation import log_uniform, relit
from ..data.labels import Labels, labelled_pictures
from ..data.sets import Frame
from ..data.windows import flipped, framed, window_of
from ..evaluate.detection import LOWEST_SCORE, DetectionScores, score_detections
from ..evaluate.naming import NamingScores, score_names
from ..train.backbone import ARCHITECTURE
from ..train.classifier import Classifier, Embedding, Examples, train_classifier, usual_stages
from ..train.detector import narrow_yolo, train_detector
from ..train.distributed import on_rank_zero
from .carrying import Carried, stamp
from .tiles import read_crops, taxa_in

_CLASSIFIER_PX = 64
_EMPTY_SHARE = 0.05  # of the training pictures are backgrounds
_MOST_TUNED_ON = 400


@dataclass(frozen=True)
class Budget:
    """Of a training. Each process takes `batch` pictures a step."""

    steps: int
    batch: int
    seed: int = 0


def _frame(file: Path, labels: Labels | None = None) -> Frame:
    picture = in_colour(read_picture(file))
    boxes = labels.boxes(picture.shape[1::-1]) if labels else np.zeros((0, 4), np.float32)
    return Frame(picture, boxes, np.zeros(len(boxes), int))


def _part(tiles: Path, part: str) -> list[tuple[Path, Labels | None]]:
    named = labelled_pictures(tiles).items()
    if not (found := [pair for name, pair in named if name.startswith(f"{part}/")]):
        raise SettingError(
            f"{tiles}: no pictures in images/{part}; make the folder with `paired tile`"
        )
    return list(found)


def _empty(tiles: Path, part: str) -> list[tuple[Path, Labels | None]]:
    folder = tiles / "backgrounds" / part
    return [(file, None) for file in find_pictures([folder])] if folder.exists() else []


def _scores(detector: Detector, frames: Sequence[Frame], *least: float) -> list[DetectionScores]:
    found = [detector.find(frame.picture, None, LOWEST_SCORE) for frame in frames]
    return [score_detections(found, frames, score, inner=True) for score in least]


def _shipped(checkpoint: Path, tiles: Path, side: int, out: Path) -> dict[str, DetectionScores]:
    """With the least score that does best on the tuning slides."""
    val, test = (
        [_frame(*pair) for pair in _part(tiles, p) + _empty(tiles, p)] for p in ("val", "test")
    )
    yolo, some = yolo_of(read_checkpoint(checkpoint)), val[:: len(val) // _MOST_TUNED_ON + 1]
    about = Description(
        1,
        "detector",
        Carried.of(tiles).mode,
        ("pollen",),
        largest_px=max(0.75 * side, 96),
        uncut_boxes=True,
    )
    trials = np.arange(0.05, 0.9, 0.05).round(2).tolist()
    scores = _scores(Detector(FloatNetwork(RawYolo(yolo), about, side)), some, *trials)
    f1 = [(s.recall or 0) * s.true / max(s.true + s.counted, 1) for s in scores]
    about = msgspec.structs.replace(about, min_score=trials[int(np.argmax(f1))])
    convert_detector(yolo, some, about, out)
    detector = Detector(out, about.mode)
    return {p: _scores(detector, f, about.min_score)[0] for p, f in (("val", val), ("test", test))}


def make_detector(
    tiles: Path, synthetic: Sequence[Path], out: Path, work: Path, budget: Budget, width: float
) -> dict[str, DetectionScores]:
    """A one-class YOLOv8. Returns its scores on `val` and on `test`."""
    lessons = [pair for folder in (tiles, *synthetic) for pair in _part(folder, "train")]
    empty, side = _empty(tiles, "train"), -(-max(read_picture(lessons[0][0]).shape[:2]) // 32) * 32

    def scene(rng: Rng) -> Frame:
        among = empty if empty and rng.random() < _EMPTY_SHARE else lessons
        frame = _frame(*among[rng.integers(len(among))])
        view = window_of(frame, log_uniform(rng, 0.9, 1.25), side, rng)
        picture = relit(view.picture, rng) * view.picture.any(2, keepdims=True)
        return flipped(framed(replace(view, picture=picture), rng), rng)

    torch.manual_seed(budget.seed)
    work /= on_rank_zero(stamp, tiles, *synthetic, budget, width)
    checkpoint = train_detector(narrow_yolo(width), scene, rate=4e-3, work=work, **vars(budget))
    return on_rank_zero(_shipped, checkpoint, tiles, side, out)


def make_classifier(tiles: Path, out: Path, work: Path, budget: Budget) -> dict[str, NamingScores]:
    """A MobileNetV3 for the taxa of the carried boxes. Returns its scores on `val` and `test`."""
    if len(taxa := taxa_in(tiles)) < 2:
        raise SettingError(
            f"{tiles}: a classifier needs two or more taxa; label the slides with a pack"
        )
    train, val, test = (
        [pair for pair in read_crops(tiles, part) if pair[1] in taxa]
        for part in ("train", "val", "test")
    )
    if not val or not test:
        raise SettingError(
            f"{tiles}: the tuning and the test slides each need a grain of these taxa"
        )

    def view(crop: Picture, side: int, rng: Rng) -> Picture:
        top, left, bottom, right = (rng.uniform(0, 0.07, 4) * np.tile(crop.shape[:2], 2)).astype(
            int
        )
        part = in_colour(
            resized(crop[top : len(crop) - bottom, left : crop.shape[1] - right], side, side)
        )
        return relit(turned(part, int(rng.integers(8))), rng)

    def scores(named: list[tuple[Picture, str]]) -> NamingScores:
        crops, truth = zip(*named, strict=True)
        return score_names(load_namer(out).name_all(crops), truth, taxa)

    def shipped() -> dict[str, NamingScores]:
        about = Description(1, "classifier", Carried.of(tiles).mode, tuple(taxa))
        convert_classifier(
            model, val + train * (len(val) < CALIBRATION), about, _CLASSIFIER_PX, out
        )
        return {"val": scores(val), "test": scores(test)}

    model = train_classifier(
        Classifier(Embedding(ARCHITECTURE, _CLASSIFIER_PX, pretrained=True), taxa),
        Examples([crop for crop, _ in train], [taxon for _, taxon in train]),
        usual_stages(view, budget.steps, 1e-3, batch=budget.batch),
        seed=budget.seed,
        work=work / on_rank_zero(stamp, tiles / "crops", budget),
    )
    return on_rank_zero(shipped)
