"""Score the hologram models on simulated tapes of real grains. The distance is never given."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from edgepollen.errors import ModelError
from edgepollen.optics.hologram import HologramLens
from edgepollen.pictures.files import read_picture
from edgepollen.records import Picture
from edgepollen.simulation.particles import Rng, Sprite, droplet
from edgepollen.simulation.tape import TapeInView
from edgepollen.taxa.namer import PackNamer
from edgepollen.taxa.teaching import example_of, teach
from edgepollen.vision.backbone import Backbone
from edgepollen.vision.crops import cut
from edgepollen.workflows.analyzer import Analyzer

from ..data.cutouts import cut_out
from ..data.sets import Frame, labelled_crops
from ..data.tapes import IMX219, Rig, simulated_tape
from .detection import DetectionScores, detections, matched, score_detections
from .naming import NamingScores, score_names

SENSORS = {"1.4 µm": Rig(), "IMX219 Bayer": replace(Rig(), **IMX219)}  # type: ignore[arg-type]
_GRAINS_PER_MM2 = 10  # as 100 on an OV5647
_ONE_SIZE_UM = 40.0


def _grains(folder: Path, folds: tuple[int, ...]) -> list[tuple[Sprite, str]]:
    return [
        (sprite, taxon)
        for path, taxon in labelled_crops(folder, folds)
        if (sprite := cut_out(read_picture(path)))
    ]


def _posed(rig: Rig, rng: Rng) -> tuple[Rig, int]:
    """At some distance, and the side in pixels of 1.4 mm."""
    return replace(rig, z_mm=rng.uniform(0.5, 1.2)), int(700 / rig.optics.pixel_um) * 2


def score_counting(
    data: Path, rig: Rig, folds: tuple[int, ...], tapes: int, analyzer: Analyzer
) -> DetectionScores:
    """Grains of 18 to 60 µm, half of them dry, among 20 times as much dust."""
    grains, rng = (
        [sprite for sprite, _ in _grains(data / "pollen73s", folds)],
        np.random.default_rng(folds),
    )
    lens, found, frames = HologramLens(rig.optics, bayer=rig.sensor.bayer), [], []
    for _ in range(tapes):
        posed, side = _posed(rig, rng)
        tape = simulated_tape(
            grains, posed, (side, side), 2 * _GRAINS_PER_MM2, rng, dust=40 * _GRAINS_PER_MM2
        )
        found.append(detections(analyzer, lens.focused(tape.samples)))
        frames.append(
            Frame(
                np.broadcast_to(0, (side, side)),
                np.clip(tape.boxes, 0, side),
                np.zeros(len(tape.boxes)),
            )
        )
    return score_detections(found, frames, analyzer.detector.about.min_score)


def false_grains(rig: Rig, hours: int, analyzer: Analyzer) -> dict[str, float]:
    """Counted in an hour with no pollen, but 40 droplets or 6,000 specks on 2 megapixels."""
    rng, counts = np.random.default_rng(0), {"droplets": 0, "dust": 0}
    for kind in [*counts] * hours:
        z_mm = rng.uniform(0.5, 1.2)
        tape = TapeInView((1232, 1640), rig.optics.pixel_um, rng, rig.optics, z_mm, rig.sensor)
        tape.add_dust(6000 if kind == "dust" else 150)
        for size_um in rng.uniform(12, 45, 40 * (kind == "droplets")):
            tape.add_sprite(droplet(rng, size_um / tape.um_per_px))
        lens = HologramLens(rig.optics, z_mm=z_mm, bayer=rig.sensor.bayer)
        counts[kind] += len(analyzer.analyze(lens.focused(tape.picture())))
    return {f"false_an_hour_by_{kind}": round(n / hours, 2) for kind, n in counts.items()}


def _seen(
    grains: list[tuple[Sprite, str]], rig: Rig, times: int, rng: Rng, analyzer: Analyzer
) -> list[tuple[Picture, str]]:
    """Each grain about `times` times, as the detector boxes it."""
    lens = HologramLens(rig.optics, bayer=rig.sensor.bayer)
    crops: list[tuple[Picture, str]] = []
    while len(crops) < times * len(grains):
        posed, side = _posed(rig, rng)
        tape = simulated_tape(
            [g for g, _ in grains],
            posed,
            (side, side),
            50,
            rng,
            dust=50,
            sizes_um=(_ONE_SIZE_UM,) * 2,
            touch=0,
        )
        view = lens.focused(tape.samples)
        boxes = analyzer.find(view).boxes
        taken = matched(boxes * view.step, tape.boxes)
        crops += [
            (cut(view.picture, box).copy(), grains[tape.kinds[i]][1])
            for box, i in zip(boxes, taken, strict=True)
            if i >= 0
        ]
        if not crops:
            raise ModelError("the detector finds none of the grains")
    return crops


def score_naming(data: Path, rig: Rig, folds: tuple[int, ...], analyzer: Analyzer) -> NamingScores:
    """Taught the 23 taxa of polen23e from the other folds, all at one size."""
    rng, backbone = np.random.default_rng(folds), Backbone("hologram")
    others = tuple(fold for fold in range(1, 10) if fold not in folds)
    lessons = _seen(_grains(data / "polen23e", others), rig, 2, rng, analyzer)
    pack, _ = teach([example_of(crop, taxon, "") for crop, taxon in lessons], {}, backbone)
    crops, truth = zip(
        *_seen(_grains(data / "polen23e", folds), rig, 6, rng, analyzer), strict=True
    )
    return score_names(
        PackNamer(pack, backbone).name_all(crops), truth, [taxon.name for taxon in pack.taxa]
    )
