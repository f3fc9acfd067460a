"""Each person's corrections, kept as steps that can be undone and done again."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from .database import AMONG, Database


class Patch(msgspec.Struct, frozen=True):
    """Columns of some grains, as they were and as they became."""

    grains: list[int]
    before: dict[str, Any]
    after: dict[str, Any]


class TaxonPatch(msgspec.Struct, frozen=True):
    """A taxon's row. None: there was none."""

    name: str
    before: dict[str, Any] | None
    after: dict[str, Any] | None


class NamedPatch(msgspec.Struct, frozen=True):
    """The taxa that some measurements could name."""

    measurements: list[str]
    before: tuple[str, ...]
    after: tuple[str, ...]


class Step(msgspec.Struct):
    """One correction. `what` completes "Undo …"."""

    what: str = ""
    grains: list[Patch] = []
    taxa: list[TaxonPatch] = []
    named: list[NamedPatch] = []

    def inverse(self) -> "Step":
        """The step that takes this one back."""
        return Step(
            self.what,
            [Patch(p.grains, p.after, p.before) for p in reversed(self.grains)],
            [TaxonPatch(p.name, p.after, p.before) for p in self.taxa],
            [NamedPatch(p.measurements, p.after, p.before) for p in self.named],
        )


class StepStore:
    """An author is whoever corrects: a browser, or "" for commands and Python."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def patches(self, grains: Sequence[int], values: dict[str, Any]) -> list[Patch]:
        """What setting these columns would change."""
        alike = defaultdict(list)
        for grain, *before in self._database.rows(
            f"SELECT grain, {', '.join(values)} FROM grains WHERE grain {AMONG}", json.dumps(grains)
        ):
            alike[tuple(before)].append(grain)
        return [
            Patch(numbers, dict(zip(values, before, strict=True)), values)
            for before, numbers in alike.items()
            if before != tuple(values.values())
        ]

    def apply(self, patch: Patch) -> list[tuple[int, int]]:
        """Returns each changed grain and its frame. One that has been changed since is left."""
        columns = [f'"{name}"' for name in patch.after if name.isidentifier()]
        rows = self._database.rows(
            f"UPDATE grains SET {', '.join(f'{name} = ?' for name in columns)} WHERE grain {AMONG}"
            f" AND {' AND '.join(f'{name} IS ?' for name in columns)} RETURNING grain, frame",
            *patch.after.values(),
            json.dumps(patch.grains),
            *(patch.before[name] for name in patch.after),
        )
        return [(grain, frame) for grain, frame in rows]

    def add(self, author: str, step: Step) -> None:
        """What the author had undone can no longer be done again."""
        self._database.rows("DELETE FROM steps WHERE author = ? AND undone", author)
        changes = msgspec.msgpack.encode(step)
        self._database.insert("steps", {"author": author, "what": step.what, "changes": changes})

    def _next(self, author: str, undone: bool) -> int | None:
        number: int | None = self._database.value(
            f"SELECT {'min' if undone else 'max'}(step) FROM steps WHERE author = ? AND undone = ?",
            author,
            undone,
        )
        return number

    def what(self, author: str, *, undone: bool) -> str | None:
        """Of the step that would be undone; with `undone`, of that which would be done again."""
        what: str | None = self._database.value(
            "SELECT what FROM steps WHERE step = ?", self._next(author, undone)
        )
        return what

    def take(self, author: str, *, undone: bool) -> Step | None:
        """That step, as it must now be applied."""
        changes = self._database.value(
            "UPDATE steps SET undone = NOT undone WHERE step = ? RETURNING changes",
            self._next(author, undone),
        )
        if changes is None:
            return None
        step = msgspec.msgpack.decode(changes, type=Step)
        return step if undone else step.inverse()
