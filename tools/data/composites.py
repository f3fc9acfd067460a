"""Training pictures for the detector: views of real frames, and real grains laid among debris.

A box covers the whole grain even where the picture cuts it, so that the detector learns where
the centre of a cut grain lies.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from edgepollen.pictures.files import read_picture
from edgepollen.pictures.pixels import in_colour, in_grey, resized
from edgepollen.records import Floats, Picture
from edgepollen.simulation import particles
from edgepollen.simulation.grains import FORMS, drawn_grain
from edgepollen.simulation.particles import Rng, Sprite, mottle, overlap
from edgepollen.vision.crops import cut

from .augmentation import log_uniform, photographed, stain_matrix
from .cutouts import cut_out
from .sets import TRAINING_FOLDS, Frame, labelled_crops, read_frames, split_for_tuning

_CONIFERS = ("Cedrus", "Picea", "Pinus")


@dataclass(frozen=True)
class Stock:
    """What composites are made of."""

    frames: list[list[Frame]]  # one list an instrument
    debris: list[Frame]
    grains: list[Sprite]
    close_ups: list[Picture]
    clutter: list[Sprite]


def cut_outs(crops: list[Picture]) -> list[Sprite]:
    """Those of the crops that can be cut out."""
    return [sprite for crop in crops if (sprite := cut_out(crop))]


def look_alike(grain: Sprite, rng: Rng) -> Sprite:
    """A ragged scrap with a real grain's colour and texture, so that only form tells them apart."""
    mask = particles.ragged_mask(rng, 64)
    height, width = grain.mask.shape
    inside = grain.light[height // 3 : -height // 3, width // 3 : -width // 3]
    return Sprite(1 + (cv2.resize(inside, mask.shape) - 1) * mask[..., None], mask)


def _smudge(rng: Rng) -> Sprite:
    """The even, soft-edged shadow of something on a lens."""
    disc = cv2.ellipse(
        np.zeros((96, 96), np.float32), (48, 48), (32, int(rng.integers(24, 33))), 0, 0, 360, 1, -1
    )
    shadow = cv2.GaussianBlur(disc, (0, 0), rng.uniform(2, 6)) * rng.uniform(0.08, 0.5)
    return particles.tinted(shadow, disc, rng.uniform(0.9, 1.1, 3))


def _between_the_grains(frame: Frame) -> list[Frame]:
    """Droplets and specks from the unlabelled cedar frames: the sixths that hold nothing large."""
    grey = in_grey(frame.picture)
    busy = cv2.blur(cv2.absdiff(grey, cv2.medianBlur(grey, 151)), (71, 71))
    sixths = [np.s_[y : y + 320, x : x + 420] for y in (0, 320) for x in (0, 420, 840)]
    return [replace(frame, picture=frame.picture[part]) for part in sixths if busy[part].max() < 6]


def training_stock(data: Path, seed: int) -> Stock:
    """Everything that the shipped detector may see."""
    rng = np.random.default_rng(seed)
    frames = [
        split_for_tuning(read_frames(data / source / "images/train"))[0]
        for source in ("brightfield", "maize")
    ]
    crops = [read_picture(path) for path, _ in labelled_crops(data / "pollen73s", TRAINING_FOLDS)]
    european = cut_outs([read_picture(path) for path, _ in labelled_crops(data / "atlas")])
    stained = [cut(frame.picture, frame.boxes[0]) for frame in frames[0] if len(frame.boxes) == 1]
    real = cut_outs(crops + stained) + european * 5
    drawn = [
        drawn_grain(taxon, rng, form.diameter_um / 80)
        for taxon, form in FORMS.items()
        for _ in range(36)
    ]
    clutter = [particles.dust(rng, 64) for _ in range(2000)]
    clutter += [look_alike(real[i], rng) for i in rng.integers(len(real), size=700)]
    clutter += [particles.droplet(rng, 64) for _ in range(450)]
    clutter += [particles.spore(rng, 64) for _ in range(250)]
    clutter += [_smudge(rng) for _ in range(200)]
    # Each air sac of a conifer's grain looks like a grain of its own, so these need many lessons.
    winged = cut_outs(
        [read_picture(p) for p, taxon in labelled_crops(data / "atlas") if taxon in _CONIFERS]
    )
    drawn += winged * 25 + [drawn_grain("pinus", rng, 0.8) for _ in range(120)]
    debris = read_frames(data / "debris/images/train")
    debris += [
        part for frame in read_frames(data / "cedar")[::2] for part in _between_the_grains(frame)
    ]
    return Stock(frames, debris, real + drawn, crops[::4], clutter)


def _uncut(frame: Frame) -> Floats:
    """The frame's boxes, those at its edge grown outward to a square."""
    boxes = frame.boxes.copy()
    side = (boxes[:, 2:] - boxes[:, :2]).max(1, keepdims=True, initial=0)
    low, high = boxes[:, :2] < 2, boxes[:, 2:] > np.array(frame.picture.shape[1::-1]) - 2
    boxes[:, :2] = np.where(low, boxes[:, 2:] - side, boxes[:, :2])
    boxes[:, 2:] = np.where(high, boxes[:, :2] + side, boxes[:, 2:])
    return boxes


def window_of(frame: Frame, zoom: float, side: int, rng: Rng) -> tuple[Picture, Floats]:
    """A square of the frame at another scale, mostly with a grain in it."""
    size = np.array(frame.picture.shape[1::-1])
    span = np.minimum(side / zoom * rng.uniform(0.92, 1.08, 2), size).astype(int)
    corner = rng.uniform(0, size - span + 1)
    if len(frame.boxes) and rng.random() < 0.85:
        corner = frame.boxes[rng.integers(len(frame.boxes)), :2] - rng.uniform(0, 0.8, 2) * span
    x, y = np.clip(corner, 0, size - span).astype(int)
    shown = np.where(span < size, side, np.clip(np.round(span * zoom), 1, side)).astype(int)
    part = resized(frame.picture[y : y + span[1], x : x + span[0]], *shown.tolist())
    border = cv2.BORDER_CONSTANT if len(frame.boxes) else cv2.BORDER_REFLECT
    picture = cv2.copyMakeBorder(part, 0, side - shown[1], 0, side - shown[0], border)
    return picture, (_uncut(frame) - (x, y, x, y)) * np.tile(shown / span, 2)


def _real_view(frames: list[Frame], grain_px: float, side: int, rng: Rng) -> tuple[Picture, Floats]:
    frame = frames[rng.integers(len(frames))]
    if rng.random() < 0.5:  # crowded frames are the hard ones
        frame = max(frame, frames[rng.integers(len(frames))], key=lambda f: len(f.boxes))
    typical = (
        np.median((frame.boxes[:, 2:] - frame.boxes[:, :2]).max(1)) if len(frame.boxes) else 50
    )
    return window_of(frame, float(max(grain_px, 14) / typical), side, rng)


def _ground(stock: Stock, side: int, rng: Rng) -> Floats:
    kind = rng.random()
    if kind < 0.4:
        patch = stock.debris[rng.integers(len(stock.debris))]
        return window_of(patch, log_uniform(rng, 0.2, 1.6), side, rng)[0].astype(np.float32)
    if kind < 0.47:  # a grain far too large for this scale: its texture holds no grains
        close_up = Frame(
            stock.close_ups[rng.integers(len(stock.close_ups))], np.zeros((0, 4)), np.zeros(0)
        )
        zoom = log_uniform(rng, 260, 900) / min(close_up.picture.shape[:2])
        return window_of(close_up, zoom, side, rng)[0].astype(np.float32)
    shade = 1 + rng.uniform(0, 0.05) * mottle(rng, side, side, 150)
    shade += log_uniform(rng, 0.002, 0.04) * mottle(rng, side, side, log_uniform(rng, 2, 20))
    return (shade[..., None] * rng.uniform(140, 235) * rng.uniform(0.92, 1.08, 3)).astype(
        np.float32
    )


def lay(scene: Floats, sprite: Sprite, centre: Floats) -> Floats:
    """Put the sprite in the light's way with its box's centre at `centre`; returns that box."""
    box = sprite.box()
    left, top = np.round(centre - (box[:2] + box[2:]) / 2).astype(int).tolist()
    there, here = overlap(scene.shape, sprite.mask.shape, left, top)
    scene[there] *= sprite.light[here]
    return box + np.array([left, top, left, top])


def _posed(sprites: list[Sprite], size_px: float, rng: Rng) -> Sprite:
    sprite = sprites[rng.integers(len(sprites))]
    sprite = sprite.posed(size_px, rng.uniform(0, 360), mirror=rng.random() < 0.5)
    light = np.maximum(sprite.light, 0.01) ** np.float32(log_uniform(rng, 0.6, 1.6))
    if rng.random() < 0.2:
        light = cv2.transform(light, stain_matrix(rng))
    if rng.random() < 0.15:
        light = cv2.GaussianBlur(light, (0, 0), max(size_px * rng.uniform(0.01, 0.04), 0.3))
    return Sprite(light, sprite.mask)


def free_place(
    taken: list[Floats], size_px: float, extent: Floats, rng: Rng, touch: float
) -> Floats | None:
    """A centre that hides no earlier grain; `touch` is the chance of lying against one."""
    boxes = np.reshape(taken, (-1, 4))
    centres, radii = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).mean(1) / 2
    for _ in range(6):
        centre = rng.uniform(-0.2 * size_px, extent + 0.2 * size_px)
        if taken and rng.random() < touch:
            other, angle = rng.integers(len(taken)), rng.uniform(0, 2 * np.pi)
            gap = (radii[other] + size_px / 2) * rng.uniform(0.8, 1.05)
            centre = centres[other] + gap * np.array([np.cos(angle), np.sin(angle)])
        if (np.hypot(*(centres - centre).T) >= 0.78 * (radii + size_px / 2)).all():
            return np.asarray(centre)
    return None


