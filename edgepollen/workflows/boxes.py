"""What is stored with a box that a person draws: its picture, its measures, its place, a name."""

import contextlib
import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgepollen.errors import ModelError, SettingError
from edgepollen.pictures.files import decoded
from edgepollen.pictures.pixels import sharpness
from edgepollen.records import UNKNOWN, Floats, Grains, column
from edgepollen.storage.database import NO_LIMIT
from edgepollen.storage.frames import Frame
from edgepollen.storage.grains import StoredGrain
from edgepollen.storage.pictures import small_jpeg
from edgepollen.storage.store import Store
from edgepollen.taxa.namer import Namer, load_namer
from edgepollen.vision.crops import MARGIN, cut
from edgepollen.vision.detector import Detector
from edgepollen.vision.fitting import fitted_box
from edgepollen.vision.shape import with_shapes

from .packs import digest_of, one_network
from .parameters import parameters_of
from .placing import placement
from .viewing import picture_of

LARGEST_PX = 4000
SMALLEST_PX = 3
_NEAR_PX = 1000
_USUAL_UM, _USUAL_PX = 30, 60  # where a frame has no grain to go by
_SEARCHED = 3  # grains' widths, to each side of where a person points


def _typical_px(store: Store, frame: Frame) -> float:
    sides = [g.x1 - g.x0 for g in store.grains.of_frame(frame.frame, most=50) if g.counts]
    if sides:
        return max(float(np.median(sides)), 8)
    return _USUAL_UM / frame.um_per_px if frame.um_per_px else _USUAL_PX


def grain_at(store: Store, frame: Frame, x: float, y: float) -> StoredGrain | None:
    """One that has this point in the middle half of its box."""
    if frame.measurement:
        near = store.grains.of_frame(frame.frame)
    else:
        around = x - _NEAR_PX, y - _NEAR_PX, x, y
        near = store.grains.get(store.tallies.within(frame.frame, around, NO_LIMIT))
    for grain in near:
        box = np.array(grain.box)
        if (np.abs(box[:2] + box[2:] - [2 * x, 2 * y]) < (box[2:] - box[:2]) / 2).all():
            return grain
    return None


def box_at(store: Store, frame: Frame, x: float, y: float, plane: int | None) -> Floats:
    """That of the grain at this point."""
    if not (0 <= x < frame.width and 0 <= y < frame.height):
        raise SettingError("That is outside the picture.")
    picture = picture_of(store, frame)
    typical_px, point = _typical_px(store, frame) / picture.step, np.array([x, y]) / picture.step
    reach = int(np.clip(_SEARCHED * typical_px, 48, LARGEST_PX / 2))
    corner = np.maximum(point.astype(int) - reach, 0)
    plane = picture.planes // 2 if plane is None else plane
    part = picture.region(int(corner[0]), int(corner[1]), 2 * reach, 2 * reach, plane)
    um_per_px = frame.um_per_px and frame.um_per_px * picture.step
    with one_network:
        detector = Detector(mode=store.site.mode)
        box = fitted_box(detector, part, point - corner, typical_px, um_per_px)
    return (box + np.tile(corner, 2)) * picture.step


def box_columns(
    store: Store, frame: Frame, box: Sequence[float], plane: int | None
) -> dict[str, Any]:
    """All that follows from the box. With no `plane`, a stack's sharpest is taken."""
    inside = np.clip(np.array(box, float), 0, [frame.width, frame.height] * 2)
    sides = inside[2:] - inside[:2]
    if not (sides.min() >= SMALLEST_PX and sides.max() <= LARGEST_PX):
        raise SettingError(
            f"A box must lie in the picture, and be {SMALLEST_PX} to {LARGEST_PX} pixels wide."
        )
    picture = picture_of(store, frame)
    own = inside / picture.step
    reach = int(sides.max() / picture.step * MARGIN) + 2
    corner = np.maximum(own[:2].astype(int) - reach, 0)
    size = own[2:].astype(int) + reach - corner
    (left, top), (width, height) = corner.tolist(), size.tolist()
    region = functools.partial(picture.region, left, top, width, height)
    if plane is None:
        plane = max(range(picture.planes), key=lambda number: sharpness(region(number)))
    part = region(plane)
    crop = cut(part, own - np.tile(corner, 2))
    columns: dict[str, Any] = dict(zip(("x0", "y0", "x1", "y1"), inside.tolist(), strict=True))
    columns["diameter_um"] = float(sides.mean()) * frame.um_per_px if frame.um_per_px else None
    columns["plane"] = plane if picture.planes > 1 else None
    columns["crop"] = small_jpeg(crop)
    columns["shape"] = None
    if not picture.is_preview:
        step, um_per_px = round(picture.step), frame.um_per_px
        grain = Grains(own[None], np.ones(1), crops=column([crop]))
        shapes = with_shapes(grain, um_per_px and um_per_px * step, step).shapes
        assert shapes is not None
        columns["shape"] = json.dumps(vars(shapes[0]))
    return columns | placement(store, frame, inside.tolist())


def measure_again(store: Store, frame: Frame, grains: Sequence[StoredGrain]) -> None:
    """Corrected grains that the detector did not find again, once their frame has a new scale."""
    before = {grain.grain: grain.diameter_um for grain in grains if grain.label or grain.box_edit}
    for grain in store.grains.get(list(before)):
        if grain.diameter_um == before[grain.grain]:
            columns = box_columns(store, frame, grain.box, grain.plane)
            store.grains.measure(grain.grain, columns["diameter_um"], columns["shape"])


@functools.lru_cache(maxsize=1)
def _namer(pack: str, _digest: str | None) -> Namer:
    return load_namer(pack)


def pack_columns(store: Store, frame: Frame, columns: dict[str, Any]) -> dict[str, Any]:
    """What the sample's pack calls a new grain. That it is pollen, a person has said already."""
    pack = parameters_of(store.samples.get(frame.sample)).pack
    if pack and not picture_of(store, frame).is_preview:
        with contextlib.suppress(ModelError), one_network:  # the pack's file may be gone
            namer, size = _namer(pack, digest_of(pack)), columns["diameter_um"]
            (name,) = namer.name_all([decoded(columns["crop"])], size and np.array([size]))
            taxon = UNKNOWN if name.taxon in store.taxa.not_pollen() else name.taxon
            answer = {"taxon": taxon, "best": name.best, "confidence": name.confidence}
            return answer | {"named_by": namer.id}
    return {"taxon": UNKNOWN if pack or (frame.measurement and store.site.taxa) else None}
