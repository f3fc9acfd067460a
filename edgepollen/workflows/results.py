"""The folder that `analyze --out` fills. Its CSV and marked pictures follow from its database."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from msgspec import structs

from edgepollen.atomic import replacing
from edgepollen.errors import SettingError
from edgepollen.pictures.files import decoded, files_of
from edgepollen.records import Grains, Picture, View
from edgepollen.reports.tables import write_rows
from edgepollen.storage.frames import Frame
from edgepollen.storage.pictures import EncodedFrame, with_jpeg_crops
from edgepollen.storage.state import Site
from edgepollen.storage.store import Store
from edgepollen.version import __version__
from edgepollen.vision.shape import with_shapes

from .batch import Batch
from .listing import GRAIN_COLUMNS, FileResult, grain_row, scale_and_depth, shape_from
from .marking import write_marked, write_pictures
from .paths import output_names

_CSV = "grains.csv"
_HEADER = ("file", "grain", "x0", "y0", "x1", "y1", *GRAIN_COLUMNS)


def _text(path: Path | str) -> str:
    """A file's name need not be UTF-8, and the database's text must be."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _stamp(path: Path) -> str:
    """Changes with the file, or with any plane of a folder."""
    stats = [file.stat() for file in files_of(path) if os.path.exists(file)]
    return _hash([(stat.st_size, stat.st_mtime_ns) for stat in stats])


def _keep(grains: Grains, view: View) -> Grains:
    return with_jpeg_crops(with_shapes(grains, view.um_per_px, view.step))


def stored_result(store: Store, frame: Frame, path: Path) -> FileResult:
    """With every correction."""
    grains = store.grains.of_frame(frame.frame)
    rows = [
        grain_row(grain.box, grain.name, structs.asdict(grain), shape_from(grain.shape))
        for grain in grains
        if grain.counts
    ]
    rejected = Counter(grain.left_out for grain in grains if not grain.counts)
    return FileResult(path, rows, dict(rejected), frame.um_per_px, frame.z_mm)


def _write_grains(table: IO[str], name: str, result: FileResult) -> None:
    for number, grain in enumerate(result.grains, 1):
        write_rows(table, [(name, number, *grain["box"], *map(grain.get, GRAIN_COLUMNS))])


def _mark_again(store: Store, frame: Frame, name: str, overview: Picture) -> None:
    marks = [(g.box, g.name, g.counts) for g in store.grains.of_frame(frame.frame)]
    write_marked(name, overview, frame.width, marks)


def refresh_folder(store: Store, frames: Iterable[int]) -> None:
    """Write grains.csv again, and these frames' marked pictures, after a correction.

    The pictures are drawn on the stored previews, and at full size by the next run.
    """
    changed = set(frames)
    if not changed or not (samples := store.samples.all("batch")):
        return
    with store.transaction(), replacing(store.folder / _CSV) as table:  # one writer at a time
        write_rows(table, [_HEADER])
        for frame in store.frames.of_sample(samples[-1].sample):
            _write_grains(table, frame.name, stored_result(store, frame, Path(frame.name)))
            if frame.frame not in changed:
                continue
            store.frames.update(structs.replace(frame, fingerprint=None))
            name = str(store.folder / str(frame.output))
            inside = Path(name).resolve().is_relative_to(store.folder.resolve())
            if inside and (preview := store.frames.preview(frame.frame)):
                _mark_again(store, frame, name, decoded(preview, frame.width))


@dataclass(frozen=True)
class _Analysed:
    frame: Frame
    content: EncodedFrame
    overview: Picture


