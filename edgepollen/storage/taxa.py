"""What is known of each taxon. What a person has said of one overrules its pack."""

from collections.abc import Iterable
from typing import Any

from edgepollen.records import UNKNOWN, Taxon

from .database import Database
from .state import StateStore


class TaxonStore:
    """A taxon stays after its pack is gone, since stored grains bear its name.

    One that was renamed, merged or deleted stays too, since a pack goes on giving the old name.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def known(self) -> dict[str, Taxon]:
        """Those of every pack that was used here, and those that people have described."""
        taxa = {}
        for name, display, group, nectar, pollen in self._database.rows(
            "SELECT name, display, plant_group, nectar, pollen FROM taxa"
            " WHERE now_called IS NULL ORDER BY rowid"
        ):
            nectar = None if nectar is None else bool(nectar)
            taxa[name] = Taxon(name, display, group, nectar, bool(pollen))
        return taxa

    def all(self) -> dict[str, Taxon]:
        """Those of the pack in use, and those that people have described."""
        names = {taxon.name for taxon in StateStore(self._database).site.taxa}
        names |= {row[0] for row in self._database.rows("SELECT name FROM taxa WHERE described")}
        return {name: taxon for name, taxon in self.known().items() if name in names}

    def not_pollen(self) -> set[str]:
        """The names of those whose grains do not count."""
        return {row[0] for row in self._database.rows("SELECT name FROM taxa WHERE NOT pollen")}

    def renamed(self) -> dict[str, str]:
        """Each old name with today's, which is `unknown` for a deleted taxon."""
        rows = self._database.rows("SELECT name, now_called FROM taxa WHERE now_called IS NOT NULL")
        return {row[0]: row[1] for row in rows}

    def former_names(self, name: str) -> list[str]:
        """Those that a pack may give for it."""
        return [old for old, new in self.renamed().items() if new == name]

    def current_names(self, names: Iterable[str]) -> tuple[str, ...]:
        """A pack's taxa, as they are called now."""
        renamed = self.renamed()
        current = dict.fromkeys(renamed.get(name, name) for name in names)
        return tuple(name for name in current if name != UNKNOWN)

    def rows(self) -> dict[str, dict[str, Any]]:
        """As they are stored."""
        return {row["name"]: dict(row) for row in self._database.rows("SELECT * FROM taxa")}

    # `Corrections` calls the rest, and revises the counts that they change.

    def put(self, taxon: Taxon, *, by_person: bool) -> None:
        """A name that a person uses again is a taxon of its own again."""
        self._database.rows(
            "INSERT INTO taxa VALUES (?, ?, ?, ?, ?, ?, NULL) ON CONFLICT (name) DO UPDATE SET"
            " display = excluded.display, plant_group = excluded.plant_group,"
            " nectar = excluded.nectar, pollen = excluded.pollen, described = excluded.described,"
            " now_called = NULL WHERE excluded.described >= described",
            *(taxon.name, taxon.display, taxon.group, taxon.nectar, taxon.pollen, by_person),
        )

    def redirect(self, old: str, new: str) -> None:
        """From now on, a pack's `old` means `new`."""
        self._database.rows(
            "UPDATE taxa SET now_called = ?, described = 1 WHERE ? IN (name, now_called)", new, old
        )

    def restore(self, name: str, row: dict[str, Any] | None) -> None:
        """Put back one of `rows`. With None, drop the taxon, unless a grain bears its name."""
        if row:
            number = self._database.value("SELECT rowid FROM taxa WHERE name = ?", name)
            row = {key: value for key, value in row.items() if key.isidentifier()}
            if number:
                self._database.update("taxa", number, row)
            else:
                self._database.insert("taxa", row)
            return
        self._database.rows(
            "DELETE FROM taxa WHERE name = ? AND NOT EXISTS (SELECT 1 FROM grains WHERE label = ?)"
            " AND NOT EXISTS (SELECT 1 FROM grains WHERE taxon = ?)",
            *[name] * 3,
        )
