"""A honey's pollen spectrum, from pictures of its sediment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgepollen.counting.fields import once_each
from edgepollen.counting.honey import Spectrum, spectrum
from edgepollen.errors import NothingReadError, SettingError
from edgepollen.records import Taxon
from edgepollen.reports.charts import shares

from .batch import Batch, Observer, Options
from .paths import inputs
from .survey import Survey, read_row, survey_of

_MOST_IN_CHART = 20
_HEADER = (
    "taxon",
    "count",
    "percent",
    "low",
    "high",
    "nectar_percent",
    "nectar_low",
    "nectar_high",
    "louveaux",
)


@dataclass(frozen=True)
class Honey:
    """What `read_honey` gives."""

    name: str
    spectrum: Spectrum
    survey: Survey

    def rows(self) -> list[tuple[Any, ...]]:
        """As in honey.csv."""
        rows = []
        for s in self.spectrum.shares:
            of_nectar = (s.nectar_percent, *(s.nectar_ci95 or (None, None)))
            rows.append((s.taxon, s.count, s.percent, *s.ci95, *of_nectar, s.louveaux))
        return rows

    def write(self, out: Path | str) -> Path:
        """Write honey.csv and honey.html into this folder; returns the page's path."""
        first = self.spectrum.shares[:_MOST_IN_CHART]
        chart = shares({self.survey.display(s.taxon): s.percent for s in first})
        rows = [_HEADER, *self.rows()]
        return self.survey.write(
            Path(out), "honey", rows, spectrum=self.spectrum, chart=chart, sample=self.name
        )


def _without_nectar(taxa: Sequence[Taxon], typed: Sequence[str]) -> set[str]:
    spelled = {
        name.casefold(): taxon.name for taxon in taxa for name in (taxon.display, taxon.name)
    }
    if strangers := [name for name in typed if name.casefold() not in spelled]:
        raise SettingError(f"--nectarless {strangers[0]}: the pack has no such taxon")
    known = {taxon.name for taxon in taxa if taxon.nectar is False}
    return known | {spelled[name.casefold()] for name in typed}


def read_honey(
    paths: Sequence[Path | str],
    options: Options,
    *,
    nectarless: Sequence[str] = (),
    stack: bool = False,
    skip: Path | None = None,
    observer: Observer | None = None,
) -> Honey:
    """What `edgepollen honey` works out. A grain in two overlapping pictures counts once.

    Args:
        paths: Pictures of the sediment, or folders of them.
        options: The models, the scale and the filter. It must name a pack.
        nectarless: Plants that give no nectar, beside those that the pack knows of.
        stack: The pictures of each folder are one focus stack.
        skip: A folder among `paths` that holds no input, such as that of the report.
        observer: Is told of progress and of bad files.
    """
    batch = Batch(options, observer)
    if not batch.analyzer.taxa:
        raise SettingError("a spectrum needs names; give --taxa")
    without = _without_nectar(batch.analyzer.taxa, nectarless)
    given = [Path(path) for path in paths]
    fields, _ = read_row(inputs(given, skip, None, stack=stack), batch)
    if not fields:
        raise NothingReadError
    grains = once_each(fields)
    assert grains.taxa is not None
    found = spectrum(Counter(grains.taxa), without)
    return Honey(given[0].absolute().name, found, survey_of(grains, batch))
