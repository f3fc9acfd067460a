"""A file's grains as plain rows: the same from the models as from the database."""

import dataclasses
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgepollen.records import Grains
from edgepollen.vision.shape import Shape

from .findings import Finding

GRAIN_COLUMNS = (
    "score",
    "taxon",
    "confidence",
    "diameter_um",
    "plane",
    *(field.name for field in dataclasses.fields(Shape)),
)


@dataclass(frozen=True)
class FileResult:
    """What `analyze --json` prints of a file."""

    file: Path
    grains: list[dict[str, Any]]  # those that count: `box`, and any of `GRAIN_COLUMNS`
    rejected: dict[str, int]  # how many things do not count, by reason
    um_per_px: float | None
    z_mm: float | None  # of a hologram


def _rounded(value: Any, digits: int) -> Any:
    return round(value, digits) if isinstance(value, float) else value


def grain_row(
    box: Sequence[float], name: str | None, found: Mapping[str, Any], shape: Mapping[str, Any]
) -> dict[str, Any]:
    """`found` has score, diameter_um, best, confidence and plane, each of which may be None."""
    row = {
        "box": [round(side, 1) for side in box],
        "score": _rounded(found["score"], 3),
        "taxon": name,
        "diameter_um": _rounded(found["diameter_um"], 1),
    }
    if found["best"] is not None:
        row["best"] = found["best"]
        row["confidence"] = _rounded(found["confidence"], 3)
    if found["plane"] is not None:
        row["plane"] = found["plane"] + 1
    return row | {key: _rounded(value, 3) for key, value in shape.items()}


def scale_and_depth(finding: Finding) -> tuple[float | None, float | None]:
    """µm to a pixel of the file, and a hologram's distance in mm."""
    view = finding.view
    um_per_px = round(view.um_per_px / view.step, 5) if view.um_per_px else None
    return um_per_px, round(view.surface.z_mm, 5) if view.surface else None


def _rows(grains: Grains) -> list[dict[str, Any]]:
    arrays = {
        "box": grains.boxes,
        "score": grains.scores,
        "taxon": grains.taxa,
        "diameter_um": grains.diameter_um,
        "best": grains.best,
        "confidence": grains.confidence,
        "plane": grains.plane,
        "shape": grains.shapes,
    }
    columns = [[None] * len(grains) if a is None else a.tolist() for a in arrays.values()]
    rows = []
    for values in zip(*columns, strict=True):
        found = dict(zip(arrays, values, strict=True))
        shape = vars(found["shape"]) if found["shape"] else {}
        rows.append(grain_row(found["box"], found["taxon"], found, shape))
    return rows


def found_result(path: Path, finding: Finding) -> FileResult:
    """Straight from the models."""
    assert finding.grains.rejected is not None
    rejected = Counter(filter(None, finding.grains.rejected))
    return FileResult(path, _rows(finding.grains.pollen), dict(rejected), *scale_and_depth(finding))


def shape_from(text: str | None) -> dict[str, Any]:
    """A stored grain's."""
    return json.loads(text) if text else {}
