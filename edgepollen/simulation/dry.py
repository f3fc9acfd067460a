"""What a station sees: grains as the air left them, unstained and in no medium.

A dry grain has shrunk and folded, and is a strong lens. Lit through, it is a dark blot with a few
bright folds; lit from the side, its rim and its folds shine.
"""

import functools

import cv2
import numpy as np

from edgepollen.records import Floats

from .particles import Rng, Sprite, mottle, tinted

_PAD = 8  # px around the drawing, for the bulges and the fringe


def shrivelled(grain: Sprite, rng: Rng, strength: float) -> Sprite:
    """With dents and bulges of about `strength` of its size."""
    layers = cv2.merge([grain.light, grain.mask])
    layers = cv2.copyMakeBorder(layers, *[_PAD] * 4, cv2.BORDER_CONSTANT, value=(1, 1, 1, 0))
    height, width = layers.shape[:2]
    size = grain.size_px()
    y, x = (
        along + np.float32(strength * size) * mottle(rng, height, width, size / 2.2)
        for along in np.indices((height, width), np.float32)
    )
    layers = cv2.remap(layers, x, y, cv2.INTER_LINEAR, borderValue=(1, 1, 1, 0))
    return Sprite(layers[..., :3], layers[..., 3])


def _highlights(grain: Sprite, rng: Rng) -> tuple[Floats, Floats]:
    """How deep each place lies, 0 at the rim and 1 in the middle, and how much it sparkles."""
    (height, width), size = grain.mask.shape, grain.size_px()
    noise = functools.partial(mottle, rng, height, width)
    depth = cv2.distanceTransform((grain.mask > 0.5).view(np.uint8), cv2.DIST_L2, 3)
    depth /= max(depth.max(), 1)
    dent = depth - rng.uniform(0.35, 0.7) + rng.uniform(0.03, 0.15) * noise(size / 3)
    folds = np.exp(-((dent / rng.uniform(0.05, 0.11)) ** 2)) * rng.uniform(0.3, 1)
    folds += np.exp(-((noise(size / 2.5) / 0.14) ** 2)) * rng.uniform(0, 0.5)
    folds *= np.clip(0.7 + 0.5 * noise(size / 6), 0, 1.3)
    # The grain's own pores, arcs and spines bend light too.
    grey = grain.light.mean(2)
    detail = np.abs(grey - cv2.GaussianBlur(grey, (0, 0), size / 20)) * grain.mask
    detail *= rng.uniform(0.15, 0.3) / (detail.sum() / max(grain.mask.sum(), 1) + 0.01)
    return depth, folds + detail * np.exp(0.4 * noise(size / 25))


def lit_through(grain: Sprite, rng: Rng, fringe: float = 0.03) -> Sprite:
    """`fringe` is the width of the yellow edge that a simple lens gives, as a share of its size."""
    depth, sparkle = _highlights(grain, rng)
    passed = rng.uniform(0.02, 0.12) + sparkle * np.minimum(depth * 2.2, 1) * rng.uniform(0.5, 1.4)
    passed += rng.uniform(0, 0.5) * depth**5  # the focus of the lens
    body = np.minimum(passed[..., None] * (1, 0.94, rng.uniform(0.6, 1.1)), 1.1)
    size = grain.size_px()
    sharp = cv2.GaussianBlur(grain.mask, (0, 0), size / 70)
    wide = np.minimum(2 * cv2.GaussianBlur(grain.mask, (0, 0), max(size * fringe, 0.3)), 1)
    light = 1 + (body - 1) * cv2.merge([sharp, sharp, np.maximum(sharp, wide)])
    return Sprite(light.astype(np.float32), grain.mask)


def lit_from_the_side(grain: Sprite, rng: Rng) -> Sprite:
    """As a negative: `light` is 1 where the picture is black."""
    depth, sparkle = _highlights(grain, rng)
    rim = np.exp(-((depth / rng.uniform(0.12, 0.4)) ** 2))
    height, width = depth.shape
    rim = rim * np.clip(0.7 + 0.25 * mottle(rng, height, width, grain.size_px() / 7), 0.2, 1.2)
    glow = (rim * 1.5 + sparkle)[..., None] * rng.uniform(0.8, 1.5) * (1, 0.97, 0.85)
    glow += rng.uniform(0.1, 1) * np.array([0.65, 0.8, rng.uniform(0.7, 1.3)])  # haze
    return Sprite(np.exp(-glow * grain.mask[..., None]).astype(np.float32), grain.mask)


def pit(rng: Rng, size_px: float) -> Sprite:
    """A dimple in the tape, or a speck in another plane: faint rings, light or dark inside."""
    side = int(size_px * 1.6) + 4
    axis = (np.arange(side, dtype=np.float32) - (side - 1) / 2) / (size_px / 2)
    radius = np.hypot(axis, axis[:, None] * np.float32(rng.uniform(0.8, 1.2)))
    radius *= 1 + rng.uniform(0, 0.08) * mottle(rng, side, side, size_px / 2)
    rings = np.cos(radius * rng.uniform(3, 7) + rng.choice([0, np.pi])) * np.exp(-(radius**4) / 1.5)
    density = np.maximum(rings * np.exp(rng.uniform(np.log(0.03), np.log(0.6))), -0.12)
    return tinted(density, radius < 1, rng.uniform(0.9, 1.1, 3))
