"""Drawn look-alikes of pollen, of the kinds that real slides hold and the data sets lack."""

import cv2
import numpy as np

from edgepollen.records import Floats
from edgepollen.simulation import particles
from edgepollen.simulation.dry import pit
from edgepollen.simulation.particles import Rng, Sprite, filled, mottle, rim, tinted

from .augmentation import log_uniform

FUCHSIN = np.array([0.3, 1.3, 0.55])
_SIZE, _SIDE = 64, 84  # px of a thing, and of its drawing


def _blob(rng: Rng, unevenness: float, roughness: float = 0.0) -> Floats:
    """The mask of something roundish."""
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    orders = np.arange(2, 18)[:, None]
    heights = (unevenness * 4 / orders**2 + roughness / 4) * rng.uniform(0, 1, orders.shape)
    radii = np.exp((heights * np.cos(orders * angles + rng.uniform(0, 7, orders.shape))).sum(0))
    points = np.c_[np.cos(angles), np.sin(angles)] * radii[:, None]
    return filled(points * _SIZE / 2 / radii.max() + _SIDE / 2, _SIDE)


def _mottled(rng: Rng, strength: float, finest_px: float, coarsest_px: float) -> Floats:
    return np.exp(strength * mottle(rng, _SIDE, _SIDE, log_uniform(rng, finest_px, coarsest_px)))


def soot_ball(rng: Rng) -> Sprite:
    """Fly ash or a cenosphere: round, and opaque from edge to edge."""
    mask = _blob(rng, rng.uniform(0, 0.12), rng.uniform(0, 0.1))
    if rng.random() < 0.3:  # a fluffy one
        mask = np.clip(cv2.GaussianBlur(mask, (0, 0), 4) * _mottled(rng, 0.5, 3, 7) * 4 - 2, 0, 1)
    mask = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.4, 2))
    darkness = rng.uniform(0.75, 0.99) * mask[..., None] * (rng.uniform(0.88, 1), 0.99, 1)
    return Sprite((1 - darkness).astype(np.float32), mask)


def stained_speck(rng: Rng) -> Sprite:
    """A lump of dye or of stained matter: the colour of pollen, with no wall."""
    mask = _blob(rng, log_uniform(rng, 0.04, 0.35), rng.uniform(0.02, 0.16))
    body = cv2.GaussianBlur(mask, (0, 0), log_uniform(rng, 1, 6))
    body *= _mottled(rng, rng.uniform(0.05, 0.5), 4, 30) * log_uniform(rng, 0.3, 2.5)
    return tinted(body, mask, FUCHSIN * rng.uniform(0.8, 1.2, 3))


def mineral(rng: Rng) -> Sprite:
    """A clear or ochre chip, with straight edges, facets and a bright line along its rim."""
    corners = rng.integers(5, 11)
    angles = (np.arange(corners) + rng.uniform(0, 0.9, corners)) * 2 * np.pi / corners
    points = np.c_[np.cos(angles), np.sin(angles) * rng.uniform(0.6, 1)]
    mask = filled(points * rng.uniform(0.7, 1, (corners, 1)) * _SIZE / 2 + _SIDE / 2, _SIDE)
    facets = np.zeros_like(mask)
    for _ in range(rng.integers(6)):
        facets += filled(rng.uniform(0, _SIDE, (3, 2)), _SIDE) * rng.normal(0, 0.4)
    cracks = np.abs(facets - cv2.GaussianBlur(facets, (0, 0), 1.5)) * rng.uniform(0, 5)
    grit = _mottled(rng, rng.uniform(0, 0.7), 2, 9)
    edge = rim(mask, rng.uniform(0.7, 4)) * _mottled(rng, 0.6, 10, 30) * rng.uniform(0.3, 1.6)
    halo = (cv2.GaussianBlur(mask, (0, 0), 2.5) * (1 - mask)) * rng.uniform(0, 0.5)
    density = mask * (log_uniform(rng, 0.03, 1) * grit + facets * 0.3 + cracks) + edge - halo
    ochre = rng.uniform(0, 0.6) * (rng.random() < 0.6)
    return tinted(density, mask, np.array([1 - ochre, 1, 1 + 1.4 * ochre]))


def drop_of_grease(rng: Rng) -> Sprite:
    """A drop of oil, or a flat bubble: a thin, even line around nothing."""
    mask = _blob(rng, rng.uniform(0, 0.15))
    inner = cv2.GaussianBlur(mask, (0, 0), rng.uniform(1.5, 4))
    line = rim(mask, rng.uniform(0.6, 2)) * rng.uniform(0.6, 2.2)
    shine = mask * inner * (1 - inner) * rng.uniform(0, 1)
    return tinted(line - shine + mask * rng.uniform(-0.08, 0.15), mask, rng.uniform(0.85, 1.15, 3))


def smudge(rng: Rng) -> Sprite:
    """The even, soft-edged shadow of something on a lens."""
    disc = _blob(rng, rng.uniform(0, 0.1))
    shadow = cv2.GaussianBlur(disc, (0, 0), rng.uniform(2, 5)) * rng.uniform(0.08, 0.5)
    return tinted(shadow, disc, rng.uniform(0.9, 1.1, 3))


def scrap_of(grain: Sprite, rng: Rng) -> Sprite:
    """A ragged scrap with a real grain's colour and texture, so that only form tells them apart."""
    mask = particles.ragged_mask(rng, _SIZE)
    x0, y0, x1, y1 = grain.box().astype(int).tolist()
    across, down = (x1 - x0) // 4, (y1 - y0) // 4
    inside = grain.light[y0 + down : y1 - down, x0 + across : x1 - across]
    return Sprite(1 + (cv2.resize(inside, mask.shape) - 1) * mask[..., None], mask)


def drawn_dirt(grains: list[Sprite], rng: Rng) -> list[Sprite]:
    """Of every kind, the commonest most often."""
    dirt = [particles.dust(rng, _SIZE) for _ in range(800)]
    dirt += [scrap_of(grains[i], rng) for i in rng.integers(len(grains), size=400)]
    dirt += [particles.droplet(rng, _SIZE) for _ in range(350)]
    dirt += [pit(rng, _SIZE) for _ in range(150)]
    counts = {soot_ball: 400, stained_speck: 500, mineral: 600, drop_of_grease: 200, smudge: 100}
    return dirt + [draw(rng) for draw, count in counts.items() for _ in range(count)]
