"""Grains to learn from, each with the row of a table that counts its day or its sample."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edgepollen.config import OpticsSettings
from edgepollen.errors import SettingError
from edgepollen.records import UNKNOWN, Floats, Taxon
from edgepollen.spreadsheets.counts import CountTable
from edgepollen.spreadsheets.dates import read_dates
from edgepollen.storage.database import FILE_NAME, NO_LIMIT
from edgepollen.storage.store import Store
from edgepollen.taxa.descriptions import same_name
from edgepollen.taxa.pack import Example
from edgepollen.taxa.reference import as_examples
from edgepollen.taxa.teaching import BY_COUNTS, REVIEWED

from .batch import Batch, Observer, Options
from .crops import SingleGrains, pictures_of
from .teaching import are_frames, examples_from_crops, source_of
from .trap_days import cycles_of_day

UNNAMED = ""  # the taxon of an example until the counts give it one
_MOST_GRAINS = 3000  # more sort no better, and a station has no memory for them
_MOST_LABELLED = 100  # of a taxon, the newest
_FEWEST_OF_A_SAMPLE = 30


@dataclass
class CountedSamples:
    """`rows` has each example's row of `amounts`, or -1."""

    amounts: Floats  # samples × taxa, none missing
    sizes: Floats  # how much pollen each sample held here
    examples: list[Example] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    taxa: dict[str, Taxon] = field(default_factory=dict)  # that are known here
    notes: list[str] = field(default_factory=list)  # on what was passed over

    def add(self, examples: Sequence[Example], row: int) -> None:
        """Grains of one sample, or with -1 named ones of none."""
        self.examples += examples
        self.rows += [row] * len(examples)


def _quotas(grains: Floats) -> list[int]:
    """By the square root of each sample's grains, so that one peak does not crowd out a season."""
    scales = np.geomspace(0.01, 100, 400)
    sums = np.minimum(np.ceil(np.outer(scales, np.sqrt(grains))), grains)
    return sums[max(int(np.searchsorted(sums.sum(1), _MOST_GRAINS)) - 1, 0)].astype(int).tolist()


def _stored(store: Store, numbers: Sequence[int]) -> list[Example]:
    return [
        Example(
            grain.label or UNNAMED,
            f"{REVIEWED}{grain.grain}" if grain.label else f"{BY_COUNTS}grain {grain.grain}",
            grain.diameter_um,
            jpeg,
        )
        for grain in store.grains.get(numbers)
        if grain.label != UNKNOWN and (jpeg := store.grains.crop(grain.grain))
    ]


def _add_labelled(samples: CountedSamples, store: Store) -> None:
    taken = set(samples.examples)
    for label in sorted(store.grains.label_counts().keys() - {UNKNOWN}):
        numbers = [g.grain for g in store.grains.labelled(label, NO_LIMIT, _MOST_LABELLED)]
        samples.add([example for example in _stored(store, numbers) if example not in taken], -1)
    samples.taxa |= store.taxa.all()


def _filled(amounts: Floats, days: Sequence[int]) -> Floats:
    """A single missing count lies between its neighbours in time."""
    filled = np.zeros_like(amounts)
    for column, values in enumerate(amounts.T):
        if (known := np.isfinite(values)).any():
            filled[:, column] = np.interp(days, np.array(days)[known], values[known], 0, 0)
    return filled


def of_station(store: Store, table: CountTable) -> CountedSamples:
    """Grains of each day that the trap counted, and those that people have named."""
    starts, table = table.by_day()
    counted = np.asarray(np.isfinite(table.amounts).any(1))
    days, air = [], np.zeros(len(starts))
    for row, start in enumerate(starts):
        cycles = cycles_of_day(store, start) if counted[row] else []
        days.append([m.id for m in cycles])
        air[row] = sum(
            (m.air_m3 or (m.end - m.start).total_seconds()) * (m.share_in_view or 1) for m in cycles
        )
    if not any(days):
        raise SettingError(
            f"{table.path}: the station measured on none of its days, {table.keys[0]} to"
            f" {table.keys[-1]}"
        )
    grains = np.array([store.naming.passed(ids) if ids else 0 for ids in days], float)
    amounts = _filled(table.amounts, [start.toordinal() for start in starts])
    samples, gone = CountedSamples(amounts, grains / np.maximum(air, 1e-12)), 0
    for row, quota in enumerate(_quotas(grains)):
        if quota:
            samples.add(found := _stored(store, store.naming.drawn(days[row], quota)), row)
            gone += not found
    if gone:
        samples.notes.append(f"The crops of {gone} days are gone; raise station.pictures_mb.")
    _add_labelled(samples, store)
    return samples


