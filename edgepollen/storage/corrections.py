"""People's names for grains. The model's answer stays beside them, and each edit can be undone."""

import json
from collections.abc import Sequence

from edgepollen.counting.concentration import with_counts
from edgepollen.records import NOT_POLLEN, Measurement, Taxon

from .database import Database
from .gallery import Gallery
from .logbook import Logbook

_AMONG = "IN (SELECT value FROM json_each(?))"


class Corrections:
    """Changes labels, and revises the measurements that they belong to."""

    def __init__(self, database: Database) -> None:
        self.database, self._logbook, self._gallery = database, Logbook(database), Gallery(database)

    def taxa(self) -> dict[str, Taxon]:
        """Those of the pack at work, and those that people have described since."""
        described = self.database.note("taxa", list[Taxon]) or []
        return {
            t.name: t
            for t in (Taxon(NOT_POLLEN, pollen=False), *self._logbook.site.taxa, *described)
        }

    def describe(self, taxon: Taxon) -> None:
        """Add a taxon or change what is said of it. Whether it is pollen may change counts."""
        with self.database.transaction():
            was = self.taxa().get(taxon.name, Taxon(taxon.name))
            others = [
                t for t in self.database.note("taxa", list[Taxon]) or [] if t.name != taxon.name
            ]
            self.database.set_note("taxa", [*others, taxon])
            grains = (
                self._gallery.grains("WHERE label = ?", taxon.name)
                if was.pollen != taxon.pollen
                else []
            )
            revised = self._recount([grain["grain"] for grain in grains])
        self._logbook.copy_to_journal(revised)

    def label(self, grains: Sequence[int], label: str) -> int:
        """Name grains; returns how many there were."""
        with self.database.transaction():
            found = self._gallery.grains(f"WHERE grain {_AMONG}", json.dumps(grains))
            edit = (self.database.value("SELECT max(edit) FROM edits") or 0) + 1
            self.database.many(
                "INSERT INTO edits VALUES (?, ?, ?)",
                [(edit, g["grain"], g["label"]) for g in found],
            )
            changes = [(label, self._gallery.crop(g), g["grain"]) for g in found]
            self.database.many("UPDATE grains SET label = ?, crop = ? WHERE grain = ?", changes)
            revised = self._recount(grains)
        self._logbook.copy_to_journal(revised)
        return len(found)

    def undo(self) -> int:
        """Take back the last edit; returns how many grains it had named."""
        with self.database.transaction():
            undone = self.database.rows(
                "DELETE FROM edits WHERE edit = (SELECT max(edit) FROM edits) RETURNING earlier,"
                " grain"
            )
            self.database.many("UPDATE grains SET label = ? WHERE grain = ?", map(tuple, undone))
            revised = self._recount([grain for _, grain in undone])
        self._logbook.copy_to_journal(revised)
        return len(undone)

    def _recount(self, grains: Sequence[int]) -> list[Measurement]:
        other = {name for name, taxon in self.taxa().items() if not taxon.pollen}
        frames = (
            "SELECT frame, measurement FROM frames WHERE frame IN (SELECT frame FROM grains WHERE"
            f" grain {_AMONG})"
        )
        revised = []
        for frame, id in self.database.rows(frames, json.dumps(grains)):
            if (
                old := self._logbook.get(id)
            ) and old.total:  # a gap or a reference sample stays one
                rows = self.database.rows(
                    "SELECT taxon, rejected, label FROM grains WHERE frame = ?", frame
                )
                now = [
                    (label, label * (label in other)) if label else (taxon, rejected)
                    for taxon, rejected, label in rows
                ]
                if (new := with_counts(old, now)) != old:
                    revised.append(self._logbook.revise(new))
        return revised
