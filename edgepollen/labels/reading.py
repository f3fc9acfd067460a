"""Which format a file is in."""

from collections.abc import Sequence
from pathlib import Path

from edgepollen.errors import SettingError

from . import coco, qupath, yolo
from .marks import Marked, read_json

_JSON = (".json", qupath.SUFFIX)


def _files(given: Path) -> list[Path]:
    if not given.is_dir():
        return [given]
    found = (p for p in given.rglob("*") if p.suffix.lower() in _JSON or yolo.is_labels(p))
    return sorted(path for path in found if path.is_file() and not path.name.startswith("."))


def read_labels(paths: Sequence[Path]) -> list[Marked]:
    """Files, or folders of them. Nothing is given unless all can be read."""
    pictures, texts = [], {}
    for path in (file for given in paths for file in _files(given)):
        name = str(path.with_suffix(""))
        if path.suffix.lower() == ".txt":
            texts[path] = name
        elif isinstance(content := read_json(path), dict) and "images" in content:
            pictures += coco.parsed(content, path)
        else:
            pictures.append(qupath.parsed(content, path, name))
    if not (pictures := pictures + yolo.read(texts)):
        raise SettingError(f"{paths[0]}: no GeoJSON, COCO or YOLO labels here")
    return pictures
