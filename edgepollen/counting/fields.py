"""Lay a row of microscope pictures side by side, so that a grain in two of them counts once."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgepollen.errors import SettingError
from edgepollen.records import Floats
from edgepollen.vision.boxes import SAME_GRAIN_IOU, areas, overlaps

_SLICES = 48  # of a round field, along the way


@dataclass(frozen=True)
class Field:
    """One picture of a row."""

    number: int  # in the row; a file that could not be read leaves its number out
    size: tuple[int, int]
    move: Floats | None  # in pixels from the picture before, where their overlap shows it
    share_lit: float = 1.0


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


def chains(fields: Sequence[Field]) -> list[list[Field]]:
    """Pictures in no order, in runs of those that overlap the one before."""
    found: list[list[Field]] = []
    for field in fields:
        if field.move is None:
            found.append([])
        found[-1].append(field)
    return found


def lit_area_px(fields: Sequence[Field]) -> float:
    """What they show in all, with the overlap of each and the one before counted once."""
    area = 0.0
    for field in fields:
        shared = 0 if field.move is None else np.maximum(field.size - np.abs(field.move), 0).prod()
        area += (field.size[0] * field.size[1] - float(shared)) * field.share_lit
    return area


def repeats(boxes: Floats, pictures: Floats, claims: Floats) -> Floats:
    """For each box, the row of the one in another picture that counts for it, or -1.

    The boxes are in the pixels of the row. Of those that show one grain, the best claim counts.
    """
    i, j, shared, iou = overlaps(boxes, boxes)
    area, rank = areas(boxes), np.argsort(np.argsort(-claims, kind="stable"))
    nested = shared > 0.8 * np.minimum(area[i], area[j])  # a picture's edge may cut the grain
    same = (pictures[i] != pictures[j]) & (rank[i] < rank[j]) & ((iou > SAME_GRAIN_IOU) | nested)
    i, j, iou = i[same], j[same], iou[same]
    original = np.full(len(boxes), -1)
    met = set()  # a grain shows once in each picture
    for pair in np.lexsort((-iou, rank[i])):
        better, worse = i[pair], j[pair]
        if original[better] < 0 and original[worse] < 0 and (better, pictures[worse]) not in met:
            original[worse] = better
            met.add((better, pictures[worse]))
    return original


def _lit_widths(length: float, width: float, share: float) -> Floats:
    """Of equal slices of a picture that is lit in a disc about its middle."""
    if share >= 1:
        return np.array([width])
    along = ((np.arange(_SLICES) + 0.5) / _SLICES - 0.5) * length

    def chords(radius: Floats) -> Floats:
        return np.minimum(2 * np.sqrt(np.maximum(radius**2 - along**2, 0)), width)

    radii = np.linspace(0, np.hypot(length, width) / 2, 200)
    return chords(np.asarray(np.interp(share * width, chords(radii[:, None]).mean(1), radii)))


def stretches(fields: Sequence[Field], starts: Floats, way: int) -> Floats:
    """n × 3: from, to, and the width seen there, in pixels. No two cover the same ground.

    `way` is the axis along which the stage moved, and `starts` are the pictures' places on it.
    """
    slices = []
    for field, start in zip(fields, starts, strict=True):
        widths = _lit_widths(field.size[way], field.size[1 - way], field.share_lit)
        slices.append((start + np.linspace(0, field.size[way], len(widths) + 1), widths))
    cuts = np.unique(np.concatenate([edges for edges, _ in slices]))
    seen = np.zeros(len(cuts) - 1)
    for edges, widths in slices:
        at = np.searchsorted(cuts, edges)
        part = seen[at[0] : at[-1]]
        np.maximum(part, np.repeat(widths, np.diff(at)), out=part)
    return np.c_[cuts[:-1], cuts[1:], seen][seen > 0]