def _rows_of(folders: Sequence[Path], table: CountTable) -> tuple[list[int | None], Floats]:
    """By name; and where that finds none, by date."""

    def plain(name: str) -> str:
        return same_name(name).casefold().lstrip("0")  # a spreadsheet drops leading zeros

    keys = [plain(key) for key in table.keys]
    rows = [keys.index(plain(f.name)) if plain(f.name) in keys else None for f in folders]
    if any(row is not None for row in rows):
        if twice := [
            table.keys[row] for row in rows if row is not None and keys.count(keys[row]) > 1
        ]:
            raise SettingError(f"{table.path}: {twice[0]} is there twice; keep one row")
        return rows, np.nan_to_num(table.amounts)
    dated = [folder for folder in folders if folder.name[:1].isdigit()]
    with contextlib.suppress(ValueError):
        if dated and (dates := dict(zip(dated, read_dates([f.name for f in dated]), strict=True))):
            starts, table = table.by_day()
            row_of = {start.date(): row for row, start in enumerate(starts)}
            rows = [row_of.get(dates[f].date()) if f in dates else None for f in folders]
    if all(row is None for row in rows):
        raise SettingError(
            f"{table.path}: its first column names none of the sub-folders, such as"
            f" {folders[0].name}; it has {table.keys[0]}"
        )
    return rows, _filled(table.amounts, [start.toordinal() for start in starts])


def _evenly(items: Sequence[object], most: int) -> list[int]:
    return np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)).tolist()


def _from_frames(
    files: list[Path], root: Path, batch: Batch, most: int
) -> tuple[list[Example], int]:
    """Whole grains from all over the sample, and how many it has."""
    examples: list[Example] = []
    count, batch.analyzer.min_score = 0, None
    for path, finding in batch.each(files, batch.finding):
        grains = finding.grains.pollen
        count += len(grains)
        whole = grains[((grains.boxes[:, :2] > 0) & (grains.boxes[:, 2:] < finding.size)).all(1)]
        whole = whole[_evenly(whole.scores.tolist(), most)]
        sources = [f"{source_of(path, root)} at {x:.0f},{y:.0f}" for x, y in whole.centres]
        examples += as_examples(whole, UNNAMED, sources)
    return [examples[i] for i in _evenly(examples, most)], count


def of_folders(
    root: Path,
    table: CountTable,
    optics: OpticsSettings,
    observer: Observer,
    *,
    frames: bool | None,
    stack: bool,
) -> CountedSamples:
    """Each sub-folder has a sample's frames or crops, or is one that a command has filled."""
    folders = sorted(p for p in root.iterdir() if p.is_dir() and not p.name.startswith((".", "__")))
    if not folders:
        raise SettingError(f"{root}: give a station, or a folder with one sub-folder a sample")
    rows, amounts = _rows_of(folders, table)
    samples = CountedSamples(amounts, np.zeros(len(amounts)))
    if uncounted := [f.name for f, row in zip(folders, rows, strict=True) if row is None]:
        samples.notes.append(f"Not in {table.path.name}: {', '.join(uncounted)}.")
    counted = [(folder, row) for folder, row in zip(folders, rows, strict=True) if row is not None]
    most = max(3 * _MOST_GRAINS // len(counted), _FEWEST_OF_A_SAMPLE)
    single, plant = SingleGrains(optics), Taxon(UNNAMED)
    batch = functools.cache(lambda: Batch(Options(optics=optics), observer))
    may_be_frames = optics.mode == "optical" or optics.wavelength_nm is not None
    found = []
    for folder, row in observer.progress(counted, len(counted)):
        if (folder / FILE_NAME).exists():
            with Store(folder, create=False) as store:
                numbers = store.naming.drawn(None, NO_LIMIT)
                examples, count = _stored(store, numbers[:most]), len(numbers)
                samples.taxa |= store.taxa.all()
        elif not any(folder.iterdir()):
            continue
        else:
            files = pictures_of([folder], optics, stack)
            if frames or (frames is None and may_be_frames and are_frames(files, plant, batch)):
                examples, count = _from_frames(files, root, batch(), most)
            else:
                some, count = [files[i] for i in _evenly(files, most)], len(files)
                examples = examples_from_crops(some, plant, root, single, observer)
        samples.sizes[row] += count
        found.append((examples, row))
    quotas = _quotas(np.array([len(examples) for examples, _ in found], float))
    for (examples, row), quota in zip(found, quotas, strict=True):
        samples.add([examples[i] for i in _evenly(examples, quota)], row)
    return samples
