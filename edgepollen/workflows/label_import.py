"""Take boxes and names from another program into a sample, as one correction."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from edgepollen.errors import PictureError, SettingError
from edgepollen.labels.marks import UNNAMED, Mark, Marked
from edgepollen.labels.reading import read_labels
from edgepollen.records import SPORE, UNKNOWN
from edgepollen.storage.frames import Frame
from edgepollen.storage.grains import StoredGrain
from edgepollen.storage.store import Store
from edgepollen.taxa.descriptions import same_name
from edgepollen.vision.boxes import SAME_GRAIN_IOU, overlaps

from .batch import Observer, Strict
from .boxes import LARGEST_PX, SMALLEST_PX
from .editor import Editor
from .label_export import chosen_sample, marks_of, named_frames

_LARGEST_UM = 500  # a larger shape is a region of interest
_SAME_PX = 0.02  # our own files hold a box to two places
_ROUNDED_PX = 0.75  # other programs round to whole pixels


@dataclass
class Imported:
    """What `import_labels` did. Its `skipped` shapes are too large or too small for a grain."""

    pictures: int = 0
    added: int = 0
    moved: int = 0
    named: int = 0
    deleted: int = 0
    skipped: int = 0


@dataclass
class _Plan:
    """For one frame. All are made before any is carried out, since pictures share grains."""

    frame: Frame
    pairs: list[tuple[StoredGrain, Mark | None, Mark]] = field(default_factory=list)  # is, will be
    new: list[Mark] = field(default_factory=list)
    missing: list[int] = field(default_factory=list)
    skipped: int = 0


def _parts(name: str) -> tuple[str, ...]:
    """From the file up to the top, whichever system wrote the path."""
    return PureWindowsPath(same_name(name).casefold()).parts[::-1] or ("",)


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


class _Frames:
    """Finds a picture by its name, with or without its suffix, and then by its folders."""

    def __init__(self, frames: dict[str, Frame]) -> None:
        self._by_name, self._by_stem = defaultdict(list), defaultdict(list)
        for name, frame in frames.items():
            file, *folders = _parts(name)
            self._by_name[file].append((folders, frame))
            self._by_stem[_stem(file)].append((folders, frame))

    def of(self, picture: Marked) -> Frame:
        file, *folders = _parts(picture.name)
        tables = (self._by_name, self._by_stem)
        found = next((t[key] for key in (file, _stem(file)) for t in tables if key in t), [])
        if len(found) > 1:
            found = [(own, frame) for own, frame in found if own == folders[: len(own)]]
            found = [pair for pair in found if len(pair[0]) == max(len(own) for own, _ in found)]
            if len(found) != 1:
                raise PictureError("several pictures have this name; give it with its folder")
        if not found:
            raise PictureError("the sample has no picture of this name")
        frame: Frame = found[0][1]
        if picture.size not in (None, (frame.width, frame.height)):
            raise PictureError(f"labelled at another size than its {frame.width}×{frame.height}")
        return frame


def _is_point(mark: Mark) -> bool:
    return mark.box[:2] == mark.box[2:]


def _in_frame(picture: Marked, frame: Frame) -> list[Mark]:
    """Those that can be a grain, in its pixels."""
    size = np.array([frame.width, frame.height] * 2)
    largest = min(_LARGEST_UM / frame.um_per_px, LARGEST_PX) if frame.um_per_px else LARGEST_PX
    marks = []
    for mark in picture.marks:
        box = np.multiply(mark.box, size if picture.relative else 1)
        if (box[:2] >= size[:2]).any() or (box[2:] < 0).any():
            raise PictureError("a box lies outside the picture, so these labels are of another")
        box = np.clip(box, 0, size)
        sides = box[2:] - box[:2]
        if _is_point(mark) or (sides.min() >= SMALLEST_PX and sides.max() <= largest):
            marks.append(replace(mark, box=tuple(box.tolist())))
    return marks


def _plan(store: Store, frame: Frame, picture: Marked) -> _Plan:
    marks, stored = _in_frame(picture, frame), list(marks_of(store, frame))
    plan = _Plan(frame, skipped=len(picture.marks) - len(marks))
    points = np.array([_is_point(mark) for mark in marks], bool)
    theirs = np.reshape([mark.box for mark in marks], (-1, 4)) + np.outer(
        points, [0, 0, 1e-3, 1e-3]
    )
    ours = np.reshape([grain.box for grain, _ in stored], (-1, 4))
    old, new, _, iou = overlaps(ours, theirs)
    left_old, left_new = dict(enumerate(stored)), dict(enumerate(marks))
    for pair in np.argsort(-iou):
        alike = points[new[pair]] or iou[pair] >= SAME_GRAIN_IOU
        if alike and old[pair] in left_old and new[pair] in left_new:
            plan.pairs.append((*left_old.pop(old[pair]), left_new.pop(new[pair])))
    plan.new = list(left_new.values())
    plan.missing = [grain.grain for grain, mark in left_old.values() if mark and not grain.same_as]
    return plan


class _Import:
    def __init__(self, store: Store, editor: Editor) -> None:
        self._store, self._editor = store, editor
        self._taxa: dict[str, str] = {}
        self.done = Imported()

    def _taxon(self, mark: Mark) -> str:
        if mark.name not in self._taxa:
            if mark.name.casefold() in (UNNAMED, UNKNOWN):
                self._taxa[mark.name] = mark.name.casefold()
            else:
                self._taxa[mark.name] = self._editor.taxon(mark.name, pollen=mark.pollen)
        return self._taxa[mark.name]

    def _answer(self, grain: int, new: Mark, confidence: float | None) -> None:
        """A model's name stays a model's."""
        taxon = None if new.name in (SPORE, UNNAMED) else self._taxon(new)
        answer = {"taxon": taxon, "best": taxon, "confidence": confidence}
        own = {"rejected": SPORE if new.name == SPORE else "", "rival": None, "evidence": None}
        self._store.corrections.set_columns(self._store.grains.originals([grain]), answer | own)

    def _name(self, grain: int, old: Mark | None, new: Mark) -> bool:
        """False if nothing changes. `old` is None for what the filter had rejected."""
        was_checked = bool(old and old.origin and old.origin.checked)
        origin = new.origin if new.origin and new.origin.name == new.name else None
        if new.name.casefold() == UNNAMED and old and old.pollen:
            return False
        if origin and not origin.checked:
            if was_checked or (old and old.name == new.name):
                return False
            self._answer(grain, new, origin.confidence)
            return True
        name = new.name if old and old.name == new.name and not origin else self._taxon(new)
        if old and old.name == name and (was_checked or not origin):
            return False
        self._store.corrections.label([grain], UNKNOWN if name == UNNAMED else name)
        return True

    def _add(self, frame: int, mark: Mark) -> None:
        if _is_point(mark):
            done = self._editor.add_at(frame, mark.box[0], mark.box[1], plane=mark.plane)
        else:
            done = self._editor.add(frame, mark.box, plane=mark.plane)
        self.done.added += 1
        self._name(done.grains[0], Mark(mark.box, UNNAMED), mark)

    def carry_out(self, plan: _Plan, *, delete: bool) -> None:
        self.done.pictures += 1
        self.done.skipped += plan.skipped
        if delete and plan.missing:
            self.done.deleted += self._store.corrections.delete(plan.missing).grains
        for grain, old, new in plan.pairs:
            off_px = np.abs(np.subtract(grain.box, new.box)).max()
            if not _is_point(new) and off_px > (_SAME_PX if new.origin else _ROUNDED_PX):
                self._editor.move(grain.grain, new.box)
                self.done.moved += 1
            self.done.named += self._name(grain.grain, old, new)
        for mark in plan.new:
            self._add(plan.frame.frame, mark)


def import_labels(
    store: Store,
    paths: Sequence[Path | str],
    *,
    sample_id: str | None = None,
    delete: bool | None = None,
    observer: Observer | None = None,
) -> Imported:
    """What `edgepollen labels import` does. `Editor(store).undo()` takes it all back.

    Args:
        store: A folder that `slide`, `honey` or `analyze --out` wrote.
        paths: QuPath's GeoJSON, COCO's JSON, YOLO's text files, or folders of them.
        sample_id: Which sample, if there are several.
        delete: Whether to delete the grains that a picture's labels lack. With None they are,
            unless that would be most of them.
        observer: Is told of labels that fit no picture.
    """
    observer = observer or Strict()
    named = named_frames(store, chosen_sample(store, sample_id))
    frames, pictures = _Frames(named), read_labels([Path(path) for path in paths])
    plans: dict[int, _Plan] = {}
    for picture in pictures:
        try:
            frame = frames.of(picture)
            if frame.frame in plans:
                raise SettingError(f"{frame.name} is labelled twice; give one set of labels")
            plans[frame.frame] = _plan(store, frame, picture)
        except PictureError as error:
            observer.report(Path(picture.name), error)
    missing = sum(len(plan.missing) for plan in plans.values())
    if delete is None and missing > sum(len(plan.pairs) for plan in plans.values()):
        raise SettingError(
            f"these labels lack {missing} of the grains, which is most; give --add to keep those,"
            " or --replace to delete them"
        )
    editor = Editor(store)
    work = _Import(store, editor)
    with editor.step() as change:
        for plan in observer.progress(plans.values(), len(plans)):
            work.carry_out(plan, delete=delete is not False)
        change.step.what = "importing labels"
    return work.done
