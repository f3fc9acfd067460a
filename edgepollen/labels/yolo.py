"""Ultralytics' YOLO layout: a text file for each picture, and the classes in data.yaml."""

import codecs
from pathlib import Path

import msgspec
import numpy as np
import yaml

from edgepollen.errors import SettingError

from .marks import UNNAMED, Mark, Marked, classes_of, converted, read_bytes

_CLASS_LISTS = ("classes.txt", "obj.names")  # as labelImg and Darknet name them
_NO_LABELS = ("train.txt", "val.txt", "test.txt", *_CLASS_LISTS)


class _Classes(msgspec.Struct):
    names: list[str] | dict[int, str]
    not_pollen: list[str] = []


def picture_path(folder: Path, picture: Marked) -> Path:
    """Where training looks for it."""
    return folder / "images" / f"{picture.name}.jpg"


def write(pictures: list[Marked], folder: Path) -> None:
    """The labels and data.yaml."""
    classes = classes_of(pictures)
    ids = {name: number for number, name in enumerate(classes)}
    for picture in pictures:
        lines = []
        for mark in picture.marks:
            low, high = np.reshape(mark.box, (2, 2)) / picture.size
            shares = (f"{share:.7f}" for share in (*(low + high) / 2, *(high - low)))
            lines.append(f"{ids[mark.name]} {' '.join(shares)}\n")
        (path := folder / "labels" / f"{picture.name}.txt").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text("".join(lines))
    not_pollen = [name for name, pollen in classes.items() if not pollen]
    data = {"train": "images", "val": "images", "names": dict(enumerate(classes))}
    text = yaml.safe_dump(data | {"not_pollen": not_pollen}, allow_unicode=True, sort_keys=False)
    (folder / "data.yaml").write_text(text, "utf-8")


def _text(path: Path) -> str:
    content = read_bytes(path)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeError:
        raise SettingError(f"{path}: save it as UTF-8") from None


def _classes(start: Path) -> _Classes:
    """From the nearest list, up to the data set's top."""
    for folder in (start, *start.absolute().parents)[:4]:
        for path in (folder / name for name in _CLASS_LISTS):
            if path.is_file():
                return _Classes([line.strip() for line in _text(path).strip().splitlines()])
        for path in sorted(folder.glob("data*.y*ml")):
            try:
                return converted(yaml.load(_text(path), yaml.BaseLoader), _Classes, path)
            except (yaml.YAMLError, RecursionError):
                raise SettingError(f"{path}: not YAML") from None
    return _Classes([UNNAMED])


def _mark(line: str, names: dict[int, str], not_pollen: list[str]) -> Mark:
    number, *words = line.split()
    values, name = np.array(words, float), names[int(number)]
    if len(values) in (4, 5):  # a fifth is the score
        box = (*(values[:2] - values[2:4] / 2), *(values[:2] + values[2:4] / 2))
    else:
        box = (*values.reshape(-1, 2).min(0), *values.reshape(-1, 2).max(0))
    if len(values) < 4 or not all(-1 <= share <= 2 for share in box):
        raise ValueError
    return Mark(tuple(map(float, box)), name, name not in not_pollen)


def is_labels(path: Path) -> bool:
    """A text file that is no list of classes or pictures, and no note."""
    name = path.name.lower()
    return name.endswith(".txt") and name not in _NO_LABELS and not name.startswith("readme")


def read(files: dict[Path, str]) -> list[Marked]:
    """Each file, with its picture's name. Of an outline, its box is taken."""
    known = {folder: _classes(folder) for folder in {path.parent for path in files}}
    pictures = []
    for path, name in files.items():
        classes, marks = known[path.parent], []
        names = classes.names if isinstance(classes.names, dict) else dict(enumerate(classes.names))
        for number, line in enumerate(_text(path).splitlines(), 1):
            try:
                marks += [_mark(line, names, classes.not_pollen)] if line.strip() else []
            except KeyError:
                raise SettingError(
                    f"{path}, line {number}: its class is in no data.yaml or classes.txt"
                ) from None
            except ValueError:
                raise SettingError(
                    f"{path}, line {number}: give a class, and x, y, width and height from 0 to 1"
                ) from None
        pictures.append(Marked(name, marks, relative=True))
    return pictures
