"""Simulated holograms of tape, made from real grains among drawn dust and droplets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgepollen.optics.propagation import Optics
from edgepollen.records import Floats
from edgepollen.simulation import particles
from edgepollen.simulation.hologram import (
    Lamp,
    Sensor,
    exposed,
    imx219,
    in_air,
    mounted,
    shadow,
    water,
)
from edgepollen.simulation.particles import Rng, Sprite, overlap

from .augmentation import log_uniform
from .composites import free_place


@dataclass(frozen=True)
class Rig:
    """An instrument and the way its samples are prepared."""

    optics: Optics = Optics(450, 1.4)
    z_mm: float = 0.8
    lamp: Lamp = Lamp()
    sensor: Sensor = Sensor()
    dry_share: float = 0.5  # of the grains; the others are mounted
    delay_rad: float = 1.5  # of light through the middle of a mounted grain
    dust_power: float = 1.0  # dust of size s is as common as s to the minus this
    oversampling: int = 2


IMX219 = {"optics": Optics(450, 1.12), "sensor": imx219(450)}


@dataclass(frozen=True)
class Tape:
    """A hologram with the truth about it."""

    samples: NDArray[Any]
    boxes: Floats  # of the grains, in the sensor's pixels
    kinds: list[int]  # which of the given grains each one is


def any_rig(rng: Rng) -> Rig:
    """One of the many instruments that a model should work on."""
    pixel_um = rng.choice([1.4, 1.12, 2.24, 1.55], p=(0.4, 0.4, 0.1, 0.1))
    bayer = pixel_um == 1.12 and rng.random() < 0.7
    wavelength_nm = rng.choice([450, 455, 460] if bayer else [405, 450, 450, 450, 530, 650])
    sensor = Sensor(log_uniform(rng, 700, 10000), rng.uniform(0, 0.5))
    if bayer:
        x, y = rng.uniform(-1, 1, 2) * (1240, 830)
        sensor = replace(imx219(wavelength_nm), electrons=sensor.electrons, off_centre_px=(x, y))
    return Rig(
        Optics(wavelength_nm, pixel_um),
        log_uniform(rng, 0.4, 1.5),
        Lamp(rng.uniform(0, 28), rng.uniform(0, 5)),
        sensor,
        rng.choice([0, 0, 0.5, 1]),
        rng.uniform(-0.5, 4) * (rng.random() < 0.85),
        rng.uniform(0, 2.5),
        2 if pixel_um > 2 else 1,
    )


def _grain_field(sprite: Sprite, rig: Rig, rng: Rng) -> NDArray[Any]:
    if rng.random() < rig.dry_share:
        return in_air(sprite, rng.uniform(0, 0.4), rng.uniform(0, 0.7) * (rng.random() < 0.6))
    return mounted(
        sprite, rig.delay_rad * rng.uniform(0.8, 1.2), rig.delay_rad * rng.uniform(0, 0.5)
    )


def _dust_field(rig: Rig, step_um: float, rng: Rng) -> NDArray[Any]:
    sizes_um = np.arange(3, 40.5)
    chance = sizes_um**-rig.dust_power
    size_px = rng.choice(sizes_um, p=chance / chance.sum()) / step_um
    kind = rng.random()
    if kind < 0.002:
        return in_air(
            particles.fibre(rng, rng.uniform(150, 600) / step_um, rng.uniform(4, 16) / step_um),
            0.4,
            0,
        )
    if kind < 0.03:
        return mounted(particles.spore(rng, size_px), rng.uniform(0, 2))
    if kind < 0.6:
        return in_air(particles.dust(rng, size_px), rng.uniform(0, 0.7), 0)
    return mounted(particles.dust(rng, size_px), rng.uniform(0, 3))


def _droplet_field(step_um: float, rng: Rng) -> NDArray[Any]:
    droplet = particles.droplet(rng, log_uniform(rng, 9, 60) / step_um)
    if rng.random() < 0.5:
        return water(droplet.mask, rng.uniform(0.3, 1.5))
    return mounted(droplet, rng.uniform(0, 2))


def laid_tape(
    grains: Sequence[Sprite],
    rig: Rig,
    shape: tuple[int, ...],
    count: int,
    rng: Rng,
    *,
    dust: int = 0,
    droplets: int = 0,
    sizes_um: tuple[float, float] = (18, 60),
    touch: float = 0.05,
) -> tuple[NDArray[Any], Floats, list[int]]:
    """The transmission of `count` grains, picked at random, among dust and droplets.

    With it come the grains' boxes on a sensor of this shape, and which grain each one is.
    """
    step_um = rig.optics.pixel_um / rig.optics.magnification(rig.z_mm) / rig.oversampling
    tape = np.ones([n * rig.oversampling for n in shape], np.complex64)
    extent = np.array(tape.shape[::-1])

    def lay(field: NDArray[Any], corner: Floats) -> None:
        there, here = overlap(tape.shape, field.shape, int(corner[0]), int(corner[1]))
        tape[there] *= field[here]

    boxes: list[Floats] = []
    kinds = []
    for kind in rng.integers(len(grains), size=count).tolist():
        size_px = log_uniform(rng, *sizes_um) / step_um
        centre = free_place(boxes, size_px, extent, rng, touch)
        if centre is not None and (centre > 0).all() and (centre < extent).all():
            sprite = grains[kind].posed(size_px, rng.uniform(0, 360), mirror=rng.random() < 0.5)
            corner = np.round(centre - sprite.box().reshape(2, 2).mean(0))
            lay(_grain_field(sprite, rig, rng), corner)
            boxes.append(sprite.box() + np.tile(corner, 2))
            kinds.append(kind)
    for number in range(dust + droplets):
        field = _dust_field(rig, step_um, rng) if number < dust else _droplet_field(step_um, rng)
        lay(field, rng.uniform(0, extent) - np.array(field.shape[::-1]) / 2)
    return tape, np.reshape(boxes, (-1, 4)).astype(np.float32) / rig.oversampling, kinds


def simulated_tape(
    grains: Sequence[Sprite], rig: Rig, shape: tuple[int, int], count: int, rng: Rng, **more: Any
) -> Tape:
    """The hologram of a `laid_tape`."""
    tape, boxes, kinds = laid_tape(grains, rig, shape, count, rng, **more)
    intensity = shadow(tape, rig.optics, rig.z_mm, rig.lamp, rig.oversampling)
    samples = exposed(intensity, rig.sensor, rng, int(rng.integers(2**31)))
    return Tape(samples, boxes, kinds)
