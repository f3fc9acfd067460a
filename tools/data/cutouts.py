"""Cut a real grain out of its crop, so that it can be laid on any ground."""

import cv2
import numpy as np

from edgepollen.pictures.pixels import in_colour, zoomed
from edgepollen.records import Picture
from edgepollen.simulation.particles import Rng, Sprite
from edgepollen.vision.crops import cut
from edgepollen.vision.shape import outlines


def cut_out(crop: Picture, side: int = 112) -> Sprite | None:
    """The grain as the share of light that it passes; None if it cannot be told from the ground."""
    crop = in_colour(zoomed(crop, side / max(crop.shape[:2])))[2:-2, 2:-2]
    v, u = np.meshgrid(*(np.linspace(-1, 1, n) for n in crop.shape[:2]), indexing="ij")
    ground = np.median(crop[np.hypot(u, v) > 1.12], axis=0).astype(np.float32)
    hull = cv2.convexHull(np.round((outlines([crop])[0] - 0.5) * 16).astype(np.int32))
    filled = cv2.fillConvexPoly(np.zeros(crop.shape[:2], np.uint8), hull, 1, cv2.LINE_8, 4)
    light = crop / np.maximum(ground, 1)
    difference = np.abs(light - 1).max(2)
    edge = np.r_[filled[0], filled[-1], filled[:, 0], filled[:, -1]]
    if not 0.3 < filled.mean() < 0.88 or edge.mean() > 0.35:
        return None
    if difference[filled == 0].mean() > 0.6 * difference[filled == 1].mean():
        return None
    mask = cv2.GaussianBlur(np.pad(filled, 4).astype(np.float32), (0, 0), 0.8)
    reach = np.clip(cv2.GaussianBlur(mask, (0, 0), 1.6) * 2.5, 0, 1)[..., None]  # keeps the halo
    light = np.pad(light, ((4, 4), (4, 4), (0, 0)), constant_values=1)
    return Sprite((1 + (light - 1) * reach).astype(np.float32), mask)


def regrounded(sprite: Sprite, rng: Rng) -> Picture:
    """The crop that a frame with another ground and a coarser scale would give of this grain."""
    posed = sprite.posed(rng.uniform(60, 150), rng.uniform(0, 360))
    ground = rng.uniform(140, 235) * rng.uniform(0.93, 1.07, 3)
    seen = posed.light * ground + rng.normal(0, rng.uniform(0, 2), (*posed.mask.shape, 1))
    return cut(np.clip(seen, 0, 255).astype(np.uint8), posed.box())