def _litter(
    scene: Floats, stock: Stock, grains: list[Floats], grain_px: float, most: int, rng: Rng
) -> None:
    side = len(scene)
    for _ in range(rng.integers(most + 1)):
        size = float(np.clip(grain_px * log_uniform(rng, 0.25, 1.8), 4, 130))
        if (centre := free_place(grains, size * 0.8, np.full(2, side), rng, 0.1)) is not None:
            lay(scene, _posed(stock.clutter, size, rng), centre)
    if rng.random() < 0.3:  # fine dust lands on grains too
        for _ in range(rng.integers(40)):
            lay(
                scene,
                _posed(stock.clutter, max(grain_px * log_uniform(rng, 0.1, 0.5), 3), rng),
                rng.uniform(0, side, 2),
            )
    if rng.random() < 0.15:
        thread = particles.fibre(
            rng, rng.uniform(0.4, 1.3) * side, grain_px * rng.uniform(0.08, 0.45)
        )
        lay(scene, thread, rng.uniform(0, side, 2))
    if rng.random() < 0.1:  # dirt in another plane
        size = grain_px * rng.uniform(0.5, 1.5)
        blot = _posed(stock.clutter, size, rng)
        light = cv2.GaussianBlur(
            np.pad(blot.light, ((16, 16), (16, 16), (0, 0)), "edge"), (0, 0), size / 5
        )
        lay(scene, Sprite(light, np.pad(blot.mask, 16)), rng.uniform(0, side, 2))
    if rng.random() < 0.08:  # a heap of grains too small for this scale is not one large grain
        heap: list[Floats] = []
        size = rng.uniform(3, 6.5)
        for _ in range(rng.integers(3, 20)):
            if (centre := free_place(heap, size, np.full(2, side), rng, 0.95)) is not None:
                heap.append(lay(scene, _posed(stock.grains, size, rng), centre))


