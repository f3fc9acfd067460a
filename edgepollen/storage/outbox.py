"""Measurements that the broker has not accepted yet, in the order in which to send them."""

from collections.abc import Iterable

import msgspec

from edgepollen.records import Measurement

from .database import Database


class Outbox:
    """`MeasurementStore` fills it, in the transaction that stores a measurement."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, id: str) -> None:
        """Queue a stored measurement."""
        self._database.rows("INSERT INTO outbox (id) VALUES (?)", id)

    def waiting(self, most: int) -> list[tuple[int, Measurement]]:
        """The head of the outbox: each place in it, with its measurement."""
        rows = self._database.rows(
            "SELECT position, payload FROM outbox JOIN measurements USING (id) ORDER BY position"
            " LIMIT ?",
            most,
        )
        return [(position, msgspec.json.decode(text, type=Measurement)) for position, text in rows]

    def delivered(self, positions: Iterable[int]) -> None:
        """The broker has accepted these."""
        with self._database.transaction():
            self._database.many("DELETE FROM outbox WHERE position = ?", [(p,) for p in positions])

    def backlog(self) -> int:
        """How many wait."""
        return int(self._database.value("SELECT count(*) FROM outbox"))

    def last_position(self) -> int:
        """Changes with each new measurement and each revision."""
        return int(
            self._database.value("SELECT seq FROM sqlite_sequence WHERE name = 'outbox'") or 0
        )

    def queue_again(self, first: int, last: int) -> int:
        """Put these sequence numbers back in the outbox; returns how many there are."""
        queued = self._database.rows(
            "INSERT INTO outbox (id) SELECT id FROM measurements WHERE sequence BETWEEN ? AND ?"
            " ORDER BY sequence RETURNING id",
            first,
            last,
        )
        return len(queued)
