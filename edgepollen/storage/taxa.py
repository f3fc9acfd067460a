"""What is known of each taxon. What a person has said of one overrules its pack."""

from edgepollen.records import Taxon

from .database import Database
from .state import StateStore


class TaxonStore:
    """A taxon stays after its pack is gone, since stored grains bear its name."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, Taxon]:
        """Those of the pack in use, and those that people have described."""
        of_pack = {taxon.name for taxon in StateStore(self._database).site.taxa}
        taxa = {}
        for name, display, group, nectar, pollen, described in self._database.rows(
            "SELECT name, display, plant_group, nectar, pollen, described FROM taxa ORDER BY rowid"
        ):
            if described or name in of_pack:
                nectar = None if nectar is None else bool(nectar)
                taxa[name] = Taxon(name, display, group, nectar, bool(pollen))
        return taxa

    def not_pollen(self) -> set[str]:
        """The names of those whose grains do not count."""
        return {row[0] for row in self._database.rows("SELECT name FROM taxa WHERE NOT pollen")}

    def put(self, taxon: Taxon, *, by_person: bool) -> None:
        """`Corrections` calls it, and revises the counts that it changes."""
        self._database.rows(
            "INSERT INTO taxa VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET"
            " display = excluded.display, plant_group = excluded.plant_group,"
            " nectar = excluded.nectar, pollen = excluded.pollen, described = excluded.described"
            " WHERE excluded.described >= described",
            *(taxon.name, taxon.display, taxon.group, taxon.nectar, taxon.pollen, by_person),
        )
