"""The cells of a CSV file or a workbook, as text, and the numbers in them."""

import codecs
import csv
import io
import math
import re
import zipfile
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from edgepollen.errors import SettingError

MOST_BYTES = 20_000_000
_MOST_UNPACKED_BYTES = 100_000_000
_MOST_CELLS = 1_000_000  # thirty years of ninety taxa
_SAMPLED_LINES = 200
_MISSING = {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "nd", "n.d.", "-", "–", "—", "?", "."}
_MISSING_CODES = {"-1", "-9", "-99", "-999", "-9999"}
_NUMBER = re.compile(r"<?([0-9][0-9.,]*|[.,][0-9]+)(e[-+]?[0-9]+)?", re.IGNORECASE)
_GROUPED = r"[1-9][0-9]{{0,2}}({0}[0-9]{{3}})+"

Rows = list[list[str]]


def _bare(cell: str) -> str:
    return re.sub(r"[\s%'’]", "", cell)


def is_missing(cell: str) -> bool:
    """Empty, or one of the usual ways to say that nothing was measured."""
    return cell.casefold() in _MISSING or re.sub(r"[.,]0+$", "", cell) in _MISSING_CODES


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(_NUMBER.fullmatch(_bare(cell)))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """What the numbers show it to be; None if they could be read either way."""
    numbers = {_bare(cell).lstrip("<") for cell in cells if is_number(cell)}
    for mark in ".,":
        grouped = _GROUPED.format(re.escape(mark))
        marked = (n for n in numbers if re.search(f"[{mark}][^.,]*$", n) and n.count(mark) == 1)
        if any(not re.fullmatch(grouped, n) for n in marked):
            return mark
    return None


def number(cell: str, mark: str | None) -> float:
    """NaN if it is missing. `<1` counts as half of that. A ValueError says what is wrong."""
    if is_missing(cell):
        return math.nan
    if not is_number(cell):
        raise ValueError(f"{cell!r} is no count; write a number, or NA")
    text = _bare(cell).lstrip("<")
    if mark is None and re.fullmatch(r"[0-9]+[.,][0-9]{3}", text):
        raise ValueError(f"{cell} may have decimals or thousands; write it without separators")
    for thousands in {".", ","} - {mark}:
        if re.fullmatch(_GROUPED.format(re.escape(thousands)) + f"([{mark or '.'}][0-9]*)?", text):
            text = text.replace(thousands, "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.inf
    if value > 1e12:
        raise ValueError(f"{cell!r} is no count; write a number, or NA")
    return value / 2 if cell.startswith("<") else value


def _within_limit(rows: Iterable[Iterable[str]]) -> Rows:
    kept, cells = [], 0
    for row in rows:
        kept.append([cell.strip() for cell in row])
        if (cells := cells + len(kept[-1]) + 1) > _MOST_CELLS:
            raise ValueError(f"over the limit of {_MOST_CELLS:,} cells")
    return kept


def _as_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ")
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.6f}"  # so that no three decimals pass for thousands
    return "" if value is None else str(value)


def _numbers_in(rows: Rows) -> int:
    return sum(is_number(cell) for row in rows for cell in row[1:])


def _of_workbook(content: bytes) -> Rows:
    """The sheet with the most numbers."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(info.file_size for info in archive.infolist()) > _MOST_UNPACKED_BYTES:
                raise ValueError(f"over the limit of {_MOST_UNPACKED_BYTES // 10**6} MB unpacked")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs write them wrongly
        tables = (
            _within_limit(map(_as_text, row) for row in sheet.iter_rows(values_only=True))
            for sheet in book.worksheets
        )
        return max(tables, key=_numbers_in)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, TypeError):
        raise ValueError("damaged, or no Excel workbook; save it as .xlsx or .csv") from None


def _of_text(content: bytes) -> tuple[Rows, str]:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16")
    elif b"\0" in content:
        raise ValueError("no table that can be read; save it as .xlsx or .csv")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", errors="replace")  # as Excel saves on Windows

    def split(part: str, delimiter: str) -> Rows:
        lines = io.StringIO(part, newline=None)
        return _within_limit(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))

    # Decimal commas split a line too, so the comma is the last choice.
    start = "\n".join(text.splitlines()[:_SAMPLED_LINES])
    lines = {mark: sum(len(row) > 1 for row in split(start, mark)) for mark in "\t;,"}
    delimiter = next(mark for mark, count in lines.items() if count >= max(lines.values()) * 0.6)
    return split(text, delimiter), delimiter


def read_cells(path: Path) -> tuple[Rows, str | None]:
    """All rows, equally long; and the decimal mark, where the kind of file says it."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"over the limit of {MOST_BYTES // 10**6} MB")
        content = path.read_bytes()
        rows, delimiter = (
            (_of_workbook(content), "") if content[:4] == b"PK\3\4" else _of_text(content)
        )
        width = max(map(len, rows), default=0)
        rows = _within_limit(row + [""] * (width - len(row)) for row in rows)
    except OSError as error:
        raise SettingError(f"{path}: {error.strerror}") from None
    except (ValueError, csv.Error) as error:
        raise SettingError(f"{path}: {error}") from None
    return rows, "." if delimiter in ("", ",") else None
