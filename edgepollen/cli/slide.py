"""`edgepollen slide`."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import numpy as np

from edgepollen.config import time_zone
from edgepollen.counting.fields import Field, corners, joined, runs
from edgepollen.counting.slide import Period, Transect, Trap, periods
from edgepollen.errors import SettingError
from edgepollen.records import Grains
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import emit, json_option, say, table
from edgepollen.web.charts import over_time

from .batch import Batch
from .paths import inputs
from .survey import read_row, write_report

_HEADER = ("period", "start", "end", "taxon", "count", "per_m3", "low", "high", "read_mm2")


def _transects_in(paths: Sequence[Path], out: Path) -> list[list[Path]]:
    """A file is a transect, and so are the pictures that lie in one folder."""
    rows: dict[Path, list[Path]] = {}
    for path in paths:
        for file in inputs([path], out, None):
            rows.setdefault(file if file == path else file.parent, []).append(file)
    return list(rows.values())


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


def _rows(kind: str, spans: list[Period]) -> Iterator[tuple[Any, ...]]:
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


@click.command()
@shared.paths_argument
@click.option(
    "--start",
    metavar="TIME",
    required=True,
    help="When the exposure began, such as 2027-04-12T09:00.",
)
@click.option("--timezone", help="Such as Europe/Berlin.  [default: this computer's]")
@click.option(
    "--hours",
    type=shared.Number(0, 744, min_open=True),
    default=24,
    show_default=True,
    help="Of exposure on this piece of tape.",
)
@click.option("--flow-l-min", type=shared.POSITIVE, default=10, show_default=True)
@click.option(
    "--tape-mm-h", type=shared.POSITIVE, default=2, show_default=True, help="The tape's speed."
)
@click.option(
    "--deposit-mm",
    type=shared.POSITIVE,
    default=14,
    show_default=True,
    help="The deposit's width, across the tape.",
)
@click.option(
    "--step-mm",
    type=shared.POSITIVE,
    help="From one picture to the next.  [default: from their overlap]",
)
@click.option(
    "--across", is_flag=True, help="The transects cross the tape, evenly spaced over its hours."
)
@shared.scale_option
@shared.model_options
@click.option(
    "--out", type=shared.FOLDER, default=".", help="For slide.csv and slide.html.  [default: here]"
)
@shared.jobs_option
@shared.filter_options
@json_option
def slide(
    paths: tuple[Path, ...],
    start: str,
    timezone: str | None,
    step_mm: float | None,
    across: bool,
    out: Path,
    **options: Any,
) -> None:
    """A Hirst trap's slide, to grains/m³.

    Each PATH is one transect: a scan, or a folder of pictures.
    """
    try:
        began = datetime.fromisoformat(start)
    except ValueError:
        raise SettingError(
            f"--start is {start!r}; give year-month-day and time, such as 2027-04-12T09:00"
        ) from None
    zone = time_zone(timezone)
    began = began.replace(tzinfo=began.tzinfo or zone).astimezone(zone or began.tzinfo)
    trap = Trap(
        began, *(options[key] for key in ("hours", "flow_l_min", "tape_mm_h", "deposit_mm"))
    )
    batch, rows, laid, length_mm = (
        Batch(options),
        _transects_in(paths, out),
        [],
        trap.hours * trap.tape_mm_h,
    )
    for number, files in enumerate(rows):
        fields, scales = read_row(files, batch)
        if not fields:
            continue
        if len(scales) > 1 or not (um_per_px := scales.pop()):
            raise SettingError(
                "the area read needs one scale; give --um-per-px, which `edgepollen scale` measures"
            )
        laid.append(
            _laid(
                fields,
                um_per_px / 1000,
                step_mm,
                trap,
                (number + 0.5) / len(rows) * length_mm if across else None,
            )
        )
        if (reach_mm := laid[-1][0].read[-1, 1]) > length_mm * 1.1:
            raise SettingError(
                f"{files[0]}: this transect is {reach_mm:.0f} mm long, but {trap.hours:g} hours are"
                f" {length_mm:g} mm; check --hours and --um-per-px"
            )
    if not laid:
        return batch.failures.exit()
    transects, grains = (
        [transect for transect, _ in laid],
        Grains.joined([grains for _, grains in laid]),
    )
    days, spans = periods(transects, trap, 24), periods(transects, trap, 2)
    if max(span.share_read for span in spans) > 1.01:
        raise SettingError(
            "the transects add up to more than the whole tape; give a transect's pictures as one"
            " folder"
        )
    if options["as_json"]:
        for kind, period in [("day", day) for day in days] + [
            ("two hours", span) for span in spans
        ]:
            emit({"period": kind} | vars(period))
    else:
        table(
            ("from", "grains", "per m³", "low", "high"),
            (row[1:2] + row[4:8] for row in _rows("", spans) if row[3] == "total"),
        )
        say()
        table(
            ("day from", "taxon", "grains", "per m³", "low", "high"),
            (row[1:2] + row[3:8] for row in _rows("", days)),
        )
    display = {taxon.name: taxon.display for taxon in batch.analyzer.taxa}
    series = {
        display.get(t) or t: [s.taxa[t].per_m3 if t in s.taxa else None for s in spans]
        for span in spans
        for t in span.taxa
    }
    chart = over_time(
        [f"{s.start:%H:%M}" for s in spans],
        series,
        [s.total.per_m3 if s.total else None for s in spans],
        "grains/m³",
    )
    sheet = [_HEADER, *_rows("day", days), *_rows("two hours", spans)]
    write_report(
        out,
        "slide",
        sheet,
        grains,
        batch,
        quiet=options["as_json"],
        trap=trap,
        days=days,
        spans=spans,
        chart=chart,
    )
    return batch.failures.exit()
