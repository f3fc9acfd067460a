"""Drawn particles that are not pollen: dust, spores, droplets, bubbles and fibres."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgepollen.records import Floats

Rng = np.random.Generator


@dataclass(frozen=True)
class Sprite:
    """A small thing seen in transmitted light."""

    light: Floats  # height × width × 3: the share of each colour that passes, 1 beside the thing
    mask: Floats  # height × width: 1 on the thing, 0 beside it

    def box(self) -> Floats:
        """The tight box x0, y0, x1, y1."""
        x, y, width, height = cv2.boundingRect((self.mask > 0.5).view(np.uint8))
        return np.array([x, y, x + width, y + height], np.float32)

    def size_px(self) -> float:
        """The longer side of its box."""
        x0, y0, x1, y1 = self.box().tolist()
        return max(x1 - x0, y1 - y0, 1)

    def posed(self, longest_px: float, angle_deg: float, *, mirror: bool = False) -> "Sprite":
        """Scaled so that its longer side is `longest_px`, then turned."""
        zoom = longest_px / self.size_px()
        layers = cv2.merge([self.light, self.mask])
        if zoom < 0.7:
            size = [max(round(n * zoom), 1) for n in self.mask.shape[::-1]]
            layers, zoom = cv2.resize(layers, size, interpolation=cv2.INTER_AREA), 1.0
        height, width = layers.shape[:2]
        side = int(np.hypot(height, width) * zoom) + 2
        middle = ((width - 1) / 2, (height - 1) / 2)
        matrix = cv2.getRotationMatrix2D(middle, angle_deg, zoom)
        matrix[:, 2] += (side - 1) / 2 - np.array(middle)
        layers = layers[:, ::-1] if mirror else layers
        layers = cv2.warpAffine(layers, matrix, (side, side), borderValue=(1, 1, 1, 0))
        return Sprite(layers[..., :3], layers[..., 3])


def overlap(
    canvas: tuple[int, ...], patch: tuple[int, ...], left: int, top: int
) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Where a patch laid at (left, top) meets a canvas: as slices of each."""
    x0, y0 = max(left, 0), max(top, 0)
    x1 = max(min(left + patch[1], canvas[1]), x0)
    y1 = max(min(top + patch[0], canvas[0]), y0)
    return np.s_[y0:y1, x0:x1], np.s_[y0 - top : y1 - top, x0 - left : x1 - left]


def mottle(rng: Rng, height: int, width: int, grain_px: float) -> Floats:
    """Smooth noise of about unit spread, with features `grain_px` across."""
    rows, columns = (int(n / max(grain_px, 1)) + 2 for n in (height, width))
    coarse = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def tinted(density: Floats, mask: Floats, tint: Floats) -> Sprite:
    """Beer-Lambert: a thickness map and how much of red, green and blue a unit of it absorbs."""
    light = np.exp(-density[..., None] * tint.astype(np.float32))
    return Sprite(light.astype(np.float32), mask.astype(np.float32))


def filled(points: Floats, side: int) -> Floats:
    """The mask of a polygon."""
    mask = np.zeros((side, side), np.uint8)
    cv2.fillPoly(mask, [np.round(points * 16).astype(np.int32)], 255, cv2.LINE_AA, 4)
    return mask.astype(np.float32) / 255


def rim(mask: Floats, width_px: float) -> Floats:
    """1 just inside the outline, fading inward."""
    return 2 * mask * (1 - cv2.GaussianBlur(mask, (0, 0), max(width_px, 0.5)))


def ragged_mask(rng: Rng, size_px: float) -> Floats:
    """The outline of a chip, a flake or a clot, at most `size_px` long."""
    side = int(size_px) + 6
    kind = rng.random()
    if kind < 0.45:  # broken: corners and notches
        corners = rng.integers(7, 22)
        angles = np.sort(rng.uniform(0, 2 * np.pi, corners))
        radii = rng.uniform(rng.uniform(0.25, 0.65), 1, corners)
    else:  # torn: lobes with a frayed edge
        angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        orders = np.arange(2, 14)[:, None]
        heights = (
            rng.uniform(0.5, 1.5, orders.shape)
            * rng.uniform(0.16, 0.4)
            / orders ** rng.uniform(0.6, 1)
        )
        waves = heights * np.cos(orders * angles + rng.uniform(0, 2 * np.pi, orders.shape))
        radii = np.exp(waves.sum(0))
    points = np.c_[np.cos(angles), np.sin(angles) * rng.uniform(0.45, 1)] * radii[:, None]
    points = points @ cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[:, :2]
    points -= (points.min(0) + points.max(0)) / 2
    mask = filled(points * size_px / np.ptp(points, axis=0).max() + (side - 1) / 2, side)
    if kind > 0.85:  # a loose clot
        mask *= np.clip(mottle(rng, side, side, size_px / 7) * 3 + 2, 0, 1)
    return mask


