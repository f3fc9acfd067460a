"""A Hirst trap's slide, from pictures of its transects to grains/m³."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgepollen.counting.fields import corners, stretches
from edgepollen.counting.slide import (
    SPAN_HOURS,
    Trap,
    hour_across,
    periods,
    read_across,
    read_along,
)
from edgepollen.errors import NothingReadError, SettingError
from edgepollen.pictures.sources import Address
from edgepollen.records import Floats

from .batch import Batch, Heading, Observer, Options
from .filling import Filling, results_folder
from .parameters import Course, SlideParameters
from .paths import inputs
from .placing import place_sample
from .samples import Slide, read_sample
from .survey import Row, are_stacks, lay_out, read_row

_MOST_OVERSHOOT = 1.1  # of the tape's length: a reader may run a little past its end
_WHOLE_TAPE = 1.01  # the most that can be read, with room for rounding
_LONG_SCAN = 3  # times its width: no camera's frame is so long


def _transects_in(paths: Sequence[Path], skip: Path, stack: bool) -> list[list[Path]]:
    """A file is a transect, and so are the pictures or stacks that lie in one folder."""
    rows: dict[Path, dict[Path, None]] = {}
    for path in paths:
        for file in inputs([path], skip, None, stack=stack):
            whole = Address.of(file).file  # of which it may be one region, or one stack
            own = file == path or whole != file
            rows.setdefault(whole if own else file.parent, {})[file] = None
    return [list(files) for files in rows.values()]


def _apart(row: Row, count: int, step_mm: float | None) -> list[Row]:
    """Long scans that nothing joins are each a transect. `count` includes unreadable ones."""
    long = all(max(f.size) >= _LONG_SCAN * min(f.size) and f.move is None for f, _ in row)
    if row and long and not step_mm:
        return [
            [(replace(field, number=0), frame) for field, frame in row if field.number == number]
            for number in range(count)
        ]
    return [row]


def _laid(row: Row, step_mm: float | None) -> tuple[Floats, Course, Floats]:
    """Its pictures' corners, its course along the tape, and the stretches read, in mm."""
    scales = {frame.um_per_px for _, frame in row}
    if len(scales) > 1 or not (um_per_px := scales.pop()):
        raise SettingError(
            "the area read needs one scale; give --um-per-px, which `edgepollen scale` measures"
        )
    fields, mm_per_px = [field for field, _ in row], um_per_px / 1000
    at = corners(fields, step_mm and step_mm / mm_per_px)
    sizes = np.array([field.size for field in fields])
    way = int(np.abs(at[-1]).argmax()) if len(fields) > 1 else int(sizes[0].argmax())
    starts, course = at[:, way], Course(way, 0.0, mm_per_px)
    if at[-1, way] < 0:  # the stage went left or up
        starts = sizes[0, way] - starts - sizes[:, way]
        course = Course(way, float(sizes[0, way]) * mm_per_px, -mm_per_px)
    return at, course, stretches(fields, starts, way) * mm_per_px


def _parameters(
    filling: Filling, rows: Sequence[Row], trap: Trap, step_mm: float | None, across: bool
) -> SlideParameters:
    """A transect that could not be read is an empty row, and keeps its place on the tape."""
    courses, read, length_mm = {}, {}, trap.hours * trap.tape_mm_h
    for number, row in enumerate(rows):
        if not row:
            continue
        at, courses[number], read[number] = _laid(row, step_mm)
        lay_out(filling, [frame for _, frame in row], number, at)
        if across:
            span = hour_across(number, len(rows), trap) // SPAN_HOURS
            hour = (span * SPAN_HOURS + min((span + 1) * SPAN_HOURS, trap.hours)) / 2
            courses[number] = Course(0, hour * trap.tape_mm_h, 0.0)
        elif (reach_mm := read[number][-1, 1]) > length_mm * _MOST_OVERSHOOT:
            raise SettingError(
                f"{row[0][1].name}: this transect is {reach_mm:.0f} mm long, but {trap.hours:g}"
                f" hours are {length_mm:g} mm; check --hours and --um-per-px"
            )
    if across:
        reading = read_across(read, len(rows), trap)
    else:
        reading = read_along(np.concatenate(list(read.values())), trap)
    if max(span.share_read for span in periods(reading, trap, SPAN_HOURS, {})) > _WHOLE_TAPE:
        raise SettingError(
            "the transects add up to more than the whole tape; give a transect's pictures as one"
            " folder"
        )
    return SlideParameters(trap, getattr(trap.start.tzinfo, "key", None), reading, courses)


def read_slide(
    paths: Sequence[Path | str],
    trap: Trap,
    options: Options,
    out: Path | str,
    *,
    step_mm: float | None = None,
    across: bool = False,
    heading: Heading | None = None,
    stack: bool = False,
    observer: Observer | None = None,
) -> Slide:
    """What `edgepollen slide` does.

    Args:
        paths: One for each transect: a scan, or a folder of pictures.
        trap: When the exposure began, and the trap's flow, speed and width of deposit.
        options: The models, the filter, and the scale if the files have none.
        out: A folder for slide.csv, slide.html, and the database that `serve` opens.
        step_mm: From one picture to the next. With none, it is found from their overlap.
        across: The transects cross the tape, evenly spaced over its hours.
        heading: The sample's id and its analyst, for the report.
        stack: Each field is a folder of focal planes, even if they do not look so.
        observer: Is told of progress and of bad files.
    """
    batch, given, folder = Batch(options, observer), [Path(path) for path in paths], Path(out)
    transects = _transects_in(given, folder, stack or are_stacks(given, folder))
    files = list(itertools.chain(*transects))
    if len({file.absolute() for file in files}) < len(files):
        raise SettingError("a picture is given twice; give each transect once")
    with results_folder(folder) as store:
        filling = Filling(store, "slide", files, batch, given[0].absolute().name)
        rows = [
            row for own in transects for row in _apart(read_row(own, filling), len(own), step_mm)
        ]
        if not any(rows):
            raise NothingReadError
        with store.transaction():
            slide = _parameters(filling, rows, trap, step_mm, across)
            filling.let_go()
            place_sample(store, filling.sample, slide)
        filling.finish(heading, slide=slide)
        result = read_sample(store, filling.sample)
    assert isinstance(result, Slide)
    return result
