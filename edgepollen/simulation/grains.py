"""Drawn pollen of seven European taxa, by their textbook size and form. None is a photograph."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgepollen.records import Floats

from .dry import lit_through, shrivelled
from .particles import Rng, Sprite, mottle, tinted

_SIDE = 112  # px of the drawing, which is then scaled to the grain's size
_FUCHSIN = np.array([0.3, 1.25, 0.55])


@dataclass(frozen=True)
class Form:
    """A grain in polar view. Lengths but the first are shares of its radius."""

    diameter_um: float
    apertures: int
    angular: float = 0.0  # how far the outline bulges at each aperture
    pore: float = 0.0  # radius of the thickened ring at a pore
    pore_at: float = 0.95  # its distance from the centre
    oncus: float = 0.0  # radius of the pale lens under a pore
    arcs: bool = False  # bands from pore to pore
    furrow: float = 0.0  # depth of the notches of a lobed grain
    wall: float = 0.07
    spines: int = 0
    sacs: bool = False


FORMS = {
    "betula": Form(22, 3, angular=0.045, pore=0.17, oncus=0.24),
    "alnus": Form(25, 5, angular=0.05, pore=0.14, arcs=True),
    "corylus": Form(26, 3, angular=0.11, pore=0.06, oncus=0.48, wall=0.05),
    "poaceae": Form(34, 1, pore=0.14, pore_at=0.55, wall=0.045),
    "artemisia": Form(21, 3, furrow=0.2, wall=0.22),
    "ambrosia": Form(19, 3, wall=0.13, spines=20),
    "pinus": Form(65, 0, sacs=True),
}

_AXIS = np.linspace(-1.3, 1.3, _SIDE, dtype=np.float32)
_X, _Y = np.meshgrid(_AXIS, _AXIS)


def _soft(distance: Floats, width: float = 0.03) -> Floats:
    """1 where the distance is well above 0, and 0 where it is well below."""
    return np.clip(distance / width + 0.5, 0, 1)


def _winged(rng: Rng) -> tuple[Floats, Floats]:
    """A broad body, with two netted air sacs under it."""
    body = np.hypot(_X / 0.98, (_Y + 0.05) / 0.7)
    sacs = np.hypot((np.abs(_X) - rng.uniform(0.5, 0.58)) / 0.56, (_Y - 0.24) / 0.56)
    whole, net = np.minimum(body, sacs), np.exp(-np.abs(mottle(rng, _SIDE, _SIDE, 4)) * 3)
    density = 0.65 + _soft(1 - sacs, 0.3) * 0.55 * net + 0.6 * _soft(whole - 0.92, 0.08)
    return density * _soft(1 - whole), _soft(1 - whole)


def _rounded(form: Form, rng: Rng) -> tuple[Floats, Floats]:
    angle = np.arctan2(_Y, _X)
    nearness = (1 + np.cos(form.apertures * angle)) / 2  # 1 at an aperture
    outline = 1 + form.angular * (2 * nearness**1.5 - 1) - form.furrow * nearness**14
    outline += 0.012 * np.cos(2 * angle + rng.uniform(0, 6.3))
    if form.spines:
        outline += 0.13 * ((1 + np.cos(form.spines * angle)) / 2) ** 2 - 0.05
    depth = outline - np.hypot(_X, _Y)
    mask = _soft(depth)
    wall = form.wall * (1 - 0.75 * nearness**2 * (form.furrow > 0))
    density = 0.45 + 0.25 * np.sqrt(np.clip(depth, 0, 1)) + 0.85 * _soft(wall - depth, 0.05)
    for turn in np.arange(form.apertures) * 2 * np.pi / form.apertures:
        off = np.hypot(_X - form.pore_at * np.cos(turn), _Y - form.pore_at * np.sin(turn))
        if form.oncus:
            density -= 0.36 * _soft(form.oncus - off, 0.08)
        if form.pore:
            density += 0.8 * _soft(form.pore - off, 0.05) - 1.3 * _soft(
                form.pore * 0.45 - off, 0.04
            )
        if form.arcs:
            between = turn + np.pi / form.apertures
            bow = np.hypot(_X - 1.2 * np.cos(between), _Y - 1.2 * np.sin(between))
            density += 0.4 * _soft(0.05 - np.abs(bow - 0.66), 0.06)
    if form.spines:
        density += 0.45 * _soft(np.cos(_X * 17) * np.cos(_Y * 17) - 0.6, 0.3)
    return np.maximum(density, 0.1) * mask, mask


def drawn_grain(taxon: str, rng: Rng, um_per_px: float, *, dry: bool = False) -> Sprite:
    """One grain, stained with fuchsin or dry and lit through; no two are alike."""
    form = FORMS[taxon]
    density, mask = _winged(rng) if form.sacs else _rounded(form, rng)
    texture = 0.09 * mottle(rng, _SIDE, _SIDE, 4) + 0.08 * mottle(rng, _SIDE, _SIDE, 18)
    density = density * np.exp(texture) * rng.uniform(0.8, 1.25)
    squash = (_SIDE, round(_SIDE * rng.uniform(0.92, 1)))
    density, mask = (cv2.resize(layer.astype(np.float32), squash) for layer in (density, mask))
    sprite = tinted(density, mask, _FUCHSIN * rng.uniform(0.9, 1.1, 3))
    if dry:
        sprite = lit_through(shrivelled(sprite, rng, 0.015), rng)
    diameter_um = form.diameter_um * np.clip(rng.normal(1, 0.05), 0.88, 1.12)
    return sprite.posed(diameter_um / um_per_px, rng.uniform(0, 360))