def dust(rng: Rng, size_px: float) -> Sprite:
    """Soot, a mineral flake or a scrap of tissue."""
    mask = ragged_mask(rng, size_px)
    texture = np.exp(
        rng.uniform(0.1, 0.6) * mottle(rng, len(mask), len(mask), size_px / rng.uniform(3, 9))
    )
    body = np.exp(rng.uniform(np.log(0.08), np.log(2.5)))
    density = mask * body * texture + rim(mask, size_px / 25) * rng.uniform(0.1, 1.2)
    tint = (1, 1, 1), (0.7, 1, 1.4), (0.35, 1.4, 0.6)
    return tinted(density, mask, np.array(tint[rng.choice(3, p=(0.45, 0.3, 0.25))]))


def spore(rng: Rng, size_px: float) -> Sprite:
    """A mould's spore: a brown lemon when small, a club with cross-walls when large."""
    side = int(size_px) + 6
    along = np.linspace(-1, 1, 24)
    half_width = np.sqrt(1 - along**2) * (1 + rng.uniform(0, 0.7) * along) * rng.uniform(0.2, 0.36)
    points = np.r_[np.c_[along, half_width], np.c_[along, -half_width][::-1]]
    mask = filled(points * size_px / 2 + (side - 1) / 2, side)
    walls = np.cos(np.linspace(0, np.pi * rng.integers(1, 6), side, dtype=np.float32)) ** 16
    density = mask * (rng.uniform(0.3, 1.2) + 0.6 * walls) + rim(mask, size_px / 30)
    return tinted(density, mask, np.array([0.65, 1, 1.5])).posed(size_px, rng.uniform(0, 360))


def droplet(rng: Rng, size_px: float) -> Sprite:
    """A droplet or an air bubble: a smooth, colourless ring around a clear centre."""
    side = int(size_px * 1.15) + 6
    axis = (np.arange(side, dtype=np.float32) - (side - 1) / 2) / (size_px / 2)
    radius = np.hypot(axis, axis[:, None] * np.float32(rng.uniform(0.96, 1.04)))
    mask = np.clip((1 - radius) * size_px / 2 + 0.5, 0, 1)
    clear = rng.uniform(0.25, 0.85)
    ring = np.clip((radius - clear) / (1 - clear) * rng.uniform(1, 3), 0, 1)
    halo = np.exp(-(((radius - 1.06) / 0.05) ** 2)) * rng.uniform(0, 0.15)
    density = mask * (ring * rng.uniform(0.8, 3) - rng.uniform(0, 0.2)) - halo
    return tinted(density, mask, np.ones(3))


def fibre(rng: Rng, length_px: float, width_px: float) -> Sprite:
    """A hair or a thread, gently bent."""
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, 0.04), 0.08, 32))
    path = np.cumsum(np.c_[np.cos(heading), np.sin(heading)], 0) * length_px / 32
    path += width_px + 2 - path.min(0)
    width, height = (path.max(0) + width_px + 3).astype(int)
    drawn = np.zeros((height, width), np.uint8)
    points = np.round(path * 16).astype(np.int32)
    cv2.polylines(drawn, [points], False, 255, max(round(width_px), 1), cv2.LINE_AA, 4)
    mask = drawn.astype(np.float32) / 255
    body = rng.uniform(0.05, 1) * np.exp(0.3 * mottle(rng, height, width, width_px))
    density = mask * body + rim(mask, width_px / 6) * rng.uniform(0.3, 1.2)
    return tinted(density, mask, rng.uniform(0.7, 1.3, 3))
