"""Train the detector and the backbone on reconstructions of simulated holograms."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from tqdm import trange

from edgepollen.optics.hologram import CLEAR, HologramLens
from edgepollen.pictures.files import read_picture
from edgepollen.pictures.pixels import in_colour, in_grey, zoomed
from edgepollen.records import Floats, Picture
from edgepollen.simulation.grains import FORMS, drawn_grain
from edgepollen.simulation.hologram import Lamp
from edgepollen.simulation.particles import Rng, Sprite
from edgepollen.vision.backbone import square_for
from edgepollen.vision.crops import cut, turned

from ..convert.checkpoints import read_checkpoint, yolo_of
from ..data.augmentation import log_uniform
from ..data.composites import cut_outs, flipped, framed, window_of
from ..data.cutouts import cut_out
from ..data.sets import TRAINING_FOLDS, Frame, labelled_crops
from ..data.tapes import Rig, Tape, any_rig, simulated_tape
from . import detector
from .backbone import Embedding, train_backbone, usual_stages

UM_PER_PX = 1.25  # at which the detector looks: an 18 µm grain is 14 px
BACKBONE_SIDE = 64


def _reconstructed(tape: Tape, rig: Rig, rng: Rng, um_per_px: float | None = UM_PER_PX) -> Frame:
    """As the device would see it, with an autofocus that is a little off."""
    z_mm = rig.z_mm * rng.normal(1, 0.015)
    view = HologramLens(rig.optics, z_mm=z_mm, bayer=rig.sensor.bayer).focused(tape.samples)
    zoom = (view.um_per_px or 1) / um_per_px if um_per_px else 1.0
    picture = zoomed(view.picture, zoom)
    return Frame(picture, tape.boxes * zoom / view.step, np.array(tape.kinds))


def varied(picture: Picture, rng: Rng) -> Picture:
    gain = log_uniform(rng, 0.75, 1.4)
    picture = cv2.addWeighted(picture, gain, picture, 0, CLEAR * (1 - gain) + rng.normal(0, 4))
    return in_colour(in_grey(picture)) if rng.random() < 0.05 else picture


def training_tapes(data: Path, count: int, seed: int) -> list[Frame]:
    """Reconstructions from many instruments, from clean tape to crowded."""
    rng = np.random.default_rng(seed)
    crops = labelled_crops(data / "pollen73s", TRAINING_FOLDS) + labelled_crops(data / "atlas") * 3
    grains = cut_outs([read_picture(path) for path, _ in crops])
    grains += [
        drawn_grain(taxon, rng, form.diameter_um / 80)
        for taxon, form in FORMS.items()
        for _ in range(20)
    ]
    frames = []
    for _ in trange(count, desc="tapes", mininterval=10):
        rig = any_rig(rng)
        side = int(900 / rig.optics.pixel_um) // 2 * 2
        sizes_um = (15, 100) if rng.random() < 0.15 else (16, rng.uniform(26, 64))
        pollen = int(rng.integers(10, 30 if sizes_um[1] > 70 else 60))
        dust = int(log_uniform(rng, 40, 450))
        tape = simulated_tape(grains, rig, (side, side), pollen, rng, dust=dust, sizes_um=sizes_um)
        frames.append(_reconstructed(tape, rig, rng))
    return frames


def train_hologram_detector(data: Path, work: Path, optical: Path, steps: int, seed: int) -> Path:
    """The shipped recipe, which starts from the optical detector's `.pt`."""
    frames = training_tapes(data, max(steps // 4, 2), seed)

    def scene(rng: Rng) -> tuple[Picture, Floats]:
        frame = frames[rng.integers(len(frames))]
        picture, boxes = window_of(frame, log_uniform(rng, 0.88, 1.14), detector.SIDE, rng)
        return flipped(*framed(varied(picture, rng), boxes, rng), rng)

    model = yolo_of(read_checkpoint(optical))
    return detector.train_detector(model, scene, steps=steps, rate=3e-3, seed=seed, work=work)


def _shows_detail(rig: Rig) -> bool:
    """Without it there is nothing to learn of a taxon."""
    sharp = rig.optics.pixel_um < 1.5 and rig.optics.wavelength_nm < 600 and rig.z_mm < 1.25
    return sharp and rig.delay_rad < 2 and rig.sensor.electrons > 1800


def _reconstructed_crops(grains: list[Sprite], tapes: int, rng: Rng) -> list[list[Picture]]:
    """For each grain, crops of it as different instruments show it."""
    crops: list[list[Picture]] = [[] for _ in grains]
    for _ in trange(tapes, desc="tapes", mininterval=10):
        while not _shows_detail(rig := any_rig(rng)):
            pass
        rig = replace(rig, dry_share=0.03, lamp=Lamp(rng.uniform(0, 22), rng.uniform(0, 2.5)))
        side = int(1200 / rig.optics.pixel_um) // 2 * 2
        count, dust = int(rng.integers(35, 70)), int(log_uniform(rng, 1, 100))
        tape = simulated_tape(
            grains, rig, (side, side), count, rng, dust=dust, sizes_um=(33, 52), touch=0
        )
        frame = _reconstructed(tape, rig, rng, None)
        for box, kind in zip(frame.boxes, frame.classes, strict=True):
            crops[kind].append(cut(frame.picture, box + np.array([-4, -4, 4, 4])).copy())
    return crops


def _view(crops: list[Picture], side: int, rng: Rng) -> Picture:
    crop = crops[rng.integers(len(crops))]
    top, left, bottom, right = rng.integers(3, 6, 4)  # the detector's box is a pixel or two off
    crop = varied(
        crop[top : max(len(crop) - bottom, top + 4), left : max(crop.shape[1] - right, left + 4)],
        rng,
    )
    return turned(square_for("hologram", crop, side), int(rng.integers(8)))


def train_hologram_backbone(data: Path, work: Path, optical: Path, steps: int, seed: int) -> Path:
    """The shipped recipe, which starts from the optical backbone's `.pt`."""
    named = labelled_crops(data / "pollen73s", TRAINING_FOLDS)
    grains = [(sprite, taxon) for path, taxon in named if (sprite := cut_out(read_picture(path)))]
    crops = _reconstructed_crops(
        [sprite for sprite, _ in grains], max(steps // 3, 2), np.random.default_rng(seed)
    )
    examples, taxa = zip(
        *((some, taxon) for some, (_, taxon) in zip(crops, grains, strict=True) if some),
        strict=True,
    )
    embedding = Embedding.of(read_checkpoint(optical) | {"side": BACKBONE_SIDE})
    stages = usual_stages(_view, steps, 1.5e-3, batch=64)
    train_backbone(embedding, examples, taxa, stages, seed=seed, work=work)
    return embedding.save(work / "backbone.pt")
