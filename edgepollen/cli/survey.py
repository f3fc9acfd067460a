"""What `slide` and `honey` share: reading rows of pictures, and writing the report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgepollen.atomic import replacing
from edgepollen.counting.fields import Field
from edgepollen.counting.sheets import write_rows
from edgepollen.optics.stitching import stage_move, texture
from edgepollen.records import Floats, Grains, View
from edgepollen.storage.gallery import with_jpeg_crops
from edgepollen.terminal.output import say
from edgepollen.web.reports import report_html

from .batch import Batch


def _keep(grains: Grains, _view: View) -> Grains:
    return with_jpeg_crops(replace(grains.pollen, plane=None, diameter_um=None))


def read_row(files: Sequence[Path], batch: Batch) -> tuple[list[Field], set[float | None]]:
    """The fields that could be read, and their scales."""

    def work(path: Path) -> tuple[Grains, tuple[int, int], Floats, float | None]:
        finding = batch.finding(path, _keep)
        return finding.grains, finding.size, texture(finding.view.picture), finding.view.um_per_px

    fields: list[Field] = []
    before: Floats | None = None
    scales, numbers = set(), {file: number for number, file in enumerate(files)}
    for path, (grains, size, small, um_per_px) in batch.each(files, work):
        move = (
            stage_move(before, small)
            if before is not None and fields[-1].number == numbers[path] - 1
            else None
        )
        fields.append(Field(numbers[path], grains, size, None if move is None else move * size))
        scales.add(um_per_px)
        before = small
    return fields, scales


def write_report(
    out: Path,
    kind: str,
    rows: Sequence[Sequence[Any]],
    grains: Grains,
    batch: Batch,
    *,
    quiet: bool,
    **parts: Any,
) -> None:
    """KIND.csv and KIND.html. Another sample's report is not overwritten."""
    html = report_html(
        kind,
        grains=grains,
        taxa=batch.analyzer.taxa,
        model=batch.model,
        unread=batch.failures.count,
        **parts,
    )
    stem, number = kind, 1
    while (page := out / f"{stem}.html").exists() and page.read_text("utf-8", "replace") != html:
        stem = f"{kind}-{(number := number + 1)}"
    with replacing(page.with_suffix(".csv")) as sheet, replacing(page) as file:
        write_rows(sheet, rows)
        file.write(html)
    say(f"Wrote {page} and {page.with_suffix('.csv')}", aside=quiet)