def _composite(stock: Stock, grain_px: float, side: int, rng: Rng) -> tuple[Picture, Floats]:
    scene = _ground(stock, side, rng)
    grains: list[Floats] = []
    room = min(int((side / grain_px) ** 2 / 2.5) + 1, 14)
    kinds = stock.grains
    if rng.random() < 0.3:  # one taxon, as in a reference sample
        first = rng.integers(len(kinds))
        kinds = kinds[first : first + 3]
    touch = rng.choice([0.1, 0.7])
    for _ in range(rng.integers(room + 1)):
        size = max(grain_px * log_uniform(rng, 0.75, 1.35), 11)
        if (centre := free_place(grains, size, np.full(2, side), rng, touch)) is not None:
            grains.append(lay(scene, _posed(kinds, size, rng), centre))
    _litter(scene, stock, grains, grain_px, room + 3, rng)
    if rng.random() < 0.14:  # dark field or fluorescence: what took light away now gives it
        glow = np.abs(np.median(scene[::8, ::8], axis=(0, 1)) - scene)
        scene = glow * rng.uniform(0.9, 1.8) + rng.uniform(0, 50) * rng.uniform(0.5, 1, 3)
    return np.clip(scene, 0, 255).astype(np.uint8), np.reshape(grains, (-1, 4))


