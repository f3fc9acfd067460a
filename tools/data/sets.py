"""Labelled data on disk: frames with YOLO boxes, and crops in one folder a taxon."""

import csv
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgepollen.errors import SettingError
from edgepollen.pictures.files import find_pictures, read_picture
from edgepollen.records import Floats, Picture

from .labels import read_yolo

TEST_FOLDS = (0,)  # no shipped model or setting has seen these
TUNING_FOLDS = (1,)  # no network saw these; settings were chosen, and packs calibrated, on them
TRAINING_FOLDS = tuple(range(2, 10))


@dataclass(frozen=True)
class Frame:
    """A picture with its true boxes (x0, y0, x1, y1 in pixels) and their class numbers."""

    picture: Picture
    boxes: Floats
    classes: Floats
    name: str = ""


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


def split_for_tuning(frames: list[Frame]) -> tuple[list[Frame], list[Frame]]:
    """Frames to train on, and about a tenth to choose settings on. A sample is never split."""
    tuning = [zlib.crc32(frame.name.split("_")[0].encode()) % 10 == 0 for frame in frames]
    pairs = list(zip(frames, tuning, strict=True))
    return [f for f, apart in pairs if not apart], [f for f, apart in pairs if apart]
