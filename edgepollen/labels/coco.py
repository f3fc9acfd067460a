"""COCO's JSON for object detection: one file for all pictures."""

from pathlib import Path
from typing import Any

import msgspec

from edgepollen.errors import SettingError
from edgepollen.records import NOT_POLLEN

from .marks import Coordinate, Mark, Marked, classes_of, converted, origin_from

FILE_NAME = "annotations.json"


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: int = 0
    height: int = 0


class _Category(msgspec.Struct):
    id: int
    name: str
    supercategory: str | None = None


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int
    bbox: tuple[Coordinate, Coordinate, Coordinate, Coordinate]
    attributes: dict[str, Any] = {}  # where CVAT keeps them too


class _Dataset(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


def write(pictures: list[Marked], folder: Path) -> None:
    """A picture's `file_name` starts at the folder that holds them all."""
    classes = classes_of(pictures)
    ids = {name: number for number, name in enumerate(classes, 1)}
    images, annotations = [], []
    for image, picture in enumerate(pictures, 1):
        images.append(_Image(image, picture.name, *(picture.size or ())))
        for mark in picture.marks:
            x0, y0, x1, y1 = mark.box
            bbox = [round(side, 3) for side in (x0, y0, x1 - x0, y1 - y0)]
            annotations.append(
                {
                    "image_id": image,
                    "category_id": ids[mark.name],
                    "bbox": bbox,
                    "area": round(bbox[2] * bbox[3], 1),
                    "iscrowd": 0,
                    "segmentation": [],
                    "attributes": msgspec.to_builtins(mark.origin) | {"plane": mark.plane},
                }
            )
    dataset = {
        "info": {"description": "Pollen grains, from edgepollen"},
        "licenses": [],
        "images": images,
        "categories": [
            _Category(ids[name], name, "pollen" if pollen else NOT_POLLEN)
            for name, pollen in classes.items()
        ],
        "annotations": [{"id": number} | own for number, own in enumerate(annotations, 1)],
    }
    (folder / FILE_NAME).write_bytes(msgspec.json.encode(dataset))


def parsed(content: Any, path: Path) -> list[Marked]:
    """Of an outline, its box is taken."""
    dataset = converted(content, _Dataset, path)
    categories = {category.id: category for category in dataset.categories}
    pictures = {
        image.id: Marked(image.file_name, [], (image.width, image.height) if image.width else None)
        for image in dataset.images
    }
    for annotation in dataset.annotations:
        if annotation.image_id not in pictures or annotation.category_id not in categories:
            raise SettingError(
                f"{path}: an annotation has an image or a category that is not listed"
            )
        (x, y, width, height), category = annotation.bbox, categories[annotation.category_id]
        pollen, plane = category.supercategory != NOT_POLLEN, annotation.attributes.get("plane")
        pictures[annotation.image_id].marks.append(
            Mark(
                (x, y, x + width, y + height),
                category.name,
                pollen,
                plane if isinstance(plane, int) else None,
                origin_from(annotation.attributes),
            )
        )
    return list(pictures.values())
