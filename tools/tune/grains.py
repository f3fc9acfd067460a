"""The grains that people have named, and their split into frames to learn from and to test on."""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgepollen.errors import SettingError
from edgepollen.pictures.files import decoded, read_picture
from edgepollen.pictures.pixels import in_colour, resized
from edgepollen.records import UNKNOWN, Mode, Picture, Taxon
from edgepollen.storage.database import FILE_NAME, NO_LIMIT
from edgepollen.storage.grains import StoredGrain
from edgepollen.storage.store import Store
from edgepollen.taxa.descriptions import plain_taxon, same_name
from edgepollen.taxa.pack import Example
from edgepollen.taxa.teaching import REVIEWED, example_of
from edgepollen.vision.crops import MARGIN, in_context
from edgepollen.workflows.teaching import described_in

from ..data.sets import labelled_crops
from ..train.verifier import SIDE

_MOST_OF_A_TAXON = 3000  # from one source: more are not seen twice in a run
_CONTEXT = 1.4  # of a box's longer side, as `in_context` cuts it


@dataclass(frozen=True)
class NamedGrain:
    """`context` is what the verifier would see, where the frame is still there."""

    example: Example
    frame: str
    context: Picture | None = None


@dataclass(frozen=True)
class Corrected:
    """All that one or more sources hold."""

    mode: Mode
    grains: list[NamedGrain]
    taxa: dict[str, Taxon]


def _context(grain: StoredGrain, crop: Picture, preview: Picture, zoom: float) -> Picture:
    """The sharp crop, on its surroundings from the reduced frame."""
    square = in_context(preview, np.array(grain.box) * zoom, SIDE).copy()
    sides = np.array([grain.x1 - grain.x0, grain.y1 - grain.y0])
    if zoom < 1:
        width, height = (sides * (1 + 2 * MARGIN) / _CONTEXT / sides.max() * SIDE).astype(int) + 1
        top, left = (SIDE - height) // 2, (SIDE - width) // 2
        square[top : top + height, left : left + width] = in_colour(resized(crop, width, height))
    return square


def _of_store(store: Store) -> Corrected:
    by_frame = defaultdict(list)
    for label in store.grains.label_counts().keys() - {UNKNOWN}:
        for grain in store.grains.labelled(label, NO_LIMIT, _MOST_OF_A_TAXON):
            by_frame[grain.frame].append(grain)
    grains = []
    for number, named in sorted(by_frame.items()):
        frame, stored = store.frames.get(number), store.frames.preview(number)
        preview = decoded(stored) if stored else None
        for grain in sorted(named, key=lambda grain: grain.grain):
            if not (jpeg := store.grains.crop(grain.grain)):
                continue
            context = None
            if frame and preview is not None:
                context = _context(grain, decoded(jpeg), preview, preview.shape[1] / frame.width)
            example = Example(str(grain.label), f"{REVIEWED}{grain.grain}", grain.diameter_um, jpeg)
            grains.append(NamedGrain(example, f"{store.folder} {number}", context))
    return Corrected(store.site.mode, grains, store.taxa.all())


def _of_crops(folder: Path, mode: Mode) -> Corrected:
    """Crops of one `group` in folds.csv are of one frame."""
    groups = {}
    if (folder / "folds.csv").exists():
        with (folder / "folds.csv").open(encoding="utf-8-sig", newline="") as table:
            rows = csv.DictReader(table)
            groups = {folder / row["file"]: row.get("group") or row.get("grain") for row in rows}
    grains = [
        NamedGrain(
            example_of(read_picture(path), same_name(taxon), str(path.relative_to(folder))),
            f"{folder} {groups.get(path) or path}",
        )
        for path, taxon in labelled_crops(folder)
    ]
    taxa = {name: plain_taxon(name) for name in {grain.example.taxon for grain in grains}}
    return Corrected(mode, grains, taxa | described_in(folder, taxa))


def read_corrected(sources: Sequence[Path], mode: Mode) -> Corrected:
    """Each is a state folder, a sample's folder, or has a sub-folder of crops a taxon."""
    parts = []
    for source in sources:
        if (source / FILE_NAME).exists():
            with Store(source, create=False) as store:
                parts.append(_of_store(store))
        else:
            parts.append(_of_crops(source, mode))
    if len({part.mode for part in parts}) > 1:
        raise SettingError("these are of a lens and of holograms; tune each mode by itself")
    distinct = {grain.example.jpeg: grain for part in parts for grain in part.grains}
    taxa = {name: taxon for part in parts for name, taxon in part.taxa.items()}
    return Corrected(parts[0].mode, list(distinct.values()), taxa)


def held_out(
    grains: Sequence[NamedGrain], share: float, rng: np.random.Generator
) -> tuple[list[NamedGrain], list[NamedGrain]]:
    """The rest, and whole frames with about this share of each taxon's grains, but never half."""
    frames: dict[str, Counter[str]] = defaultdict(Counter)
    for grain in grains:
        frames[grain.frame][grain.example.taxon] += 1
    every, taken, apart = sum(frames.values(), Counter[str]()), Counter[str](), set()
    for frame in rng.permutation(list(frames)).tolist():
        own = frames[frame]
        commonest = own.most_common(1)[0][0]
        fits = all(taken[taxon] + count < every[taxon] / 2 for taxon, count in own.items())
        if fits and taken[commonest] < share * every[commonest]:
            taken += own
            apart.add(frame)
    return [g for g in grains if g.frame not in apart], [g for g in grains if g.frame in apart]
