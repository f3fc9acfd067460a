"""A labelled folder, as labelling tools read and write it.

The pictures lie below `images/`. Their boxes are YOLO's (`labels/NAME.txt`, with the class names
in `labels/classes.txt`) or COCO's (`annotations.json`).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import msgspec
import numpy as np
import yaml
from numpy.typing import NDArray

from edgepollen.atomic import replacing
from edgepollen.errors import SettingError
from edgepollen.pictures.files import find_pictures
from edgepollen.records import Floats, column

Format = Literal["yolo", "coco"]
_MOST_BYTES = 500_000_000


@dataclass(frozen=True)
class Labels:
    """Of one picture."""

    shares: Floats  # n × 4: x0, y0, x1, y1, as shares of its width and height
    taxa: NDArray[Any]

    @staticmethod
    def of(boxes: Floats, taxa: Sequence[str] | NDArray[Any], size: Sequence[int]) -> "Labels":
        """From boxes in pixels, which are cut to the picture."""
        return Labels(
            np.clip(np.reshape(boxes, (-1, 4)) / np.tile(size, 2), 0, 1), column(list(taxa))
        )

    def boxes(self, size: Sequence[int]) -> Floats:
        """In pixels of a picture of this width and height."""
        return (self.shares * np.tile(size, 2)).astype(np.float32)


Entry = tuple[Path, Sequence[int], Labels]  # a picture below images/, its size, its labels


def name_of(file: Path) -> str:
    """A picture's path without its suffix."""
    return file.with_suffix("").as_posix()


def pictures_by_name(folder: Path) -> dict[str, Path]:
    """Every picture below a folder."""
    named: dict[str, Path] = {}
    for file in find_pictures([folder]):
        if file == folder:
            raise SettingError(f"{folder}: give a folder with pictures in it")
        if (other := named.setdefault(name_of(file.relative_to(folder)), file)) != file:
            raise SettingError(f"{file} and {other.name} would share their labels; rename one")
    return named


def _text(path: Path) -> str:
    if path.stat().st_size > _MOST_BYTES:
        raise SettingError(f"{path}: over the limit of {_MOST_BYTES // 10**6} MB")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingError(f"{path}: not UTF-8 text; save it with the encoding UTF-8") from None


def read_yolo(path: Path, classes: int | None = None) -> tuple[Floats, NDArray[Any]]:
    """The boxes of one label file as shares, and their class numbers."""
    rows = []
    for number, line in enumerate(_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            kind, x, y, width, height = map(float, line.split())
            placed = 0 <= x <= 1 and 0 <= y <= 1 and 0 < width <= 2 and 0 < height <= 2
            if not (placed and kind >= 0 and kind.is_integer()):
                raise ValueError
        except ValueError:
            raise SettingError(
                f"{path}, line {number}: {line.strip()[:80]!r} is no YOLO label; "
                "give a class number, then centre and size as shares from 0 to 1"
            ) from None
        if classes and kind >= classes:
            raise SettingError(f"{path}, line {number}: class {kind:g} has no name in the list")
        rows.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2, kind])
    table = np.reshape(rows, (-1, 5))
    return table[:, :4], table[:, 4].astype(int)


def _classes(folder: Path) -> list[str]:
    """Where labelImg, Label Studio, CVAT and ultralytics keep them."""
    for file in (folder / name for name in ("labels/classes.txt", "classes.txt", "obj.names")):
        if file.exists():
            return [line.strip() for line in _text(file).rstrip().splitlines()]
    if not (file := folder / "data.yaml").exists():
        return []
    try:
        names = yaml.load(_text(file), yaml.BaseLoader)["names"]
        names = [names[str(i)] for i in range(len(names))] if isinstance(names, dict) else names
        return msgspec.convert(names, list[str])
    except (yaml.YAMLError, KeyError, TypeError, msgspec.ValidationError, RecursionError):
        raise SettingError(f"{file}: it needs `names`, the classes in order from 0") from None


def _yolo_files(folder: Path) -> list[Path]:
    found = sorted((folder / "labels").rglob("[!.]*.txt"))
    return [file for file in found if file.name != "classes.txt"]


class _Image(msgspec.Struct):
    id: int
    file_name: str
    width: float
    height: float


class _Annotation(msgspec.Struct):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]


class _Category(msgspec.Struct):
    id: int
    name: str


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def _coco_files(folder: Path) -> list[Path]:
    """Ours, Label Studio's and CVAT's."""
    patterns = ("annotations.json", "result.json", "annotations/[!.]*.json")
    return [file for pattern in patterns for file in sorted(folder.glob(pattern))]


