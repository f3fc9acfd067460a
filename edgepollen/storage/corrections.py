"""Whatever changes a stored grain's name, or whether it counts, and the revisions that follow."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from edgepollen.counting.concentration import with_counts
from edgepollen.records import UNKNOWN, Measurement, Taxon

from .database import AMONG, Database
from .grains import PERSON, GrainStore, StoredGrain
from .journal import Journal
from .measurements import MeasurementStore
from .samples import SampleStore
from .steps import NamedPatch, Patch, Step, StepStore, TaxonPatch
from .taxa import TaxonStore


@dataclass
class Change:
    """What a correction touched. Set `step.what` to say what it was."""

    step: Step = field(default_factory=Step)
    frames: set[int] = field(default_factory=set)
    numbers: set[int] = field(default_factory=set)  # of the grains
    named: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by measurement

    @property
    def grains(self) -> int:
        """How many."""
        return len(self.numbers)


class Corrections:
    """The model's answer stays beside a person's label.

    What is done inside `with corrections.by(author)` is one step, which that author can undo.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._measurements = MeasurementStore(database)
        self._grains = GrainStore(database)
        self._taxa = TaxonStore(database)
        self._samples = SampleStore(database)
        self._steps = StepStore(database)
        self._change: Change | None = None

    @contextlib.contextmanager
    def by(self, author: str | None) -> Iterator[Change]:
        """One transaction, which ends by counting again. With no author, it cannot be undone."""
        if self._change:
            yield self._change
            return
        with self._database.transaction():
            self._change = change = Change()
            before = self._taxa.rows()
            try:
                yield change
            finally:
                self._change = None
            self._follow_taxa(change, before)
            revised = self._recount(change)
            self._samples.mark_stale(change.frames, every=bool(change.step.taxa))
            if author is not None and (change.step.grains or change.step.taxa):
                self._steps.add(author, change.step)
        Journal(self._database.folder).append(revised)

    def _follow_taxa(self, change: Change, before: dict[str, dict[str, Any]]) -> None:
        after = self._taxa.rows()
        for name in before | after:
            old, new = before.get(name), after.get(name)
            if old == new:
                continue
            change.step.taxa.append(TaxonPatch(name, old, new))
            effects = {
                (row["pollen"], row["now_called"]) if row else (1, None) for row in (old, new)
            }
            if len(effects) > 1:
                rows = self._database.rows(
                    "SELECT grain, frame FROM grains"
                    f" WHERE label = ? OR (taxon {AMONG} AND label IS NULL)",
                    name,
                    json.dumps([name, *self._taxa.former_names(name)]),
                )
                change.numbers.update(row[0] for row in rows)
                change.frames.update(row[1] for row in rows)

    def _recount(self, change: Change) -> list[Measurement]:
        rows = self._database.rows(
            f"SELECT measurement, frame FROM frames WHERE frame {AMONG} ORDER BY frame",
            json.dumps(list(change.frames)),
        )
        frames = dict.fromkeys(change.named) | {id: frame for id, frame in rows if id}
        revised = []
        for id, frame in frames.items():
            old = self._measurements.get(id)
            if old and old.total:  # a gap or a reference sample stays one
                new = structs.replace(old, named=change.named.get(id, old.named))
                if frame:
                    new = with_counts(new, self._grains.tally(frame), self._grains.doubt(frame))
                if new != old:
                    revised.append(self._measurements.revise(new))
        return revised

    def _apply(self, change: Change, patches: Sequence[Patch]) -> None:
        for patch in patches:
            change.step.grains.append(patch)
            for grain, frame in self._steps.apply(patch):
                change.numbers.add(grain)
                change.frames.add(frame)

    def set_columns(self, grains: Sequence[int], values: dict[str, Any]) -> Change:
        """A grain that a person has touched keeps its picture for good."""
        with self.by(None) as change:
            self._grains.keep_crops(grains)
            self._apply(change, self._steps.patches(grains, values))
        return change

    def label(self, grains: Sequence[int], label: str | None) -> Change:
        """Name grains. With None, the models' answer holds again."""
        return self.set_columns(self._grains.originals(grains), {"label": label})

    def delete(self, grains: Sequence[int]) -> Change:
        """Remove boxes. They stay away when their file is analysed again."""
        return self.set_columns(self._grains.originals(grains), {"box_edit": "deleted"})

    def add(self, frame: int, values: dict[str, Any]) -> int:
        """Store a grain that a person has found; returns its number. `values` are its columns."""
        own = {"frame": frame, "found_by": PERSON, "rejected": "", "box_edit": "deleted"}
        with self.by(None):
            grain = self._database.insert("grains", values | own)
            self.set_columns([grain], {"box_edit": "added"})
        return grain

    def move(self, grain: StoredGrain, values: dict[str, Any]) -> None:
        """Give a grain another box, and the columns that follow from it."""
        if not grain.box_edit:
            values = values | {"box_edit": "moved", "found_box": json.dumps(grain.box)}
        self.set_columns([grain.grain], values)

    def describe(self, taxa: Sequence[Taxon], *, by_person: bool = True) -> Change:
        """Add taxa, or change what is said of them. Whether one is pollen may change counts."""
        with self.by(None) as change:
            for taxon in taxa:
                self._taxa.put(taxon, by_person=by_person)
        return change

    def merge(self, old: str, new: str) -> Change:
        """All that was called `old` is `new` now. Into `unknown`, people's labels are taken off."""
        with self.by(None) as change:
            self._taxa.redirect(old, new)
            rows = self._database.rows("SELECT grain FROM grains WHERE label = ?", old)
            label = {"label": None if new == UNKNOWN else new}
            self._apply(change, self._steps.patches([row[0] for row in rows], label))
            alike = defaultdict(list)
            for id, named in self._named():
                if old in named:
                    alike[named].append(id)
            for named, ids in alike.items():
                now = self._taxa.current_names(named)
                change.step.named.append(NamedPatch(ids, named, now))
                change.named |= dict.fromkeys(ids, now)
        return change

    def _named(self) -> list[tuple[str, tuple[str, ...]]]:
        rows = self._database.rows(
            "SELECT id, json_extract(payload, '$.named') FROM measurements ORDER BY start"
        )
        return [(id, tuple(json.loads(named or "[]"))) for id, named in rows]

    def _replay(self, author: str, *, undone: bool) -> Change:
        with self.by(None) as change:
            step = self._steps.take(author, undone=undone) or Step()
            change.step.what = step.what
            self._apply(change, step.grains)
            taxa = self._taxa.rows()
            for patch in step.taxa:
                if taxa.get(patch.name) == patch.before:
                    self._taxa.restore(patch.name, patch.after)
            named = dict(self._named()) if step.named else {}
            for names in step.named:
                same = [id for id in names.measurements if named.get(id) == names.before]
                change.named |= dict.fromkeys(same, names.after)
        return change

    def undo(self, author: str = "") -> Change:
        """Take back the author's last step, except where someone has changed a grain since."""
        return self._replay(author, undone=False)

    def redo(self, author: str = "") -> Change:
        """Do again what the author undid last."""
        return self._replay(author, undone=True)

    def next_steps(self, author: str) -> tuple[str | None, str | None]:
        """What `undo` would take back, and what `redo` would do."""
        return self._steps.what(author, undone=False), self._steps.what(author, undone=True)
