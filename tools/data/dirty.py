"""Whole test frames, composed of real grains and real dirt. Nothing in them is drawn."""

import itertools
from collections.abc import Mapping

import cv2
import numpy as np

from edgepollen.records import Floats
from edgepollen.simulation.particles import Rng, Sprite, mottle

from .augmentation import log_uniform
from .composites import free_place, lay
from .sets import POLLEN, Frame
from .stock import Stock


def _of_one_source(sources: Mapping[str, list[Sprite]], rng: Rng) -> list[Sprite]:
    return list(sources.values())[rng.integers(len(sources))]


def _posed(sprites: list[Sprite], size_px: float, rng: Rng) -> Sprite:
    return sprites[rng.integers(len(sprites))].posed(size_px, rng.uniform(0, 360))


def _ground(height: int, width: int, rng: Rng) -> Floats:
    colour = (rng.uniform(170, 230) * rng.uniform(0.93, 1.05, 3)).astype(np.float32)
    return (1 + 0.03 * mottle(rng, height, width, width / 3))[..., None] * colour


def _litter(scene: Floats, stock: Stock, grains: list[Floats], sizes_px: Floats, rng: Rng) -> None:
    spores, dirt = (list(itertools.chain(*kind.values())) for kind in (stock.spores, stock.dirt))
    for size in sizes_px.tolist():
        things = spores if rng.random() < 0.1 else dirt
        centre = free_place(grains, size, np.array(scene.shape[1::-1]), rng, 0.02)
        if centre is not None:
            lay(scene, _posed(things, size, rng), centre)


def _taken(scene: Floats, grains: list[Floats], rng: Rng) -> Frame:
    noise = 2 * rng.standard_normal(scene.shape[:2], np.float32)
    picture = np.clip(cv2.GaussianBlur(scene, (0, 0), 0.8) + noise[..., None], 0, 255)
    boxes = np.clip(np.reshape(grains, (-1, 4)), 0, np.tile(scene.shape[1::-1], 2))
    return Frame(picture.astype(np.uint8), boxes.astype(np.float32), np.full(len(boxes), POLLEN))


def dirty_slide(stock: Stock, rng: Rng) -> Frame:
    """5 megapixels: a few grains of 50 to 300 px, among some 200 specks, bubbles and spores."""
    scene, kinds = _ground(1944, 2592, rng), _of_one_source(stock.grains, rng)
    grains: list[Floats] = []
    for _ in range(rng.integers(1, 12)):
        size = float(np.clip(120 * np.exp(rng.normal(0, 0.4)), 50, 300))
        if (centre := free_place(grains, size, np.array([2592, 1944]), rng, 0.15)) is not None:
            grains.append(lay(scene, _posed(kinds, size, rng), centre))
    _litter(scene, stock, grains, np.minimum(15 * (1 + rng.pareto(1.1, 200)), 250), rng)
    return _taken(scene, grains, rng)


def eyepiece_photo(stock: Stock, rng: Rng) -> Frame:
    """A phone's picture of a bright disc on black, with grains in dense clumps."""
    scene, kinds = _ground(1600, 1200, rng), _of_one_source(stock.grains, rng)
    middle, radius = rng.normal((600, 800), 30), rng.uniform(430, 620)
    grains: list[Floats] = []
    grain_px = log_uniform(rng, 24, 70)
    for _ in range(rng.integers(20, 120)):
        size = grain_px * rng.uniform(0.9, 1.1)
        centre = free_place(grains, size, np.array([1200, 1600]), rng, 0.9)
        if centre is not None and np.hypot(*(centre - middle)) < radius - size:
            grains.append(lay(scene, _posed(kinds, size, rng), centre))
    _litter(scene, stock, grains, grain_px * rng.uniform(0.2, 1.2, 25), rng)
    y, x = np.indices(scene.shape[:2], np.float32)
    off_axis = np.hypot(x - middle[0], y - middle[1]).astype(np.float32) / np.float32(radius)
    lit = np.clip((1 - off_axis) * 60, 0.02, 1) * (1 - 0.3 * np.minimum(off_axis, 1) ** 3)
    scene *= lit[..., None]
    return _taken(scene, grains, rng)
