"""Simulated pairs: slides put together from real frames and grains, and their holograms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec
import numpy as np
from tqdm import tqdm

from edgepollen.pictures.files import read_picture, write_picture
from edgepollen.pictures.pixels import in_colour, reduced, zoomed
from edgepollen.records import UNKNOWN, Floats, Picture
from edgepollen.simulation.hologram import exposed, shadow
from edgepollen.simulation.particles import Rng, Sprite

from ..data.augmentation import log_uniform
from ..data.composites import free_place, lay
from ..data.cutouts import cut_out
from ..data.labels import Labels, add_labels
from ..data.sets import (
    TEST_FOLDS,
    TRAINING_FOLDS,
    TUNING_FOLDS,
    Frame,
    Part,
    instrument_frames,
    labelled_crops,
)
from ..data.tapes import Rig
from .alignment import scaling, warped
from .tiles import split_of

UM_PER_PX = 0.6
_GRAIN_PX = 46  # of the frames' own grains
_STUDY = f"""optical = "optical"
holograms = "holograms"
checked = "checked"
taxa = "cerrado"
um_per_px = {UM_PER_PX}
tile_px = 256
detector_steps = 900
classifier_steps = 500
gan_steps = 4000
compare = true

[optics]
wavelength_nm = {Rig.optics.wavelength_nm}
pixel_um = {Rig.optics.pixel_um}
"""
_FOLDS = {"train": TRAINING_FOLDS, "val": TUNING_FOLDS, "test": TEST_FOLDS}


@dataclass(frozen=True)
class Slide:
    """With the truth about it."""

    light: Floats  # height × width × 3: the share that passes
    boxes: Floats
    taxa: list[str]


def _piece(frame: Frame) -> tuple[Sprite, Floats]:
    """A frame without its ground and its cut grains, fading out at the edge; and its boxes."""
    sides = (frame.boxes[:, 2:] - frame.boxes[:, :2]).max(1)
    zoom = min(_GRAIN_PX / float(np.median(sides)), 1) if len(sides) else 0.5
    picture, boxes = in_colour(zoomed(frame.picture, zoom)), frame.boxes * zoom
    ground = cv2.resize(cv2.medianBlur(reduced(picture, 48), 31), picture.shape[1::-1])
    cut = ((boxes[:, :2] < 10) | (boxes[:, 2:] > np.array(picture.shape[1::-1]) - 10)).any(1)
    shown = np.pad(np.ones(np.subtract(picture.shape[:2], 12), np.float32), 6)
    for x0, y0, x1, y1 in (boxes[cut] + (-5, -5, 5, 5)).clip(0).astype(int):
        shown[y0:y1, x0:x1] = 0
    light = 1 + (picture / ground.clip(1) - 1) * cv2.blur(shown, (7, 7))[..., None]
    return Sprite(light.astype(np.float32), np.ones_like(shown)), boxes[~cut]


def simulated_slide(
    frames: Sequence[Frame], grains: Sequence[tuple[Sprite, str]], side: int, rng: Rng
) -> Slide:
    """Two thirds of it are frames, whose grains are `unknown`, with named grains among them."""
    light, boxes, cell = np.ones((side, side, 3), np.float32), [], min(640, side // 2)
    cells = np.mgrid[cell // 2 : side : cell, cell // 2 : side : cell].reshape(2, -1).T
    for centre in cells[rng.permutation(len(cells))[: -(-len(cells) * 2 // 3)]]:
        piece, own = _piece(frames[int(rng.integers(len(frames)))])
        boxes += list(own + np.tile(lay(light, piece, centre)[:2], 2))
    boxes = [
        box
        for box in boxes
        if (box[:2] + box[2:] > 0).all() and (box[:2] + box[2:] < 2 * side).all()
    ]
    taxa = [UNKNOWN] * len(boxes)
    for pick in rng.integers(len(grains), size=side**2 // 75_000 + 8):
        size_px = log_uniform(rng, 28, 48) / UM_PER_PX
        centre = free_place(boxes, size_px * 1.2, np.array([side, side]), rng, 0.75)
        if centre is not None and (centre > 0).all() and (centre < side).all():
            boxes.append(lay(light, grains[pick][0].posed(size_px, rng.uniform(0, 360)), centre))
            taxa.append(grains[pick][1])
    return Slide(light, np.reshape(boxes, (-1, 4)), taxa)


def any_map(source_px: int, target_px: int, zoom: float, rng: Rng) -> Floats:
    """Turned, perhaps mirrored, a little sheared, and off centre."""
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)[:, :2]
    linear = linear @ (np.diag([rng.choice([-1, 1]), 1]) + rng.normal(0, 0.01, (2, 2)))
    return np.c_[
        linear, target_px * rng.uniform(0.42, 0.58, 2) - linear @ np.full(2, source_px / 2)
    ]


def hologram_of(light: Floats, matrix: Floats, side: int, rig: Rig, rng: Rng) -> Picture:
    """What absorbs light also delays it."""
    fine = (scaling(rig.oversampling, rig.oversampling) @ np.r_[matrix, [[0, 0, 1]]])[:2]
    density = -np.log(light.mean(2).clip(0.005, 1.5))
    density = warped(density, fine, (side * rig.oversampling,) * 2, cv2.BORDER_CONSTANT)
    field = np.exp(density * np.complex64(-0.5 + 1j * rig.delay_rad))
    return exposed(shadow(field, rig.optics, rig.z_mm, rig.lamp, rig.oversampling), rig.sensor, rng)


def _stocks(data: Path, taxa: int) -> Iterator[tuple[str, list[Frame], list[tuple[Sprite, str]]]]:
    """No frame's sample and no grain is in two parts, and no shipped model saw the test part."""
    parts: dict[str, Part] = {"train": "training", "val": "tuning", "test": "test"}
    frames = {name: instrument_frames(data, "brightfield", part) for name, part in parts.items()}
    names = sorted({taxon for _, taxon in labelled_crops(data / "pollen73s")})
    chosen = names[:: len(names) // taxa][:taxa]
    for part, folds in _FOLDS.items():
        crops = [pair for pair in labelled_crops(data / "pollen73s", folds) if pair[1] in chosen]
        yield (
            part,
            frames[part],
            [(s, t) for path, t in crops if (s := cut_out(read_picture(path)))],
        )


def write_pairs(data: Path, out: Path, count: int, side: int, taxa: int, seed: int) -> None:
    """`optical/` and `holograms/`, the test slides' true labels, and the true maps."""
    stocks = {part: stock for part, *stock in _stocks(data, taxa)}
    parts, maps = split_of(f"slide{number:02d}" for number in range(count)), {}
    for number, (name, part) in enumerate(tqdm(sorted(parts.items()), "slides", mininterval=10)):
        rng = np.random.default_rng([seed, number])
        rig = Rig(z_mm=rng.uniform(0.5, 1.2), delay_rad=rng.uniform(0.5, 1.5))
        zoom = UM_PER_PX / rig.optics.pixel_um
        source_px = round(side * 1.15 / zoom)
        slide = simulated_slide(*stocks[part], source_px, rng)  # type: ignore[call-arg, arg-type]
        lit = slide.light * rng.uniform(195, 225) + rng.normal(0, 1.5, (source_px, source_px, 1))
        write_picture(out / f"optical/{name}.jpg", lit.clip(0, 255).astype(np.uint8))
        matrix = any_map(source_px, side, zoom, rng)
        write_picture(
            out / f"holograms/{name}.png", hologram_of(slide.light, matrix, side, rig, rng)
        )
        maps[name], size = matrix.tolist(), (source_px, source_px)
        if part == "test":
            add_labels(
                out / "checked",
                [(Path(f"{name}.jpg"), size, Labels.of(slide.boxes, slide.taxa, size))],
            )
    (out / "study.toml").write_text(_STUDY)
    (out / "true-maps.json").write_bytes(msgspec.json.encode(maps))
