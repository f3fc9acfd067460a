"""Stored grains. All reading goes through the view `current_grains`, so all results agree."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np

from edgepollen.records import UNKNOWN, Grains
from edgepollen.vision.boxes import overlaps

from .database import AMONG, NO_LIMIT, Database
from .pictures import EncodedFrame, PictureFiles
from .taxa import TaxonStore

_SAME_GRAIN_IOU = 0.5  # two detectors' boxes of one grain overlap more, and two grains' less


class StoredGrain(msgspec.Struct, frozen=True):
    """A grain, with what the models said of it and what holds now."""

    grain: int
    frame: int
    x0: float
    y0: float
    x1: float
    y1: float
    score: float | None
    diameter_um: float | None
    plane: int | None
    shape: str | None  # JSON
    found_by: str | None  # the detector's id, or `person`; None where database 1 did not keep it
    rejected: str  # the filter's reason, or ""; never a taxon
    named_by: str | None  # the id of the pack that gave `taxon`
    taxon: str | None
    best: str | None
    confidence: float | None
    label: str | None  # the name that a person gave
    name: str | None  # the current name
    left_out: str  # why it does not count now, or ""
    has_picture: int

    @property
    def box(self) -> tuple[float, float, float, float]:
        """In the pixels of its frame."""
        return self.x0, self.y0, self.x1, self.y1

    @property
    def counts(self) -> bool:
        """Whether it is counted as pollen."""
        return not self.left_out


_SELECT = f"""SELECT {", ".join(f"g.{name}" for name in StoredGrain.__struct_fields__[:-1])},
    crop IS NOT NULL OR coalesce(kept_bytes, 0) > 0
    FROM current_grains AS g LEFT JOIN frames USING (frame)"""
_NEWEST = "AND grain < ? ORDER BY grain DESC LIMIT ?"


def columns_of(grains: Grains, model: str) -> dict[str, list[Any]]:
    """As the table has them. `model` is an `Analyzer`'s id."""
    detector, _, pack = model.partition("+")
    arrays = {
        "score": grains.scores,
        "diameter_um": grains.diameter_um,
        "plane": grains.plane,
        "rejected": grains.filter_reasons,
        "taxon": grains.taxa,
        "best": grains.best,
        "confidence": grains.confidence,
        "rival": grains.rival,
        "evidence": grains.evidence,
    }
    absent = [None] * len(grains)
    columns = dict(zip(("x0", "y0", "x1", "y1"), grains.boxes.T.tolist(), strict=True))
    columns |= {name: absent if a is None else a.tolist() for name, a in arrays.items()}
    shapes = absent if grains.shapes is None else grains.shapes
    columns["shape"] = [None if s is None else json.dumps(vars(s)) for s in shapes]
    columns["found_by"] = [detector] * len(grains)
    columns["named_by"] = [pack or None] * len(grains)
    return columns


