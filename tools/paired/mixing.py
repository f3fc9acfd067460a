"""Synthetic tiles: grains from the GAN or from the forward model, on a lab's own backgrounds."""

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from edgepollen.errors import SettingError
from edgepollen.optics.hologram import CLEAR, refocused
from edgepollen.pictures.files import find_pictures, read_picture, write_picture
from edgepollen.pictures.pixels import in_colour, resized
from edgepollen.records import Floats, Picture, Surface
from edgepollen.simulation.hologram import Lamp, shadow
from edgepollen.simulation.particles import Rng, overlap
from edgepollen.terminal.output import with_progress
from edgepollen.vision.crops import MARGIN, turned

from ..data.composites import free_place
from ..data.cutouts import cut_outs
from ..data.labels import Entry, Format, Labels, add_labels, labelled_pictures
from ..data.tapes import Rig, laid_tape
from .carrying import Carried, carried_boxes
from .gan import Gan

_MOST_SPRITES = 2000
Composer = Callable[[Picture, Floats, Rng], tuple[Picture, Floats]]  # ground, sides of its grains


def blend(ground: Floats, grain: Picture, box: Floats, usual_ground: Floats) -> None:
    """Alpha-blend a crop so that its grain fills the box, in the light of that place."""
    sides = box[2:] - box[:2]
    left, top = np.round(box[:2] - MARGIN * sides).astype(int).tolist()
    width, height = np.round(sides * (1 + 2 * MARGIN)).clip(2).astype(int).tolist()
    y, x = (np.linspace(-1, 1, n, dtype=np.float32) ** 4 for n in (height, width))
    alpha = np.clip((1 - (y[:, None] + x) ** 0.25) / (2 * MARGIN), 0, 1)[..., None]
    there, here = overlap(ground.shape, (height, width), left, top)
    if ground[there].size:
        lit = resized(grain, width, height) * (ground[there].mean((0, 1)) / usual_ground)
        ground[there] += (alpha * lit)[here] - alpha[here] * ground[there]


def _by_gan(grains: Iterator[Picture], usual_ground: Floats) -> Composer:
    def compose(ground: Picture, sizes: Floats, rng: Rng) -> tuple[Picture, Floats]:
        scene, extent = ground.astype(np.float32), np.array(ground.shape[1::-1])
        boxes: list[Floats] = []
        for sides in sizes:
            centre = free_place(boxes, float(sides.mean()), extent, rng, 0.3)
            if centre is not None and (centre > 0).all() and (centre < extent).all():
                boxes.append(np.r_[centre - sides / 2, centre + sides / 2])
                blend(scene, next(grains), boxes[-1], usual_ground)
        return scene.clip(1, 255).astype(np.uint8), np.reshape(boxes, (-1, 4))

    return compose


def _by_forward_model(tiles: Path) -> Composer:
    about = Carried.of(tiles)
    files = find_pictures([tiles / "optical"]) if (tiles / "optical").exists() else []
    grains = cut_outs([read_picture(file) for file in files[:: len(files) // _MOST_SPRITES + 1]])
    if not grains or not (optics := about.optics):
        raise SettingError(f"{tiles}: the forward model needs optical grains, which `carry` keeps")

    def compose(ground: Picture, sizes: Floats, rng: Rng) -> tuple[Picture, Floats]:
        lamp = Lamp(rng.uniform(5, 28), rng.uniform(0, 3))
        rig = Rig(optics, rng.choice(about.z_mm), lamp, dry_share=0, delay_rad=rng.uniform(0, 2))
        um = (
            sizes.max(1)
            * optics.pixel_um
            / optics.magnification(rig.z_mm)
            / np.sqrt(1 + about.grow)
        )
        field, boxes, _ = laid_tape(
            grains, rig, ground.shape[:2], len(sizes), rng, sizes_um=(um.min(), um.max()), touch=0.3
        )
        light = shadow(field, optics, rig.z_mm, lamp, rig.oversampling)
        if about.mode == "hologram":  # refocusing is linear
            seen = (
                refocused(np.sqrt(light), optics, Surface((rig.z_mm,))).astype(int) + ground - CLEAR
            )
        else:
            seen = ground * light[..., None]
        return seen.clip(1, 255).astype(np.uint8), carried_boxes(boxes, np.eye(2, 3), about.grow)

    return compose


def mix_tiles(
    tiles: Path, out: Path, ratio: float, gan: Path | None, seed: int, form: Format = "yolo"
) -> int:
    """`ratio` synthetic tiles for each real training tile; by the forward model if there is no GAN.

    Each has the number and the sizes of grains that one of the real ones has.
    """
    real = [
        labels.shares
        for name, (_, labels) in labelled_pictures(tiles).items()
        if name.startswith("train/")
    ]
    if not (tiles / "backgrounds/train").exists():
        raise SettingError(
            f"{tiles}: no training slide has an empty place of a tile's size; cut smaller tiles"
        )
    grounds, rng = find_pictures([tiles / "backgrounds/train"]), np.random.default_rng(seed)
    every = np.concatenate(real)
    whole = every[((every > 1e-3) & (every < 1 - 1e-3)).all(1)]
    sides = (whole if len(whole) else every) @ np.r_[-np.eye(2), np.eye(2)]
    counts = [len(real[i]) for i in rng.integers(len(real), size=max(round(ratio * len(real)), 1))]
    if gan:
        usual = np.mean([cv2.mean(in_colour(read_picture(file)))[:3] for file in grounds[:200]], 0)
        compose = _by_gan(iter(Gan.of(gan).best_half(sum(counts), seed)), usual)
    else:
        compose = _by_forward_model(tiles)
    entries: list[Entry] = []
    for number, count in enumerate(with_progress(counts, len(counts))):
        ground = turned(
            in_colour(read_picture(grounds[rng.integers(len(grounds))])), int(rng.integers(8))
        )
        size = ground.shape[1::-1]
        picture, boxes = compose(ground, sides[rng.integers(len(sides), size=count)] * size, rng)
        write_picture(out / "images" / (file := Path(f"train/synthetic{number}.png")), picture)
        entries.append((file, size, Labels.of(boxes, ["pollen"] * len(boxes), size)))
    add_labels(out, entries, form)
    return len(entries)
