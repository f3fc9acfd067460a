"""CSV for spreadsheets and R."""

import csv
from collections.abc import Iterable, Sequence
from typing import IO, Any

from edgepollen.counting.means import Mean, Span


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r", "\n")
    ):
        return "'" + value
    return value


def write_rows(file: IO[str], rows: Iterable[Iterable[Any]]) -> None:
    """None is an empty cell."""
    csv.writer(file).writerows(map(_cell, row) for row in rows)


def write_means(
    file: IO[str], means: Sequence[Mean], span: Span, *, coverage: bool = False
) -> None:
    """As the R package AeRobiology reads it: a date, a column a taxon, and NA for a gap."""
    taxa = sorted({taxon for mean in means for taxon in mean.taxa})
    rows: list[list[Any]] = [["date", *taxa, "total", *(["coverage"] if coverage else [])]]
    for mean in means:
        when = (
            mean.start.date().isoformat() if span == "day" else mean.start.isoformat(" ", "seconds")
        )
        amounts = [*map(mean.taxa.get, taxa), mean.total, *([mean.coverage] if coverage else [])]
        rows.append([when, *("NA" if amount is None else amount for amount in amounts)])
    write_rows(file, rows)