class _Run:
    """A file is done if it was analysed before, unchanged, with the same models and options."""

    def __init__(self, store: Store, files: Sequence[Path], batch: Batch, stack: bool) -> None:
        if store.site.name:
            raise SettingError(
                f"{store.folder} is a station's state folder; give --out a folder of its own"
            )
        self._store = store
        self._batch = batch
        self._names = output_names(files, store.folder)
        self._positions = {path: position for position, path in enumerate(files)}
        self._earlier = {frame.source: frame for frame in store.frames.all()}
        options = replace(batch.options, jobs=1)
        self._recipe = repr((__version__, batch.model, options, stack))
        pack = str(options.taxa) if options.taxa else None
        if pack and Path(pack).is_file():
            pack = str(Path(pack).absolute())
        store.favour_speed()
        store.set_site(Site(mode=options.optics.mode, pack=pack, taxa=batch.analyzer.taxa))
        parameters = {"options": options, "stack": stack}
        if samples := store.samples.all("batch"):
            self._sample = samples[-1].sample
            store.samples.set_parameters(self._sample, parameters)
        else:
            self._sample = store.samples.add(
                "batch", _text(files[0].absolute().parent.name), parameters
            )
        self._labelled = store.frames.with_labels()
        self._not_pollen = store.taxa.not_pollen()

    def analyse(self, path: Path) -> _Analysed | None:
        """None if the file is done. Any thread may call it."""
        source, stamp, name = _text(path.absolute()), _stamp(path), self._names[path]
        fingerprint = _hash(source, stamp, self._recipe)
        earlier = self._earlier.get(source)
        if earlier and earlier.fingerprint == fingerprint and Path(f"{name}.marked.jpg").exists():
            return None
        finding = self._batch.finding(path, _keep)
        write_pictures(name, path, finding, self._batch.lens)
        um_per_px, z_mm = scale_and_depth(finding)
        frame = Frame(
            source=source,
            source_stamp=stamp,
            fingerprint=fingerprint,
            um_per_px=um_per_px,
            z_mm=z_mm,
        )
        content = EncodedFrame.of(finding.size, finding.view.picture, finding.grains)
        return _Analysed(frame, content, finding.view.picture)

    def _same_picture(self, earlier: Frame, new: _Analysed) -> bool:
        """Only then do people's names still belong where they are."""
        if (earlier.width, earlier.height) != new.content.size:
            return False
        if earlier.source_stamp in (None, new.frame.source_stamp):
            return True
        return self._store.frames.preview(earlier.frame) == new.content.preview  # merely copied

    def _placed(self, frame: Frame, path: Path) -> Frame:
        return structs.replace(
            frame,
            name=_text(path),
            sample=self._sample,
            position=self._positions[path],
            output=_text(os.path.relpath(self._names[path], self._store.folder)),
        )

    def keep(self, path: Path, new: _Analysed | None) -> Frame:
        """Store what `analyse` gave."""
        frames = self._store.frames
        earlier = self._earlier.pop(_text(path.absolute()), None)
        if new is None:
            assert earlier
            if (frame := self._placed(earlier, path)) != earlier:
                frames.update(frame)
            return frame
        frame = self._placed(new.frame, path)
        with self._store.transaction():
            if earlier and self._same_picture(earlier, new):
                frame = structs.replace(frame, frame=earlier.frame)
            elif earlier:
                frames.forget(earlier.frame)
            number = frames.put(frame, new.content, self._batch.model)
        frame = structs.replace(frame, frame=number, width=new.content.size[0])
        taxa = self._batch.analyzer.taxa
        overruled = any(taxon.pollen == (taxon.name in self._not_pollen) for taxon in taxa)
        if overruled or number in self._labelled:
            _mark_again(self._store, frame, self._names[path], new.overview)
        return frame

    def finish(self) -> None:
        """Frames of earlier runs that this one did not give stay, outside its sample."""
        with self._store.transaction():
            for frame in self._earlier.values():
                self._store.frames.update(structs.replace(frame, sample=None, position=None))


def fill_folder(
    out: Path, files: Sequence[Path], batch: Batch, *, stack: bool
) -> Iterator[FileResult]:
    """Each file's result, once it is stored in `out` or recalled from there."""
    with Store(out) as store:
        run = _Run(store, files, batch, stack)
        with replacing(out / _CSV) as table:
            write_rows(table, [_HEADER])
            for path, new in batch.each(files, run.analyse):
                frame = run.keep(path, new)
                result = stored_result(store, frame, path)
                _write_grains(table, frame.name, result)
                yield result
        run.finish()
