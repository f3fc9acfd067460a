"""What a pack said of stored grains, and the names that follow from the recent mix of taxa."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from edgepollen.records import Taxon
from edgepollen.taxa.namer import Name, names_by_mix

from .database import AMONG, Database
from .measurements import stamp

NAME_COLUMNS = ("taxon", "best", "confidence", "rival", "evidence")
FEWEST_FOR_A_MIX = 100  # grains; with fewer, older ones help out
_MOST_FOR_A_MIX = 400  # more would only follow the air more slowly
_RECENT, _OLDEST = timedelta(days=1), timedelta(days=7)
_UNNAMED = "label IS NULL AND rejected = ''"
_OF_MEASUREMENTS = f"frame IN (SELECT frame FROM frames WHERE measurement {AMONG})"
_SHUFFLED = "grain * 2654435761 % 4294967296"  # Knuth's multiplicative hash


def values_of(name: Name) -> tuple[Any, ...]:
    """For `NAME_COLUMNS`."""
    return tuple(getattr(name, column) for column in NAME_COLUMNS)


class NamingStore:
    """Grains that the filter refused, or that people have named, are no part of a mix."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def _earlier(self, pack: str, frame: int, now: datetime) -> list[bytes]:
        rows = self._database.rows(
            "SELECT evidence, start FROM measurements CROSS JOIN frames ON measurement = id"
            " CROSS JOIN grains USING (frame) WHERE start BETWEEN ? AND ? AND frame != ?"
            f" AND named_by = ? AND evidence IS NOT NULL AND {_UNNAMED}"
            " ORDER BY start DESC LIMIT ?",
            *(stamp(now - _OLDEST), stamp(now), frame, pack, _MOST_FOR_A_MIX),
        )
        recent = sum(start >= stamp(now - _RECENT) for _, start in rows)
        return [evidence for evidence, _ in rows[: max(recent, FEWEST_FOR_A_MIX)]]

    def follow_mix(self, frame: int, taxa: Sequence[Taxon], now: datetime) -> None:
        """Name a new frame's grains again, together with those of the last day."""
        rows = self._database.rows(
            "SELECT grain, evidence, named_by FROM grains"
            f" WHERE frame = ? AND evidence IS NOT NULL AND {_UNNAMED}",
            frame,
        )
        if not rows:
            return
        earlier = self._earlier(rows[0]["named_by"], frame, now)
        names = names_by_mix(taxa, [row["evidence"] for row in rows], earlier)
        self._database.many(
            f"UPDATE grains SET {' = ?, '.join(NAME_COLUMNS)} = ? WHERE grain = ?",
            [(*values_of(name), row["grain"]) for name, row in zip(names, rows, strict=True)],
        )

    def passed(self, measurements: Sequence[str]) -> int:
        """How many of their grains the filter let through, whatever they were called then."""
        count: int = self._database.value(
            f"SELECT count(*) FROM current_grains WHERE {_OF_MEASUREMENTS} AND rejected = ''",
            json.dumps(measurements),
        )
        return count

    def drawn(self, measurements: Sequence[str] | None, most: int) -> list[int]:
        """Some of those, by a chance that is the same each time. With None, of the whole store."""
        rows = self._database.rows(
            f"SELECT grain FROM current_grains WHERE rejected = ''"
            f" AND {_OF_MEASUREMENTS if measurements is not None else '? IS NOT NULL'}"
            f" ORDER BY {_SHUFFLED} LIMIT ?",
            json.dumps(measurements),
            most,
        )
        return [row[0] for row in rows]

    def months(self, grains: Sequence[int]) -> list[int]:
        """In which a station caught these grains, by UTC."""
        rows = self._database.rows(
            "SELECT start FROM grains JOIN frames USING (frame)"
            f" JOIN measurements ON id = measurement WHERE grain {AMONG}",
            json.dumps(grains),
        )
        return [datetime.fromisoformat(row[0]).month for row in rows]
