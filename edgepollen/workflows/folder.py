"""The files of a results folder follow from its database: CSV, reports and marked pictures."""

import contextlib
import fcntl
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from edgepollen.atomic import replacing
from edgepollen.errors import PictureError
from edgepollen.pictures.files import read_samples
from edgepollen.records import Picture
from edgepollen.reports.tables import write_rows
from edgepollen.storage.frames import Frame
from edgepollen.storage.grains import StoredGrain
from edgepollen.storage.samples import Sample
from edgepollen.storage.store import Store

from .listing import GRAIN_COLUMNS, FileResult, grain_row, shape_from
from .marking import write_marked
from .viewing import FramePicture, output_of

GRAINS_CSV = "grains.csv"
_HEADER = ("file", "grain", "x0", "y0", "x1", "y1", *GRAIN_COLUMNS)
_AT_ONCE = 200  # grains between two calls of a `Pause`
_QUICK_GRAINS = 1000
_QUICK_PIXELS = 3_000_000

Pause = Callable[[], None]  # lets more urgent work go first


def _no_pause() -> None:
    pass


def grains_of(store: Store, frame: Frame, pause: Pause = _no_pause) -> Iterator[StoredGrain]:
    """All of a frame's, a few at a time."""
    after = 0
    while grains := store.grains.of_frame(frame.frame, after, _AT_ONCE):
        yield from grains
        after = grains[-1].grain
        pause()


def _row(grain: StoredGrain) -> dict[str, Any]:
    return grain_row(grain.box, grain.name, structs.asdict(grain), shape_from(grain.shape))


def stored_result(store: Store, frame: Frame, path: Path) -> FileResult:
    """With every correction."""
    grains = store.grains.of_frame(frame.frame)
    rejected = Counter(grain.left_out for grain in grains if not grain.counts)
    rows = [_row(grain) for grain in grains if grain.counts]
    return FileResult(path, rows, dict(rejected), frame.um_per_px, frame.z_mm)


def grain_rows(store: Store, sample: int, pause: Pause = _no_pause) -> Iterator[Iterable[Any]]:
    """As in grains.csv, with the header."""
    yield _HEADER
    for frame in store.frames.of_sample(sample):
        counted = (_row(grain) for grain in grains_of(store, frame, pause) if grain.counts)
        for number, row in enumerate(counted, 1):
            yield frame.name, number, *row["box"], *map(row.get, GRAIN_COLUMNS)


def mark_again(
    store: Store, frame: Frame, overview: Picture | None = None, pause: Pause = _no_pause
) -> None:
    """Write a frame's marked picture. If its file is gone, the stored preview is marked."""
    if not (name := output_of(store, frame)):
        return
    with contextlib.suppress(PictureError):  # there is nothing left to draw on
        if overview is None:
            picture, fused = FramePicture(store, frame), Path(f"{name}.fused.png")
            overview = read_samples(fused) if picture.planes > 1 and fused.exists() else None
            overview = picture.overview() if overview is None else overview
        marks = ((g.box, g.name, g.counts) for g in grains_of(store, frame, pause))
        write_marked(name, overview, frame.width, marks)


def _write_sample(store: Store, sample: Sample, pause: Pause) -> None:
    if sample.kind == "batch":
        with replacing(store.folder / GRAINS_CSV) as table:
            write_rows(table, grain_rows(store, sample.sample, pause))
        return
    from .report import sample_report  # `analyze` starts sooner without the templates
    from .samples import read_sample

    result = read_sample(store, sample.sample)
    if result.page:
        with replacing(result.page.with_suffix(".csv")) as table, replacing(result.page) as page:
            write_rows(table, result.rows())
            page.write(sample_report(store, result))


@contextlib.contextmanager
def _one_writer(folder: Path) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def refresh_folder(store: Store, frames: Iterable[int] = (), pause: Pause = _no_pause) -> None:
    """Write each file again that lacks a correction, or that shows one of these frames."""
    if changed := list(frames):
        store.samples.mark_stale(changed)
    if not is_stale(store):
        return
    with _one_writer(store.folder):
        for sample in store.samples.stale():
            _write_sample(store, sample, pause)
            store.samples.mark_written("samples", sample.sample, sample.stale)
        for number, stale in store.samples.stale_frames().items():
            if frame := store.frames.get(number):
                mark_again(store, frame, pause=pause)
            store.samples.mark_written("frames", number, stale)


def is_stale(store: Store) -> bool:
    """Whether `refresh_folder` has work to do."""
    return bool(store.samples.stale() or store.samples.stale_frames())


def is_quick(store: Store) -> bool:
    """Whether that work would go unnoticed."""
    if any(store.tallies.size(s.sample) > _QUICK_GRAINS for s in store.samples.stale()):
        return False
    frames = filter(None, map(store.frames.get, store.samples.stale_frames()))
    return sum(frame.width * frame.height for frame in frames) <= _QUICK_PIXELS