def _read_coco(file: Path) -> Iterator[tuple[str, Labels]]:
    try:
        coco = msgspec.json.decode(_text(file), type=_Coco)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SettingError(f"{file}: not COCO labels: {error}") from None
    names = {category.id: category.name for category in coco.categories}
    marked: dict[int, list[_Annotation]] = {image.id: [] for image in coco.images}
    for number, mark in enumerate(coco.annotations, 1):
        if mark.image_id not in marked or mark.category_id not in names or min(mark.bbox[2:]) <= 0:
            raise SettingError(
                f"{file}, annotation {number}: it needs a listed image and category, and a box"
                " with a width and a height"
            )
        marked[mark.image_id].append(mark)
    for image in coco.images:
        name = PureWindowsPath(image.file_name).as_posix().removeprefix("images/")  # takes / and \
        if min(image.width, image.height) < 1 or not Path(name).name:
            raise SettingError(f"{file}, image {image.id}: it needs a name, a width and a height")
        boxes = np.reshape([mark.bbox for mark in marked[image.id]], (-1, 4))
        boxes[:, 2:] += boxes[:, :2]
        taxa = [names[mark.category_id] for mark in marked[image.id]]
        yield name_of(Path(name)), Labels.of(boxes, taxa, (int(image.width), int(image.height)))


def read_labels(folder: Path) -> dict[str, Labels]:
    """By the names of their pictures."""
    yolo, coco = _yolo_files(folder), _coco_files(folder)
    if yolo and coco:
        raise SettingError(
            f"{folder}: there are YOLO labels and also {coco[0].name}; keep the ones that you mean"
        )
    labels = dict(pair for file in coco for pair in _read_coco(file))
    classes = _classes(folder) if yolo else []
    for file in yolo:
        shares, kinds = read_yolo(file, len(classes))
        taxa = column([classes[kind] if classes else str(kind) for kind in kinds])
        labels[name_of(file.relative_to(folder / "labels"))] = Labels(shares, taxa)
    return labels


def labelled_pictures(folder: Path) -> dict[str, tuple[Path, Labels]]:
    """A picture with no labels has no grains, as YOLO has it."""
    pictures, labels = pictures_by_name(folder / "images"), read_labels(folder)
    if stray := sorted(labels.keys() - pictures.keys()):
        raise SettingError(
            f"{folder}: there are labels for {stray[0]}, but no such picture in images/"
        )
    if not labels:
        raise SettingError(f"{folder}: no labels here, neither labels/ nor annotations.json")
    none = Labels(np.zeros((0, 4)), column([]))
    return {name: (file, labels.get(name, none)) for name, file in pictures.items()}


def _add_yolo(folder: Path, entries: Sequence[Entry]) -> None:
    known = _classes(folder)
    classes = known + sorted({taxon for *_, labels in entries for taxon in labels.taxa} - {*known})
    with replacing(folder / "labels/classes.txt") as file:
        file.writelines(f"{name}\n" for name in classes)
    for picture, _, labels in entries:
        low, high = labels.shares[:, :2], labels.shares[:, 2:]
        with replacing(folder / "labels" / f"{name_of(picture)}.txt") as file:
            for taxon, row in zip(labels.taxa, np.c_[(low + high) / 2, high - low], strict=True):
                print(classes.index(taxon), *(f"{share:.7f}" for share in row), file=file)


def _add_coco(folder: Path, entries: Sequence[Entry]) -> None:
    path = [*_coco_files(folder), folder / "annotations.json"][0]
    coco: dict[str, Any] = {"info": {}, "images": [], "annotations": [], "categories": []}
    coco |= msgspec.json.decode(_text(path)) if path.exists() else {}
    kinds = {category["name"]: category["id"] for category in coco["categories"]}
    last = {
        key: max((row.get("id", 0) for row in coco[key]), default=0)
        for key in _Coco.__struct_fields__
    }

    def added(key: str, **row: Any) -> int:
        last[key] += 1
        coco[key].append({"id": last[key]} | row)
        return int(last[key])

    for picture, size, labels in entries:
        image = added("images", file_name=picture.as_posix(), width=size[0], height=size[1])
        for taxon, (x0, y0, x1, y1) in zip(labels.taxa, labels.boxes(size).tolist(), strict=True):
            if taxon not in kinds:
                kinds[taxon] = added("categories", name=taxon)
            bbox = [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)]
            area = round(bbox[2] * bbox[3], 2)
            added(
                "annotations",
                image_id=image,
                category_id=kinds[taxon],
                bbox=bbox,
                area=area,
                iscrowd=0,
            )
    with replacing(path) as file:
        file.write(msgspec.json.encode(coco).decode())


def add_labels(folder: Path, entries: Iterable[Entry], form: Format = "yolo") -> None:
    """Labels that are there already stay as they are, and their format is the one used."""
    coco = _coco_files(folder) or (form == "coco" and not _yolo_files(folder))
    (_add_coco if coco else _add_yolo)(folder, list(entries))
