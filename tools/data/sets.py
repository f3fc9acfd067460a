"""Labelled data on disk: frames with YOLO boxes, and crops in one folder a taxon."""

import csv
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from edgepollen.errors import SettingError
from edgepollen.pictures.files import find_pictures, read_picture
from edgepollen.records import Floats, Picture

from .labels import read_yolo

TEST_FOLDS = (0,)  # no shipped model or setting has seen these
TUNING_FOLDS = (1,)  # no network saw these; settings were chosen, and packs calibrated, on them
TRAINING_FOLDS = tuple(range(2, 10))

Part = Literal["training", "tuning", "test"]
FOLDS: dict[Part, tuple[int, ...]] = {
    "training": TRAINING_FOLDS,
    "tuning": TUNING_FOLDS,
    "test": TEST_FOLDS,
}
POLLEN, SPORE = 0, 1  # the classes of `instrument_frames`
FRAME_SETS = ("brightfield", "maize", "dry_tape", "cedar", "red_cast", "spores", "debris")
CROP_SETS = ("pollen73s", "pollen13k", "atlas", "nettles", "manuka", "fossil_birch")
INSTRUMENTS = FRAME_SETS + CROP_SETS
_MYCELIUM = 8  # in `spores`
_DRY_TEST_FIELD = "161606"


@dataclass(frozen=True)
class Frame:
    """A picture with its true boxes (x0, y0, x1, y1 in pixels) and their class numbers."""

    picture: Picture
    boxes: Floats
    classes: Floats
    name: str = ""

    def only(self, rows: Any) -> "Frame":
        """With some of its boxes."""
        return replace(self, boxes=self.boxes[rows], classes=self.classes[rows])


def read_frame(path: Path) -> Frame:
    """A picture under `images/`, with the labels under `labels/`; no label file, no grains."""
    picture = read_picture(path)
    parts = list(path.resolve().with_suffix(".txt").parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    labels = Path(*parts)
    shares, classes = read_yolo(labels) if labels.exists() else (np.zeros((0, 4)), np.zeros(0, int))
    boxes = (shares * np.tile(picture.shape[1::-1], 2)).astype(np.float32)
    return Frame(picture, boxes, classes, path.name)


def read_frames(folder: Path) -> list[Frame]:
    """Every frame below a folder."""
    if not folder.exists() or not (paths := find_pictures([folder])):
        raise SettingError(f"{folder}: no pictures here; give a folder such as DATA/images/val")
    return [read_frame(path) for path in paths]


def labelled_crops(folder: Path, folds: Collection[int] = ()) -> list[tuple[Path, str]]:
    """Each crop with its taxon; with `folds`, only those that folds.csv puts in one of them."""
    if folds:
        if not (folder / "folds.csv").exists():
            raise SettingError(f"{folder}: folds were asked for, but there is no folds.csv")
        with (folder / "folds.csv").open(encoding="utf-8-sig", newline="") as table:
            rows = [row for row in csv.DictReader(table) if int(row["fold"]) in folds]
        crops = [(folder / row["file"], row["taxon"]) for row in rows]
    else:
        taxa = sorted(path for path in folder.glob("*") if path.is_dir())
        crops = [(path, taxon.name) for taxon in taxa for path in find_pictures([taxon])]
    if not crops:
        raise SettingError(f"{folder}: no crops here; give a folder with one sub-folder a taxon")
    return crops


def held_out_taxa(data: Path) -> list[str]:
    """Every eighth. A backbone trained without them shows how new taxa fare."""
    return sorted({taxon for _, taxon in labelled_crops(data / "pollen73s")})[1::8]


def _model_labelled(folder: Path) -> list[Frame]:
    """A set that was published with no labels, with the boxes that this project gave it."""
    with Path(__file__).with_name("boxes").joinpath(f"{folder.name}.csv").open() as table:
        rows = list(csv.reader(table))[1:]
    frames = []
    for frame in read_frames(folder):
        boxes = np.array([row[1:] for row in rows if row[0] == frame.name], np.float32)
        frames.append(replace(frame, boxes=boxes.reshape(-1, 4), classes=np.zeros(len(boxes), int)))
    return frames


def instrument_frames(data: Path, instrument: str, part: Part | None = None) -> list[Frame]:
    """One part of a set of `FRAME_SETS`, or all of it. A sample or a field is never split."""
    folder = data / instrument
    if not (folder / "images").exists():
        frames = _model_labelled(folder)
        test = [
            frame.name.startswith(_DRY_TEST_FIELD) if instrument == "dry_tape" else i % 4 == 1
            for i, frame in enumerate(frames)
        ]
        parts = ["test" if apart else "training" for apart in test]
        return [frame for frame, own in zip(frames, parts, strict=True) if part in (own, None)]
    frames = read_frames(folder / "images" / {None: "", "test": "val"}.get(part, "train"))
    if part in ("training", "tuning"):
        frames = [
            frame
            for frame in frames
            if (zlib.crc32(frame.name.split("_")[0].encode()) % 10 == 0) == (part == "tuning")
        ]
    if instrument == "spores":
        frames = [frame.only(frame.classes != _MYCELIUM) for frame in frames]
        frames = [replace(f, classes=np.full(len(f.boxes), SPORE)) for f in frames]
    return frames
