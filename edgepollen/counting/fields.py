"""Lay a row of microscope pictures side by side, so that a grain in two of them counts once."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgepollen.errors import SettingError
from edgepollen.records import Floats, Grains
from edgepollen.vision.boxes import distinct


@dataclass(frozen=True)
class Field:
    """One picture of a row."""

    number: int  # in the row; a file that could not be read leaves its number out
    grains: Grains
    size: tuple[int, int]
    move: Floats | None  # in pixels from the picture before, where their overlap shows it


def corners(fields: Sequence[Field], step_px: float | None) -> Floats:
    """Where each picture lies. Where no overlap shows it, the stage moved by its usual step."""
    seen = np.reshape([field.move for field in fields if field.move is not None], (-1, 2))
    usual = np.median(seen, axis=0) if len(seen) else np.array([1.0, 0.0])
    alike = np.hypot(*(seen - usual).T) < 0.2 * np.hypot(*usual)
    if step_px:
        fits = len(seen) and abs(np.hypot(*usual) / step_px - 1) < 0.2
        usual = usual if fits else np.array([step_px, 0.0])
    elif len(fields) > 1 and alike.sum() < max((len(fields) - 1) / 5, 1):
        raise SettingError(
            "the pictures do not overlap, so their places on the tape are not known; give --step-mm"
        )
    steps = [np.zeros(2)]
    for before, field in itertools.pairwise(fields):
        trusted = field.move is not None and np.hypot(*(field.move - usual)) < 0.5 * np.hypot(
            *usual
        )
        steps.append(
            field.move
            if trusted and field.move is not None
            else usual * (field.number - before.number)
        )
    return np.cumsum(steps, axis=0) + usual * fields[0].number


def joined(fields: Sequence[Field], at: Floats) -> Grains:
    """All their grains, once each, in the pixels of the row."""
    return distinct(
        Grains.joined(
            [field.grains.moved(*corner) for field, corner in zip(fields, at, strict=True)]
        )
    )


def once_each(fields: Sequence[Field]) -> Grains:
    """The grains of pictures that may or may not overlap the one before."""
    chains: list[list[Field]] = []
    for field in fields:
        if field.move is None:
            chains.append([])
        chains[-1].append(field)
    moves = ([np.zeros(2) if f.move is None else f.move for f in chain] for chain in chains)
    return Grains.joined(
        [joined(chain, np.cumsum(m, axis=0)) for chain, m in zip(chains, moves, strict=True)]
    )


def runs(starts: Floats, lengths: Floats) -> Floats:
    """n × 2: the stretch that each picture adds to those that begin before it."""
    order = np.argsort(starts)
    ends = np.maximum.accumulate((starts + lengths)[order])
    return np.c_[np.maximum(starts[order], np.r_[-np.inf, ends[:-1]]), ends]
