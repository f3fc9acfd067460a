"""A network's daily bulletin: each station's daily means, with their levels."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from typing import IO

import msgspec
from markupsafe import Markup

from edgepollen.counting.levels import Level, load_levels
from edgepollen.reports.rendering import UNITS, rendered
from edgepollen.reports.tables import write_rows
from edgepollen.storage.network import Network

_MOST_COLUMNS = 12  # on the page; the CSV has every taxon
_HEADER = ("date", "station", "place", "taxon", "value", "unit", "level", "levels", "coverage")


class Graded(msgspec.Struct):
    """A daily mean and its level."""

    value: float
    level: Level | None


class Entry(msgspec.Struct):
    """One station's local day. With too little coverage, `total` is None and `taxa` is empty."""

    date: date
    station: str
    place: str | None
    coverage: float
    unit: str
    total: float | None
    taxa: dict[str, Graded]
    levels: str  # the table's title
    simulated: bool


@dataclass(frozen=True)
class Bulletin:
    """What `read_bulletin` gives."""

    day: date
    entries: list[Entry]
    names: dict[str, str]  # what people call each taxon

    def write_csv(self, file: IO[str]) -> None:
        """A row for each station and taxon, and for its total. A gap is NA."""
        write_rows(file, [_HEADER])
        for e in self.entries:
            total = "NA" if e.total is None else e.total
            amounts = [*((t, g.value, g.level) for t, g in e.taxa.items()), ("total", total, None)]
            write_rows(
                file,
                (
                    (e.date, e.station, e.place, taxon, value, e.unit, level, e.levels, e.coverage)
                    for taxon, value, level in amounts
                ),
            )

    def html(self) -> Markup:
        """The table, with a column for each of the commonest taxa."""
        sums: dict[str, float] = {}
        for entry in self.entries:
            for taxon, graded in entry.taxa.items():
                sums[taxon] = sums.get(taxon, 0) + graded.value
        flying = sorted(filter(sums.get, sums), key=lambda taxon: -sums[taxon])
        tables = [title for title, _ in Counter(e.levels for e in self.entries).most_common()]
        return rendered(
            "bulletin.html",
            bulletin=self,
            columns=flying[:_MOST_COLUMNS],
            more=len(flying[_MOST_COLUMNS:]),
            tables=tables,
            units=UNITS,
        )


def read_bulletin(network: Network, day: date | None = None, levels: str | None = None) -> Bulletin:
    """The bulletin of a collector's stations.

    Args:
        network: Of the collector's database.
        day: Each station's local day. With none, yesterday.
        levels: One level table for all. With none, each station's own.
    """
    day = day or date.today() - timedelta(1)
    means, table = network.day(day), load_levels(levels) if levels else None
    entries, names = [], dict[str, str]()
    for station in network.all():
        if not (mean := means.get(station.name)) and station.retired:
            continue
        about = msgspec.structs.replace(station.about, levels=table or station.about.levels)
        rules, latest = about.rules(), station.summary.latest
        taxa = {}
        for taxon, value in sorted(mean.taxa.items()) if mean else ():
            taxa[taxon] = Graded(value, rules.level(taxon, mean) if mean else None)
            if names.get(taxon, taxon) == taxon:
                names[taxon] = rules.shown(taxon)
        figures = (mean.coverage, mean.unit, mean.total) if mean else (0.0, "per_m3", None)
        simulated = bool(latest and latest.simulated)
        entries.append(
            Entry(day, station.name, about.place, *figures, taxa, rules.levels.title, simulated)
        )
    return Bulletin(day, entries, names)