def framed(picture: Picture, boxes: Floats, rng: Rng) -> tuple[Picture, Floats]:
    """Add what a frame's edge may hold: lettering, black padding, a round field stop."""
    side = len(picture)
    if rng.random() < 0.06:
        text = f"{rng.choice([10, 20, 50, 80, 100, 600])} um"
        x, y = rng.integers(side * 3 // 4, size=2).tolist()
        ink, size = [int(rng.choice([0, 255]))] * 3, rng.uniform(0.4, 1.8)
        cv2.putText(
            picture,
            text,
            (x, y),
            cv2.FONT_HERSHEY_SIMPLEX,
            size,
            ink,
            int(size * 2) + 1,
            cv2.LINE_AA,
        )
        cv2.line(picture, (x, y + 8), (x + 90, y + 8), ink, 3)
    seen = np.ones((side, side), np.uint8)
    if rng.random() < 0.15:
        seen[side - rng.integers(40) :] = 0
        seen[:, side - rng.integers(40) :] = 0
    elif rng.random() < 0.05:
        radius = int(side * rng.uniform(0.5, 1.5))
        seen = cv2.circle(seen * 0, (radius - side // 20,) * 2, radius, 1, -1)
    corners = np.clip(boxes, 0, side).round().astype(int)
    shown = np.array([seen[y0:y1, x0:x1].sum() for x0, y0, x1, y1 in corners])
    return picture * seen[..., None], boxes[shown > 0.3 * (boxes[:, 2:] - boxes[:, :2]).prod(1)]


def optical_scene(
    stock: Stock, side: int, rng: Rng, grain_px: float | None = None
) -> tuple[Picture, Floats]:
    """One training picture and its boxes."""
    grain_px = grain_px or (
        log_uniform(rng, 13, 48) if rng.random() < 0.8 else log_uniform(rng, 48, 110)
    )
    if rng.random() < 0.42:
        frames = stock.frames[rng.choice(2, p=(0.36, 0.64))]
        picture, boxes = _real_view(frames, grain_px, side, rng)
        if rng.random() < 0.2:
            scene = picture.astype(np.float32)
            _litter(scene, stock, list(boxes), grain_px, 4, rng)
            picture = np.clip(scene, 0, 255).astype(np.uint8)
    else:
        picture, boxes = _composite(stock, grain_px, side, rng)
    picture = photographed(picture, rng, most_blur=0.4 + grain_px / 40, restain=0.4)
    if rng.random() < 0.15:
        picture = in_colour(in_grey(picture))
    return flipped(*framed(picture, boxes, rng), rng)


def flipped(picture: Picture, boxes: Floats, rng: Rng) -> tuple[Picture, Floats]:
    """A square picture in any of its eight positions."""
    side = len(picture)
    if rng.random() < 0.5:
        picture, boxes = (
            picture[:, ::-1],
            boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (side, 0, side, 0),
        )
    if rng.random() < 0.5:
        picture, boxes = picture[::-1], boxes[:, [0, 3, 2, 1]] * (1, -1, 1, -1) + (0, side, 0, side)
    if rng.random() < 0.5:
        picture, boxes = picture.transpose(1, 0, 2), boxes[:, [1, 0, 3, 2]]
    return picture, boxes
