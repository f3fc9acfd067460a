"""A sample's grains in sum, and by the page. Each question is answered from the index `tallied`."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from edgepollen.records import UNKNOWN

from .database import Database
from .grains import PERSON, SURENESS

_OF_SAMPLE = "frame IN (SELECT frame FROM frames WHERE sample = ?) AND span IS NOT NULL"


class Tally(NamedTuple):
    """Grains that are alike in all that a report tells apart."""

    span: int
    name: str | None
    left_out: str
    label: str | None
    taxon: str | None
    rejected: str
    box_edit: str
    grains: int


class TallyStore:
    """Its cost grows with a sample's grains, but no row of theirs is read."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def of_sample(self, sample: int) -> list[Tally]:
        """Several may be alike."""
        rows = self._database.rows(
            f"SELECT {', '.join(Tally._fields[:-1])}, count(*) FROM current_grains"
            f" WHERE {_OF_SAMPLE} GROUP BY frame, span, label, taxon, rejected, excluded, box_edit",
            sample,
        )
        return [Tally(*row) for row in rows]

    def size(self, sample: int) -> int:
        """All its boxes."""
        count: int = self._database.value(f"SELECT count(*) FROM grains WHERE {_OF_SAMPLE}", sample)
        return count

    def deleted(self, sample: int) -> int:
        """The detector's boxes that people have removed."""
        count: int = self._database.value(
            "SELECT count(*) FROM grains INDEXED BY edited WHERE box_edit != ''"
            f" AND box_edit = 'deleted' AND found_by IS NOT ? AND {_OF_SAMPLE}",
            PERSON,
            sample,
        )
        return count

    def by_doubt(
        self, sample: int, among: Sequence[Tally], most: int = -1, skip: int = 0
    ) -> list[int]:
        """The grains of these tallies, the least sure first and those that people named last."""
        names = {tally.label or tally.taxon or UNKNOWN for tally in among}
        reasons = {tally.left_out for tally in among}
        rows = self._database.rows(
            f"SELECT grain FROM current_grains WHERE {_OF_SAMPLE} AND CASE"
            " WHEN coalesce(label, taxon, ?) IN (SELECT value FROM json_each(?))"
            " THEN left_out IN (SELECT value FROM json_each(?)) END"
            f" ORDER BY label IS NOT NULL, {SURENESS}, grain LIMIT ? OFFSET ?",
            *(sample, UNKNOWN, json.dumps(list(names)), json.dumps(list(reasons)), most, skip),
        )
        return [row[0] for row in rows]

    def within(self, frame: int, box: Sequence[float], most: int) -> list[int]:
        """The grains of a sample's frame whose upper left corner lies in the box."""
        rows = self._database.rows(
            "SELECT grain FROM grains INDEXED BY tallied WHERE frame = ? AND span IS NOT NULL"
            " AND x0 >= ? AND y0 >= ? AND x0 <= ? AND y0 <= ? LIMIT ?",
            *(frame, *box, most),
        )
        return [row[0] for row in rows]
