"""Score the finding of grains instrument by instrument, with no scale given."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from edgepollen.pictures.files import read_picture
from edgepollen.pictures.pixels import in_colour, zoomed
from edgepollen.records import SPORE, Grains, Picture, View
from edgepollen.simulation.particles import Rng
from edgepollen.workflows.analyzer import Analyzer

from ..data.dirty import dirty_slide, eyepiece_photo
from ..data.sets import (
    FRAME_SETS,
    INSTRUMENTS,
    POLLEN,
    TEST_FOLDS,
    Frame,
    Part,
    instrument_frames,
    labelled_crops,
)
from ..data.stock import focus_stacks, real_stock, sharpest
from .detection import DetectionScores, detections, matched, score_detections

_NETTLE_UM, _BIRCH_UM = 14.0, 22.0
_GRAIN_PX = 40


def _scores(analyzer: Analyzer, frames: Sequence[Frame]) -> DetectionScores:
    found = [detections(analyzer, View(frame.picture, None)) for frame in frames]
    pollen = [frame.only(frame.classes == POLLEN) for frame in frames]
    return score_detections(found, pollen, analyzer.detector.about.min_score, inner=True)


def _mean(hits: list[bool]) -> float:
    return round(float(np.mean(hits)), 3)


def _spores_found(analyzer: Analyzer, frames: Sequence[Frame]) -> float:
    """The share of the spores of 20 px or more that are counted as spores."""
    hits = []
    for frame in frames:
        found: Grains = analyzer.find(View(frame.picture, None))
        taken = matched(found[found.rejected == SPORE].boxes, frame.boxes)
        large = np.flatnonzero((frame.boxes[:, 2:] - frame.boxes[:, :2]).max(1, initial=0) >= 20)
        hits += np.isin(large, taken).tolist()
    return _mean(hits)


def finding_trials(
    data: Path, analyzer: Analyzer, part: Part, left_out: Collection[str], composites: int
) -> Iterator[tuple[str, dict[str, object]]]:
    """With `left_out`, on all of those instruments alone; without, on one part of each."""
    instruments = left_out or INSTRUMENTS
    for name in (name for name in FRAME_SETS if name in instruments):
        frames = instrument_frames(data, name, None if left_out else part)
        lightings = ("_through", "_side") if name == "dry_tape" else ("",)
        for lit in lightings:
            if some := [frame for frame in frames if lit in frame.name]:
                more = {"spores_found": _spores_found(analyzer, some)} if name == "spores" else {}
                yield name + lit, vars(_scores(analyzer, some)) | more
    # Dirt and grounds come from one part of every instrument: few have enough of them.
    stock = real_stock(data, part)
    if left_out:
        stock = replace(stock, grains=real_stock(data, "training", left_out).grains)
    for title, composite in (("dirty slides", dirty_slide), ("eyepiece photos", eyepiece_photo)):
        frames = [composite(stock, np.random.default_rng([n, 1])) for n in range(composites)]
        yield f"{title}, composed", vars(_scores(analyzer, frames))


def _is_found(analyzer: Analyzer, crop: Picture, size_um: float, blur_um: float, rng: Rng) -> bool:
    """Alone on a ground like its own."""
    grain = in_colour(zoomed(crop, _GRAIN_PX / 0.9 / max(crop.shape[:2]))).astype(np.float32)
    ground = np.median(np.r_[grain[0], grain[-1], grain[:, 0], grain[:, -1]], axis=0)
    within = cv2.GaussianBlur(np.pad(np.ones(np.subtract(grain.shape[:2], 4)), 2), (0, 0), 1)
    picture = ground + np.pad((grain - ground) * within[..., None], [[60], [60], [0]])
    um_per_px = size_um / _GRAIN_PX
    if blur_um:
        picture = cv2.GaussianBlur(picture, (0, 0), blur_um / um_per_px)
    picture = np.clip(picture + rng.normal(0, 1, (*picture.shape[:2], 1)), 0, 255)
    return len(analyzer.analyze(picture.astype(np.uint8), um_per_px)) == 1


def defocus_trials(
    data: Path, analyzer: Analyzer, part: Part | None
) -> Iterator[tuple[str, dict[str, float]]]:
    """The share of grains that is found, in real planes out of focus and when blurred."""
    rng = np.random.default_rng(0)
    by_planes: dict[int, list[bool]] = {}
    for planes in focus_stacks(data, part):
        best = sharpest(planes)
        for number, plane in enumerate(planes):
            found = _is_found(analyzer, plane, _NETTLE_UM, 0, rng)
            by_planes.setdefault(abs(number - best), []).append(found)
    yield "nettles, by planes from the sharpest", {str(n): _mean(by_planes[n]) for n in range(6)}
    crops = [read_picture(path) for path, _ in labelled_crops(data / "pollen73s", TEST_FOLDS)]
    by_blur = {
        str(um): _mean([_is_found(analyzer, crop, _BIRCH_UM, um, rng) for crop in crops])
        for um in range(5)
    }
    yield "pollen73s at the size of birch, by Gaussian σ in µm", by_blur
