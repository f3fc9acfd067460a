"""A Hirst trap's slide, from pictures of its transects to grains/m³."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edgepollen.counting.fields import Field, corners, joined, runs
from edgepollen.counting.slide import Period, Transect, Trap, periods
from edgepollen.errors import NothingReadError, SettingError
from edgepollen.pictures.sources import Address
from edgepollen.records import Grains
from edgepollen.reports.charts import over_time

from .batch import Batch, Observer, Options
from .paths import inputs
from .survey import Survey, read_row, survey_of

_MOST_OVERSHOOT = 1.1  # of the tape's length: a reader may run a little past its end
_WHOLE_TAPE = 1.01  # the most that can be read, with room for rounding
_LONG_SCAN = 3  # times its width: no camera's frame is so long
_HEADER = ("period", "start", "end", "taxon", "count", "per_m3", "low", "high", "read_mm2")


def _transects_in(paths: Sequence[Path], skip: Path | None, stack: bool) -> list[list[Path]]:
    """A file is a transect, and so are the pictures or stacks that lie in one folder."""
    rows: dict[Path, list[Path]] = {}
    for path in paths:
        for file in inputs([path], skip, None, stack=stack):
            whole = Address.of(file).file  # of which it may be one region, or one stack
            own = file == path or whole != file
            rows.setdefault(whole if own else file.parent, []).append(file)
    return list(rows.values())


def _apart(fields: list[Field], count: int, step_mm: float | None) -> list[list[Field]]:
    """Long scans that nothing joins are each a transect. `count` includes unreadable ones."""
    long = all(max(f.size) >= _LONG_SCAN * min(f.size) and f.move is None for f in fields)
    if fields and long and not step_mm:
        return [[replace(f, number=0) for f in fields if f.number == n] for n in range(count)]
    return [fields]


def _laid(
    fields: list[Field],
    mm_per_px: float,
    step_mm: float | None,
    trap: Trap,
    middle_mm: float | None,
) -> tuple[Transect, Grains]:
    """Along the tape from its start; or, with `middle_mm`, across it at that place."""
    at = corners(fields, step_mm and step_mm / mm_per_px)
    sizes, grains = np.array([field.size for field in fields]), joined(fields, at)
    way = int(np.abs(at[-1]).argmax()) if len(fields) > 1 else int(sizes[0].argmax())
    starts, places = at[:, way], grains.centres[:, way]
    if at[-1, way] < 0:  # the stage went left or up
        starts, places = sizes[0, way] - starts - sizes[:, way], sizes[0, way] - places
    stretches, width_mm = (
        runs(starts, sizes[:, way]) * mm_per_px,
        float(sizes[:, 1 - way].mean()) * mm_per_px,
    )
    taxa = [""] * len(grains) if grains.taxa is None else grains.taxa.tolist()
    if middle_mm is None:
        return (
            Transect(
                np.c_[stretches, np.full(len(stretches), min(width_mm, trap.deposit_mm))],
                places * mm_per_px,
                taxa,
            ),
            grains,
        )
    length_mm = min(float(np.diff(stretches).sum()), trap.deposit_mm)
    return (
        Transect(
            np.array([[middle_mm - width_mm / 2, middle_mm + width_mm / 2, length_mm]]),
            np.full(len(grains), middle_mm),
            taxa,
        ),
        grains,
    )


def period_rows(kind: str, spans: list[Period]) -> Iterator[tuple[Any, ...]]:
    """As in slide.csv."""
    for span in spans:
        for taxon, count in (*span.taxa.items(), ("total", span.total)):
            figures = (count.count, count.per_m3, *(count.ci95 or ())) if count else ("NA",) * 4
            yield (
                kind,
                span.start.isoformat(" ", "minutes"),
                span.end.isoformat(" ", "minutes"),
                taxon,
                *figures,
                span.read_mm2,
            )


@dataclass(frozen=True)
class Slide:
    """What `read_slide` gives: a period for each day, and in `spans` for each two hours."""

    trap: Trap
    days: list[Period]
    spans: list[Period]
    survey: Survey

    def write(self, out: Path | str) -> Path:
        """Write slide.csv and slide.html into this folder; returns the page's path."""
        spans = self.spans
        series = {
            self.survey.display(t): [s.taxa[t].per_m3 if t in s.taxa else None for s in spans]
            for span in spans
            for t in span.taxa
        }
        totals = [s.total.per_m3 if s.total else None for s in spans]
        chart = over_time([f"{s.start:%H:%M}" for s in spans], series, totals, "grains/m³")
        rows = [_HEADER, *period_rows("day", self.days), *period_rows("two hours", spans)]
        return self.survey.write(
            Path(out), "slide", rows, trap=self.trap, days=self.days, spans=spans, chart=chart
        )


def read_slide(
    paths: Sequence[Path | str],
    trap: Trap,
    options: Options | None = None,
    *,
    step_mm: float | None = None,
    across: bool = False,
    stack: bool = False,
    skip: Path | None = None,
    observer: Observer | None = None,
) -> Slide:
    """What `edgepollen slide` works out.

    Args:
        paths: One for each transect: a scan, or a folder of pictures.
        trap: When the exposure began, and the trap's flow, speed and width of deposit.
        options: The models, the filter, and the scale if the files have none.
        step_mm: From one picture to the next. With none, it is found from their overlap.
        across: The transects cross the tape, evenly spaced over its hours.
        stack: Each field is a folder of focal planes.
        skip: A folder among `paths` that holds no input, such as that of the report.
        observer: Is told of progress and of bad files.
    """
    batch = Batch(options, observer)
    rows = _transects_in([Path(path) for path in paths], skip, stack)
    length_mm = trap.hours * trap.tape_mm_h
    read = []  # with the transects that could not be, which keep their place on the tape
    for files in rows:
        fields, scales = read_row(files, batch)
        read += [(files[0], row, scales) for row in _apart(fields, len(files), step_mm)]
    transects, grains = [], []
    for number, (first, fields, scales) in enumerate(read):
        if not fields:
            continue
        if len(scales) > 1 or not (um_per_px := next(iter(scales))):
            raise SettingError(
                "the area read needs one scale; give --um-per-px, which `edgepollen scale` measures"
            )
        middle_mm = (number + 0.5) / len(read) * length_mm if across else None
        transect, found = _laid(fields, um_per_px / 1000, step_mm, trap, middle_mm)
        if (reach_mm := transect.read[-1, 1]) > length_mm * _MOST_OVERSHOOT:
            raise SettingError(
                f"{first}: this transect is {reach_mm:.0f} mm long, but {trap.hours:g} hours are"
                f" {length_mm:g} mm; check --hours and --um-per-px"
            )
        transects.append(transect)
        grains.append(found)
    if not transects:
        raise NothingReadError
    spans = periods(transects, trap, 2)
    if max(span.share_read for span in spans) > _WHOLE_TAPE:
        raise SettingError(
            "the transects add up to more than the whole tape; give a transect's pictures as one"
            " folder"
        )
    return Slide(trap, periods(transects, trap, 24), spans, survey_of(Grains.joined(grains), batch))
