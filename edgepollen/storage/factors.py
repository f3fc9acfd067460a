"""Dated factors that bring a station's amounts to those of a trap. The counts stay raw."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from edgepollen.counting.concentration import with_factors
from edgepollen.records import Factor, Measurement, Moment

from .database import Database
from .journal import Journal
from .measurements import MeasurementStore, decode_measurement
from .state import Key, StateStore

_AT_ONCE = 50  # measurements in a transaction, so that a running station never waits for long


class DatedFactor(msgspec.Struct, frozen=True):
    """Holds from `since`, or from the first measurement, until the taxon's next factor."""

    taxon: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]  # "total": all without one
    factor: Factor
    since: Moment | None = None


_FACTORS = Key("factors", list[DatedFactor])


def _in_force(factors: Sequence[DatedFactor], measurement: Measurement) -> dict[str, float]:
    return {f.taxon: f.factor for f in factors if not f.since or f.since <= measurement.start}


class FactorStore:
    """Each measurement states the factors that held at its start."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._state = StateStore(database)
        self._measurements = MeasurementStore(database)

    def all(self) -> list[DatedFactor]:
        """Each taxon's in the order of their dates."""
        return self._state.get(_FACTORS) or []

    def applied_to(self, measurement: Measurement) -> Measurement:
        """A new measurement, with its factors."""
        return with_factors(measurement, _in_force(self.all(), measurement))

    def add(self, factors: Sequence[DatedFactor]) -> int:
        """Each replaces what held for its taxon from its date on. Returns how many were revised."""
        kept = self.all()
        for new in factors:
            kept = [
                old
                for old in kept
                if old.taxon != new.taxon
                or (new.since and (not old.since or old.since < new.since))
            ] + [new]
        return self.replace(kept)

    def replace(self, factors: Sequence[DatedFactor]) -> int:
        """Set all of them, and revise the past. If that is interrupted, a second call ends it."""
        self._state.set(_FACTORS, list(factors))
        count, after = 0, 0
        while True:
            with self._database.transaction():
                rows = self._database.rows(
                    "SELECT rowid, payload FROM measurements WHERE rowid > ?"
                    " ORDER BY rowid LIMIT ?",
                    after,
                    _AT_ONCE,
                )
                revised = [
                    self._measurements.revise(with_factors(old, due))
                    for old in (decode_measurement(payload) for _, payload in rows)
                    if old.total and (due := _in_force(factors, old)) != old.factors
                ]
            if not rows:
                return count
            Journal(self._database.folder).append(revised)
            self._database.give_way()
            count, after = count + len(revised), rows[-1][0]
