"""QuPath's GeoJSON: one file for each picture, in pixels from its upper left corner."""

import colorsys
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from edgepollen.errors import SettingError

from .marks import UNNAMED, Mark, Marked, converted, origin_from

SUFFIX = ".geojson"
_OURS = "edgepollen."  # begins our keys among an object's metadata, whose values are all text


class _Plane(msgspec.Struct):
    z: Annotated[int, msgspec.Meta(ge=0)] = 0


class _Geometry(msgspec.Struct):
    type: str = ""
    coordinates: list[Any] = []
    plane: _Plane | None = None


class _Class(msgspec.Struct):
    name: str = ""
    names: list[str] = []  # of a derived class


class _Properties(msgspec.Struct, rename="camel"):
    classification: _Class | str | None = None
    metadata: dict[str, Any] = {}
    child_objects: list["_Feature"] = []


class _Feature(msgspec.Struct):
    geometry: _Geometry | None
    properties: _Properties | None = None


def _feature(mark: Mark) -> dict[str, Any]:
    x0, y0, x1, y1 = (round(side, 2) for side in mark.box)
    ring = [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]
    geometry: dict[str, Any] = {"type": "Polygon", "coordinates": [ring]}
    if mark.plane:
        geometry["plane"] = {"c": -1, "z": mark.plane, "t": 0}
    own = msgspec.to_builtins(mark.origin) | {"pollen": mark.pollen}
    measurements = {"Diameter µm": mark.diameter_um, "Confidence": own["confidence"]}
    hue = zlib.crc32(mark.name.encode()) % 360 / 360
    colour = [round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, 0.85)]
    properties = {
        "objectType": "annotation",  # a detection could not be moved there
        "classification": {"name": mark.name, "color": colour},
        "measurements": {name: round(value, 3) for name, value in measurements.items() if value},
        "metadata": {
            _OURS + key: value if isinstance(value, str) else json.dumps(value)
            for key, value in own.items()
        },
    }
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write(pictures: list[Marked], folder: Path) -> None:
    """NAME.geojson for each."""
    for picture in pictures:
        features = [_feature(mark) for mark in picture.marks]
        (path := folder / (picture.name + SUFFIX)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode({"type": "FeatureCollection", "features": features}))


def _boxes(geometry: _Geometry) -> Iterator[tuple[float, ...]]:
    """Each point, and the bounds of each polygon. A line marks no grain."""
    parts = geometry.coordinates if geometry.type.startswith("Multi") else [geometry.coordinates]
    for part in parts if geometry.type.endswith(("Point", "Polygon")) else ():
        points = np.array([part] if geometry.type.endswith("Point") else part[0], float)[:, :2]
        if not (np.abs(points) < 1e9).all() or points.shape[1] != 2:
            raise ValueError
        yield *points.min(0).tolist(), *points.max(0).tolist()


def _marks(features: list[_Feature]) -> Iterator[Mark]:
    for feature in features:
        properties, geometry = feature.properties or _Properties(), feature.geometry or _Geometry()
        if properties.child_objects:  # it is a region, and they are the grains
            yield from _marks(properties.child_objects)
            continue
        named = properties.classification or ""
        name = named if isinstance(named, str) else named.name or ": ".join(named.names)
        own = {key.removeprefix(_OURS): value for key, value in properties.metadata.items()}
        origin, plane = origin_from(own), geometry.plane and geometry.plane.z
        pollen = not (origin and origin.name == name and own.get("pollen") == "false")
        for box in _boxes(geometry):
            yield Mark(box, name or UNNAMED, pollen, plane or 0, origin)


def parsed(content: Any, path: Path, name: str) -> Marked:
    """A FeatureCollection, a list of features, or one."""
    if isinstance(content, dict):
        content = content.get("features", [content])
    try:
        return Marked(name, list(_marks(converted(content, list[_Feature], path))))
    except (ValueError, TypeError, LookupError):
        raise SettingError(f"{path}: a shape's coordinates are no pairs of numbers") from None
