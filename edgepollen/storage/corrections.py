"""Whatever changes a stored grain's name, or whether it counts, and the revisions that follow."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from edgepollen.counting.concentration import with_counts
from edgepollen.records import Measurement, Taxon

from .database import AMONG, Database
from .grains import GrainStore
from .journal import Journal
from .measurements import MeasurementStore
from .taxa import TaxonStore


@dataclass
class Change:
    """What a correction touched."""

    grains: int = 0
    frames: set[int] = field(default_factory=set)


class Corrections:
    """The model's answer stays beside a person's label, and each labelling can be undone."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._measurements = MeasurementStore(database)
        self._grains = GrainStore(database)
        self._taxa = TaxonStore(database)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Change]:
        """One transaction, which ends by counting the touched frames again."""
        change = Change()
        with self._database.transaction():
            yield change
            revised = self._recount(change.frames)
        Journal(self._database.folder).append(revised)

    def _recount(self, frames: set[int]) -> list[Measurement]:
        revised = []
        for frame, id in self._database.rows(
            f"SELECT frame, measurement FROM frames WHERE frame {AMONG} ORDER BY frame",
            json.dumps(list(frames)),
        ):
            old = self._measurements.get(id)
            if old and old.total:  # a gap or a reference sample stays one
                new = with_counts(old, self._grains.tally(frame), self._grains.doubt(frame))
                if new != old:
                    revised.append(self._measurements.revise(new))
        return revised

    def describe(self, taxa: Sequence[Taxon], *, by_person: bool = True) -> Change:
        """Add taxa, or change what is said of them. Whether one is pollen may change counts."""
        with self._changing() as change:
            before = self._taxa.not_pollen()
            for taxon in taxa:
                self._taxa.put(taxon, by_person=by_person)
            for name in before ^ self._taxa.not_pollen():
                rows = self._database.rows(
                    "SELECT frame FROM grains WHERE label = ? OR (taxon = ? AND label IS NULL)",
                    name,
                    name,
                )
                change.grains += len(rows)
                change.frames.update(row[0] for row in rows)
        return change

    def label(self, grains: Sequence[int], label: str) -> Change:
        """Name grains."""
        with self._changing() as change:
            found = self._grains.get(grains)
            edit = (self._database.value("SELECT max(edit) FROM edits") or 0) + 1
            self._database.many(
                "INSERT INTO edits VALUES (?, ?, ?)", [(edit, g.grain, g.label) for g in found]
            )
            self._database.many(
                "UPDATE grains SET label = ?, crop = ? WHERE grain = ?",
                [(label, self._grains.crop(g.grain), g.grain) for g in found],
            )
            change.grains = len(found)
            change.frames = {grain.frame for grain in found}
        return change

    def undo(self) -> Change:
        """Take back the last labelling."""
        with self._changing() as change:
            undone = self._database.rows(
                "DELETE FROM edits WHERE edit = (SELECT max(edit) FROM edits)"
                " RETURNING earlier, grain"
            )
            self._database.many("UPDATE grains SET label = ? WHERE grain = ?", map(tuple, undone))
            change.grains = len(undone)
            change.frames = {g.frame for g in self._grains.get([grain for _, grain in undone])}
        return change