class GrainStore:
    """Lists that can be long come a page at a time: `most` grains, numbered under `before`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._files = PictureFiles(database.folder)

    def _read(self, clause: str, *values: Any) -> list[StoredGrain]:
        return [StoredGrain(*row) for row in self._database.rows(f"{_SELECT} {clause}", *values)]

    def get(self, numbers: Sequence[int]) -> list[StoredGrain]:
        """Those of these numbers that exist."""
        return self._read(f"WHERE grain {AMONG}", json.dumps(numbers))

    def of_frame(self, frame: int, after: int = 0, most: int = NO_LIMIT) -> list[StoredGrain]:
        """Counted or not, in the order in which they were stored."""
        return self._read(
            "WHERE frame = ? AND grain > ? ORDER BY grain LIMIT ?", frame, after, most
        )

    def counted_in(
        self, measurements: Sequence[str], name: str | None, before: int, most: int
    ) -> list[StoredGrain]:
        """Those behind the counts of these measurements; with `name`, of that taxon."""
        return self._read(
            f"WHERE frame IN (SELECT frame FROM frames WHERE measurement {AMONG})"
            f" AND left_out = '' AND (? IS NULL OR coalesce(g.name, ?) = ?) {_NEWEST}",
            *(json.dumps(measurements), name, UNKNOWN, name, before, most),
        )

    def labelled(self, label: str, before: int, most: int) -> list[StoredGrain]:
        """Those that people have given this name."""
        return self._read(f"WHERE label = ? {_NEWEST}", label, before, most)

    def unnamed(self, before: int, most: int) -> list[StoredGrain]:
        """Those that count, and that neither a pack nor a person has named."""
        return self._read(  # spelled as the index is
            "WHERE label IS NULL AND rejected = '' AND coalesce(taxon, 'unknown') = 'unknown'"
            f" {_NEWEST}",
            before,
            most,
        )

    def refused(self, before: int, most: int) -> list[StoredGrain]:
        """Those that the filter or the pack left out, and that nobody has named."""
        found = self._read(f"WHERE label IS NULL AND rejected != '' {_NEWEST}", before, most)
        for name in TaxonStore(self._database).not_pollen():
            found += self._read(
                f"WHERE taxon = ? AND label IS NULL AND rejected = '' {_NEWEST}", name, before, most
            )
        return sorted(found, key=lambda grain: -grain.grain)[:most]

    def label_counts(self) -> dict[str, int]:
        """How many grains people have given each name."""
        rows = self._database.rows(
            "SELECT label, count(*) FROM grains WHERE label IS NOT NULL GROUP BY label"
        )
        return {row[0]: row[1] for row in rows}

    def tally(self, frame: int) -> list[tuple[str | None, str]]:
        """Each grain's current name, and why it is left out: what `with_counts` takes."""
        rows = self._database.rows(
            "SELECT name, left_out FROM current_grains WHERE frame = ? ORDER BY grain", frame
        )
        return [(name, left_out) for name, left_out in rows]

    def doubt(self, frame: int) -> dict[str, float]:
        """By taxon, the variance of its count from the grains that a pack may have misnamed."""
        rows = self._database.rows(
            """WITH named AS (SELECT taxon, rival, confidence * (1 - confidence) AS doubt
                FROM grains WHERE frame = ? AND label IS NULL AND rejected = '')
            SELECT taxon, round(sum(doubt), 2) AS summed
            FROM (SELECT taxon, doubt FROM named UNION ALL SELECT rival, doubt FROM named)
            WHERE taxon IN (SELECT name FROM taxa WHERE pollen)
            GROUP BY taxon HAVING summed > 0""",
            frame,
        )
        return {row[0]: row[1] for row in rows}

    def crop(self, grain: int) -> bytes | None:
        """As a JPEG. A grain that someone has named keeps its picture for good."""
        rows = self._database.rows(
            "SELECT crop, file, at, length FROM grains LEFT JOIN frames USING (frame)"
            " WHERE grain = ?",
            grain,
        )
        if not rows:
            return None
        own, file, start, length = rows[0]
        return own or self._files.read(file, start, length)

    def fill(self, frame: int, content: EncodedFrame, model: str) -> None:
        """Store a frame's grains in place of any that it had. People's names stay.

        A named grain that is found again takes the new findings, and one that is not is kept.
        """
        columns = columns_of(content.grains, model)
        columns["length"] = [len(crop) for crop in content.crops]
        columns["at"] = list(accumulate(columns["length"], initial=len(content.preview)))[:-1]
        rows = dict(enumerate(zip(*columns.values(), strict=True)))
        with self._database.transaction():
            self.drop_unlabelled(frame)
            if named := self.of_frame(frame):
                old, new, _, iou = overlaps(np.array([g.box for g in named]), content.grains.boxes)
                for pair in np.argsort(-iou):
                    if iou[pair] >= _SAME_GRAIN_IOU and new[pair] in rows:
                        findings = dict(zip(columns, rows.pop(new[pair]), strict=True))
                        self._database.update("grains", named[old[pair]].grain, findings)
            self._database.many(
                f"INSERT INTO grains (frame, {', '.join(columns)})"
                f" VALUES ({frame}{', ?' * len(columns)})",
                rows.values(),
            )

    def drop_unlabelled(self, frame: int) -> None:
        """Delete those of a frame that nobody has named."""
        self._database.rows("DELETE FROM grains WHERE frame = ? AND label IS NULL", frame)
