"""What `slide` and `honey` share: reading rows of pictures, and writing the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgepollen.atomic import replacing
from edgepollen.counting.fields import Field
from edgepollen.optics.stitching import stage_move, texture
from edgepollen.records import Floats, Grains, Taxon, View
from edgepollen.reports.printable import report_html
from edgepollen.reports.tables import write_rows
from edgepollen.storage.pictures import with_jpeg_crops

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


@dataclass(frozen=True)
class Survey:
    """The counted grains behind a report, with JPEG crops."""

    grains: Grains
    taxa: tuple[Taxon, ...]
    model: str
    unread: int  # files that were left out

    def display(self, name: str) -> str:
        """A taxon's name for people."""
        return next((taxon.display for taxon in self.taxa if taxon.name == name), "") or name

    def write(self, out: Path, kind: str, rows: Sequence[Sequence[Any]], **parts: Any) -> Path:
        """KIND.csv and KIND.html; returns the page. Another sample's report is not overwritten."""
        html = report_html(kind, **vars(self), **parts)
        page = out / f"{kind}.html"
        number = 1
        while page.exists() and page.read_text("utf-8", "replace") != html:
            number += 1
            page = out / f"{kind}-{number}.html"
        with replacing(page.with_suffix(".csv")) as table, replacing(page) as file:
            write_rows(table, rows)
            file.write(html)
        return page


def survey_of(grains: Grains, batch: Batch) -> Survey:
    """Once the batch has read all its files."""
    return Survey(grains, batch.analyzer.taxa, batch.model, batch.unread)
