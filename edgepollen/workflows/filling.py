"""Analyse a sample's files into a results folder. People's corrections outlast each new run."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from edgepollen.errors import SettingError
from edgepollen.optics.field import share_lit
from edgepollen.records import Grains, View
from edgepollen.storage.database import FILE_NAME
from edgepollen.storage.frames import Frame
from edgepollen.storage.pictures import EncodedFrame, with_jpeg_crops
from edgepollen.storage.samples import SampleKind
from edgepollen.storage.state import Site
from edgepollen.storage.store import Store
from edgepollen.version import __version__
from edgepollen.vision.shape import with_shapes

from .batch import Batch, Heading
from .boxes import measure_again
from .findings import Finding
from .folder import refresh_folder
from .listing import scale_and_depth
from .parameters import Parameters, parameters_of
from .viewing import stamp_of


@dataclass(frozen=True)
class Analysed:
    """One file, ready to be stored."""

    frame: Frame
    content: EncodedFrame


def as_text(path: Path | str) -> str:
    """A file's name need not be UTF-8, and the database's text must be."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@contextlib.contextmanager
def results_folder(out: Path) -> Iterator[Store]:
    """Opened for a run. A first run that stores nothing leaves nothing behind."""
    database = out / FILE_NAME
    first, empty = not database.exists(), False
    try:
        with Store(out) as store:
            if store.site.name:
                raise SettingError(
                    f"{out} is a station's state folder; give --out a folder of its own"
                )
            store.favour_speed()
            try:
                yield store
            finally:
                empty = not store.frames.latest()
    finally:
        if first and empty:
            database.unlink()


class Filling:
    """One run. It carries on with the folder's batch, or with the sample that has these files."""

    def __init__(
        self, store: Store, kind: SampleKind, files: Sequence[Path], batch: Batch, name: str
    ) -> None:
        self.store, self.batch, self._kind = store, batch, kind
        self._begun = False
        self._positions = {path: position for position, path in enumerate(files)}
        self._sources = {path: (as_text(path.absolute()), stamp_of(path)) for path in files}
        self.sample = self._earlier_sample() or store.samples.add(kind, as_text(name))
        own, sample = store.frames.of_sample(self.sample), store.samples.get(self.sample)
        if not (own and sample and sample.name):
            store.samples.sign(self.sample, as_text(name), None)
        self._earlier = {frame.source: frame for frame in (*store.frames.of_sample(None), *own)}
        self._recipe = repr((__version__, batch.model, replace(batch.options, jobs=1)))
        self._pack = str(batch.options.taxa) if batch.options.taxa else None
        if self._pack and Path(self._pack).is_file():
            self._pack = str(Path(self._pack).absolute())

    def _earlier_sample(self) -> int | None:
        sources = set(self._sources.values())
        for sample in self.store.samples.all(self._kind)[::-1]:
            frames = self.store.frames.of_sample(sample.sample)
            same = any((frame.source, frame.source_stamp) in sources for frame in frames)
            if same or self._kind == "batch" or not frames:
                return sample.sample
        return None

    def _begin(self) -> None:
        """With the first picture that is read, so that a run on none spoils nothing."""
        if self._begun:
            return
        self._begun = True
        self.store.samples.begin(self.sample)
        mode, taxa = self.batch.options.optics.mode, self.batch.analyzer.taxa
        self.store.set_site(Site(mode=mode, pack=self._pack, taxa=taxa))

    def _fingerprint(self, path: Path) -> str:
        return _hash(self.sample, self._sources[path], self._recipe)

    def is_done(self, path: Path) -> bool:
        """It was analysed before, unchanged, with the same models and options."""
        earlier = self._earlier.get(self._sources[path][0])
        return bool(earlier and earlier.fingerprint == self._fingerprint(path))

    def finding(self, path: Path) -> Finding:
        """With shapes, and with JPEG crops. Any thread may call it, and `analysed` too."""

        def keep(grains: Grains, view: View) -> Grains:
            if self._kind == "batch":
                grains = with_shapes(grains, view.um_per_px, view.step)
            return with_jpeg_crops(grains)

        return self.batch.finding(path, keep)

    def analysed(self, path: Path, finding: Finding) -> Analysed:
        """Without the picture itself."""
        um_per_px, z_mm = scale_and_depth(finding)
        frame = Frame(
            source=self._sources[path][0],
            source_stamp=self._sources[path][1],
            fingerprint=self._fingerprint(path),
            um_per_px=um_per_px,
            z_mm=z_mm,
            share_lit=1.0 if self.batch.lens else share_lit(finding.view.picture),
        )
        return Analysed(frame, EncodedFrame.of(finding.size, finding.view.picture, finding.grains))

    def _same_picture(self, earlier: Frame, new: Analysed) -> bool:
        """Only then do people's corrections still belong where they are."""
        if (earlier.width, earlier.height) != new.content.size:
            return False
        if earlier.source_stamp in (None, new.frame.source_stamp):
            return True
        return self.store.frames.preview(earlier.frame) == new.content.preview  # merely copied

    def keep(self, path: Path, new: Analysed | None, output: str | None = None) -> Frame:
        """Store what `analysed` gave. With None, the file is done."""
        frames = self.store.frames
        earlier = self._earlier.pop(self._sources[path][0], None)
        place = {"sample": self.sample, "position": self._positions[path], "output": output}
        self._begin()
        if new is None:
            assert earlier
            if (frame := structs.replace(earlier, name=as_text(path), **place)) != earlier:
                frames.update(frame)
            return frame
        frame = structs.replace(new.frame, name=as_text(path), **place)
        rescaled = []
        with self.store.transaction():
            if earlier and self._same_picture(earlier, new):
                frame = structs.replace(frame, frame=earlier.frame)
                if earlier.um_per_px != frame.um_per_px:
                    rescaled = self.store.grains.of_frame(earlier.frame)
            elif earlier:
                frames.forget(earlier.frame)
            stored = frames.get(frames.put(frame, new.content, self.batch.model))
            assert stored
            measure_again(self.store, stored, rescaled)
        return stored

    def let_go(self) -> None:
        """Frames of earlier runs that this one did not give stay, outside the sample."""
        for frame in self._earlier.values():
            if frame.sample:
                outside = structs.replace(frame, sample=None, position=None, transect=None)
                self.store.frames.update(outside)

    def _report_name(self, recipe: str) -> str:
        """A report of other files or options is not overwritten: the new one gets a number."""
        sample = self.store.samples.get(self.sample)
        if sample and sample.output and parameters_of(sample).recipe == recipe:
            return sample.output
        taken = {s.output for s in self.store.samples.all() if s.sample != self.sample}
        name, number = str(self._kind), 1
        while name in taken or (self.store.folder / f"{name}.html").exists():
            number += 1
            name = f"{self._kind}-{number}"
        return name

    def finish(self, heading: Heading | None, **own: Any) -> None:
        """Write the sample's files. `own` are those of its `Parameters` that its kind adds."""
        recipe = _hash(list(self._sources.values()), self._recipe, own)
        unread = {as_text(path): as_text(why) for path, why in self.batch.unread.items()}
        pack = self._pack and as_text(self._pack)
        parameters = Parameters(pack, self.batch.model, recipe, unread, **own)
        sample_id, analyst = (
            text and as_text(text) for text in vars(heading or Heading()).values()
        )
        with self.store.transaction():
            self.let_go()
            self.store.samples.sign(self.sample, sample_id, analyst)
            name = None if self._kind == "batch" else self._report_name(recipe)
            self.store.samples.finish(self.sample, parameters, name)
        refresh_folder(self.store)
