"""A table of counts: a row for each day or sample, and a column for each taxon."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path

import numpy as np

from edgepollen.errors import SettingError
from edgepollen.records import Floats, Taxon
from edgepollen.taxa.descriptions import same_name
from edgepollen.taxa.pack import MOST_TAXA
from edgepollen.taxa.plants import identity, latin_name, taxon_for

from .cells import Rows, decimal_mark, is_missing, is_number, number, read_cells
from .dates import read_dates

_TITLE_ROWS = 40  # at most
_LEAST_OF_A_DAY = 0.75  # of its rows, where a table has several a day
_UNIT = r"%|percent|((pollen )?(grains?|p|pg|n|no\.?|pollen) ?(/|per )? ?)?m ?\^?(3|³|-3|⁻³)|grains"
_KEY = r"date|datum|day|start|from|sample|slide|honey"
_TAXON = r"taxon|taxa|pollen|pollen type|species"
_VALUES = ("per_m3", "value", "concentration", "percent", "count")  # of a long table; best first
_TOTAL = r"(total|sum|all)( pollen| grains)?"
_WIND = r"wind([ _].*)?"
_NO_TAXON = (
    r"unknown|others?|varia|unidentified|indeterminate|coverage|unit|station|site|location|notes?"
    r"|remarks?|comments?|year|month|week|doy|end|to|.*[ _](low|high|factor)|factors?|"
)
_SUMMARY = r"total|sum|mean|average|max(imum)?|min(imum)?|season|annual.*"


def _is(pattern: str, text: str) -> bool:
    return bool(re.fullmatch(pattern, text.strip(), re.IGNORECASE))


def _heading(cell: str) -> str:
    """Without its unit, and without the mark that keeps a spreadsheet from running it."""
    text = re.sub(rf"(?i)[ ,]*[(\[ ]({_UNIT})[)\]]?$", "", re.sub(r"^'(?=[-=+@])", "", cell))
    return same_name(" ".join(text.split()))


@dataclass(frozen=True)
class CountTable:
    """What is missing is NaN."""

    path: Path
    keys: list[str]  # dates or samples' names, as written
    taxa: list[Taxon]
    amounts: Floats  # rows × taxa
    total: Floats  # all missing unless there is such a column
    wind: Floats  # the same

    def _with(self, keys: list[str], table: Floats) -> "CountTable":
        return CountTable(self.path, keys, self.taxa, table[:, :-2], table[:, -2], table[:, -1])

    def by_day(self) -> tuple[list[datetime], "CountTable"]:
        """When each day begins, in order. Several rows of one day are averaged."""
        try:
            moments = read_dates(self.keys)
        except ValueError as error:
            raise SettingError(f"{self.path}: {error}") from None
        table = np.c_[self.amounts, self.total, self.wind]
        rows: dict[date, dict[datetime, int]] = defaultdict(dict)
        for row, moment in enumerate(moments):
            earlier = rows[moment.date()].setdefault(moment, row)
            if not np.array_equal(table[earlier], table[row], equal_nan=True):
                raise SettingError(f"{self.path}: {self.keys[row]} is there twice; keep one row")
        usual = max(Counter(map(len, rows.values())).most_common(1)[0][0], 1)
        starts, means = [], []
        for day, within in sorted(rows.items()):
            starts.append(datetime.combine(day, time()) if usual > 1 else next(iter(within)))
            values = table[list(within.values())]
            known = np.isfinite(values).sum(0)
            enough = known >= _LEAST_OF_A_DAY * usual
            means.append(np.where(enough, np.nansum(values, 0) / np.maximum(known, 1), np.nan))
        return starts, self._with([f"{start:%Y-%m-%d}" for start in starts], np.array(means))


def _names(row: Sequence[str]) -> set[str]:
    return {cell for cell in row if not (is_number(cell) or is_missing(cell) or _is(_UNIT, cell))}


def _plants_in(row: Sequence[str]) -> int:
    return sum(bool(latin_name(_heading(cell))) for cell in row)


def _column(header: Sequence[str], pattern: str) -> int | None:
    return next((i for i, cell in enumerate(header) if _is(pattern, cell)), None)


def _widened(header: list[str], rows: Rows, taxon: int, value: int) -> Rows:
    """From a row for each time and taxon, as in slide.csv. A taxon with no row had no grains."""
    if (key := _column(header, _KEY)) is None:
        raise ValueError("no column is headed date or sample")
    if (period := _column(header, "period")) is not None:
        rows = [row for row in rows if row[period] == "day"]
    place = _column(header, "station|site|location")
    if place is not None and len(places := {row[place] for row in rows if row[key]}) > 1:
        raise ValueError(f"it has counts of {' and '.join(sorted(places)[:3])}; keep one place")
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for row in rows:
        if row[key] and cells[row[key]].setdefault(row[taxon], row[value]) != row[value]:
            raise ValueError(f"{row[taxon]} is there twice for {row[key]}; keep one row")
    taxa = list(dict.fromkeys(name for own in cells.values() for name in own))
    if len(taxa) > MOST_TAXA:
        raise ValueError(f"over the limit of {MOST_TAXA} taxa")
    wide = [[header[key], *taxa]]
    for name, own in cells.items():
        absent = "NA" if all(map(is_missing, own.values())) else "0"
        wide.append([name, *(own.get(taxon, absent) for taxon in taxa)])
    return wide


def _from_header_on(rows: Rows) -> Rows:
    """One column a taxon, without title rows."""
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        taxon, values = _column(row, _TAXON), [_column(row, name) for name in _VALUES]
        value = next((column for column in values if column is not None), None)
        if taxon is not None and value is not None:
            return _widened(row, rows[at + 1 :], taxon, value)
    top = rows[:_TITLE_ROWS]
    if _plants_in([row[0] for row in top]) > 1 and not any(_plants_in(row[1:]) for row in top):
        start = max(next(i for i, row in enumerate(top) if _plants_in(row[:1])) - 1, 0)
        if not _is(_KEY, rows[start][0]) and len(_names(rows[start][1:])) > 0:
            return [list(column) for column in zip(*rows[start:], strict=True)]

    def merit(at: int) -> tuple[int, int, bool, int]:
        row, below = rows[at], rows[at + 1 :]
        over_numbers = [
            cell for i, cell in enumerate(row) if i and any(is_number(r[i]) for r in below)
        ]
        return len(_names(over_numbers)), _plants_in(over_numbers), _is(_KEY, row[0]), -at

    at = max(range(len(top)), key=merit)
    if not merit(at)[0]:
        raise ValueError("no row names the taxa above their counts")
    return rows[at:]


def _parsed(path: Path, rows: Rows, mark: str | None) -> CountTable:
    header, *rows = _from_header_on(rows)
    header = [_heading(cell) for cell in header]
    key = _column(header, _KEY) or 0
    columns = [
        i for i, name in enumerate(header) if i > key and not _is(f"{_NO_TAXON}|{_KEY}", name)
    ]
    rows = [
        row
        for row in rows
        if row[key]
        and not _is(_SUMMARY, row[key])
        and any(not is_missing(row[i]) and not _is(_UNIT, row[i]) for i in columns)
    ]
    columns = [i for i in columns if any(is_number(row[i]) for row in rows)]
    if not rows or len(columns) > MOST_TAXA:
        raise ValueError(f"give a column of dates or samples, and 1 to {MOST_TAXA} of counts")
    mark = decimal_mark(row[i] for row in rows for i in columns) or mark

    def values(column: int | None) -> Floats:
        found = np.full(len(rows), np.nan)
        for at, row in enumerate(rows if column in columns else ()):
            try:
                found[at] = number(row[column or 0], mark)
            except ValueError as error:
                raise ValueError(f"{header[column or 0]}, {row[key]}: {error}") from None
        return found

    of_taxa = [i for i in columns if not _is(f"{_TOTAL}|{_WIND}", header[i])]
    same = Counter(identity(header[i]) for i in of_taxa)
    if twice := [
        name for name, n in Counter(header[i].casefold() for i in of_taxa).items() if n > 1
    ]:
        raise ValueError(f"two columns are headed {twice[0]}; keep one")
    taxa = [
        taxon_for(header[i]) if same[identity(header[i])] == 1 else Taxon(header[i])
        for i in of_taxa
    ]
    amounts = np.reshape([values(i) for i in of_taxa], (len(of_taxa), len(rows))).T
    total, wind = (values(_column(header, name)) for name in (_TOTAL, _WIND))
    return CountTable(path, [same_name(row[key]) for row in rows], taxa, amounts, total, wind)


def read_counts(path: Path | str) -> CountTable:
    """From a CSV file or an Excel workbook."""
    rows, mark = read_cells(Path(path))
    try:
        if not (rows := [row for row in rows if any(row)]):
            raise ValueError("it is empty")
        while not any(row[0] for row in rows):
            rows = [row[1:] for row in rows]
        return _parsed(Path(path), rows, mark)
    except ValueError as error:
        raise SettingError(f"{path}: {error}") from None
