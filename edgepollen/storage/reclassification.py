"""Another pack's names for stored grains. They wait beside the present ones, and swap with them.

So the change can be shown first, work that was interrupted goes on where it stopped, and undoing
is the same swap again.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from edgepollen.counting.concentration import with_counts
from edgepollen.records import Measurement
from edgepollen.taxa.namer import Name

from .corrections import Corrections
from .database import AMONG, Database
from .grains import GrainStore
from .journal import Journal
from .measurements import MeasurementStore
from .naming import NAME_COLUMNS, values_of

_COLUMNS = ("named_by", *NAME_COLUMNS)
_MOST_FRAMES, _MOST_GRAINS = 12, 1000  # in a transaction, so that a station never waits for long


class Waiting(NamedTuple):
    """A frame whose grains the pack has not named yet."""

    frame: int
    batch: str  # its day or its sample, whose grains share a mix of taxa
    grains: int
    has_crops: bool


class Renaming(NamedTuple):
    """So many grains have one name now, and would get another or the same."""

    before: str | None
    after: str
    grains: int


def applied_pack(database: Database) -> str | None:
    """The id of the one whose names can be taken back."""
    pack: str | None = database.value("SELECT pack FROM renamed_frames WHERE swapped LIMIT 1")
    return pack


class Reclassification:
    """People's labels are never touched."""

    def __init__(self, database: Database, pack: str) -> None:
        self._database = database
        self._pack = pack
        self._measurements = MeasurementStore(database)
        self._grains = GrainStore(database)

    def waiting(self) -> list[Waiting]:
        """In order. What was staged for other packs, and never applied, is dropped first."""
        with self._database.transaction():
            self._drop_others(applied_pack(self._database))
        rows = self._database.rows(
            """SELECT frame, coalesce(substr(start, 1, 10), sample, ''),
                (SELECT count(*) FROM grains WHERE frame = f.frame), kept_bytes > 0
            FROM frames AS f LEFT JOIN measurements ON id = measurement
            WHERE frame NOT IN (SELECT frame FROM renamed_frames WHERE pack = ?1)
                OR EXISTS (SELECT 1 FROM current_grains AS g WHERE frame = f.frame AND label IS NULL
                    AND NOT EXISTS
                    (SELECT 1 FROM renamed_grains WHERE pack = ?1 AND grain = g.grain))
            ORDER BY sample, frame""",
            self._pack,
        )
        return [Waiting(*row) for row in rows]

    def _drop_others(self, spared: str | None) -> None:
        for table in ("renamed_frames", "renamed_grains"):
            self._database.rows(
                f"DELETE FROM {table} WHERE pack != ? AND pack IS NOT ?", self._pack, spared
            )

    def stage(self, frames: Sequence[int], names: dict[int, Name], taxa: Sequence[str]) -> None:
        """Keep the names of all grains of these frames. `taxa` is what the pack can name."""
        marks = ", ".join("?" * (len(_COLUMNS) + 2))
        with self._database.transaction():
            self._swap(self._frames(swapped=True, among=frames))  # new grains came into them
            self._database.many(
                f"INSERT OR REPLACE INTO renamed_grains VALUES ({marks})",
                ((self._pack, grain, self._pack, *values_of(n)) for grain, n in names.items()),
            )
            self._database.many(
                "INSERT OR REPLACE INTO renamed_frames VALUES (?, ?, ?, ?, 0)",
                [(self._pack, frame, self._pack, json.dumps(taxa)) for frame in frames],
            )

    def renamings(self) -> list[Renaming]:
        """What `apply` would do, among the grains that passed the filter and nobody has named."""
        rows = self._database.rows(
            """SELECT g.name,
                coalesce((SELECT now_called FROM taxa WHERE name = new.taxon), new.taxon),
                count(*) FROM renamed_frames AS f
            JOIN current_grains AS g USING (frame)
            JOIN renamed_grains AS new ON new.pack = f.pack AND new.grain = g.grain
            WHERE f.pack = ? AND NOT swapped AND label IS NULL AND rejected = ''
            GROUP BY 1, 2 ORDER BY 3 DESC""",
            self._pack,
        )
        return [Renaming(*row) for row in rows]

    def _frames(self, *, swapped: bool, among: Sequence[int] | None = None) -> list[int]:
        rows = self._database.rows(
            "SELECT frame FROM renamed_frames WHERE pack = ?1 AND swapped = ?2"
            f" AND (?3 = 'null' OR frame {AMONG.replace('?', '?3')}) ORDER BY frame",
            *(self._pack, swapped, json.dumps(among)),
        )
        return [row[0] for row in rows]

    def _swap_grains(self, frame: int) -> None:
        pairs = self._database.rows(
            f"SELECT g.grain, {', '.join(f'{t}.{c}' for t in 'gr' for c in _COLUMNS)}"
            " FROM grains AS g JOIN renamed_grains AS r ON pack = ? AND r.grain = g.grain"
            " WHERE frame = ?",
            *(self._pack, frame),
        )
        settings, half = " = ?, ".join(_COLUMNS), len(_COLUMNS) + 1
        self._database.many(
            f"UPDATE grains SET {settings} = ? WHERE grain = ?",
            [(*row[half:], row[0]) for row in pairs],
        )
        self._database.many(
            f"UPDATE renamed_grains SET {settings} = ? WHERE grain = ? AND pack = ?",
            [(*row[1:half], row[0], self._pack) for row in pairs],
        )

    def _swap_measurement(self, frame: int) -> Measurement | None:
        where, key = "WHERE pack = ? AND frame = ?", (self._pack, frame)
        model, named = self._database.rows(
            f"SELECT model, named FROM renamed_frames {where}", *key
        )[0]
        id = self._database.value("SELECT measurement FROM frames WHERE frame = ?", frame)
        old = self._measurements.get(id) if id else None
        detector, _, pack = old.model.partition("+") if old else ("", "", "")
        self._database.rows(
            f"UPDATE renamed_frames SET swapped = NOT swapped, model = ?, named = ? {where}",
            *(pack, json.dumps(old.named if old else ()), *key),
        )
        if not old:
            return None
        model = f"{detector}+{model}" if model else detector
        new = structs.replace(old, model=model, named=tuple(json.loads(named)))
        if old.total:
            new = with_counts(new, self._grains.tally(frame), self._grains.doubt(frame))
        return self._measurements.revise(new) if new != old else None

    def _swap(self, frames: Sequence[int]) -> None:
        revised = []
        with Corrections(self._database).by(None) as change:
            for frame in frames:
                self._swap_grains(frame)
                revised.append(self._swap_measurement(frame))
            change.frames.update(frames)
        Journal(self._database.folder).append([m for m in revised if m])

    def _swapping(self, frames: list[int]) -> Iterator[list[int]]:
        some, grains = [], 0
        for frame in frames:
            some.append(frame)
            grains += self._database.value("SELECT count(*) FROM grains WHERE frame = ?", frame)
            if len(some) == _MOST_FRAMES or grains >= _MOST_GRAINS or frame == frames[-1]:
                self._swap(some)
                self._database.give_way()
                yield some
                some, grains = [], 0

    def apply(self) -> Iterator[list[int]]:
        """Yields the frames as they are done. An earlier pack's names can then not be undone."""
        self._drop_others(None)
        return self._swapping(self._frames(swapped=False))

    def undo(self) -> Iterator[list[int]]:
        """Yields the frames as they get their earlier names back."""
        return self._swapping(self._frames(swapped=True))
