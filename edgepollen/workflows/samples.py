"""A sample's results as they stand. Commands, pages, CSV and the report are all made from them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgepollen.config import time_zone
from edgepollen.counting.honey import Spectrum, spectrum
from edgepollen.counting.slide import SPAN_HOURS, Period, Trap, periods
from edgepollen.errors import SettingError
from edgepollen.records import NOT_POLLEN, SPORE, UNKNOWN, Taxon
from edgepollen.storage.store import Store
from edgepollen.storage.tallies import Tally

from .parameters import Parameters, parameters_of
from .placing import SEEN_TWICE

_SLIDE_HEADER = ("period", "start", "end", "taxon", "count", "per_m3", "low", "high", "read_mm2")
_SHARES_HEADER = ("percent", "low", "high", "nectar_percent", "nectar_low", "nectar_high")
_AMOUNT_HEADER = ("per_10_g", "per_10_g_low", "per_10_g_high")


@dataclass(frozen=True)
class Checks:
    """What people have done to a sample's grains."""

    checked: int  # boxes of the detector that were named, confirmed or moved
    changed: int  # those of them that now differ from the models' answer
    added: int
    deleted: int


@dataclass(frozen=True)
class Result:
    """What `read_sample` gives. A grain with no name is counted under ""."""

    sample: int  # its number in the store
    kind: str
    sample_id: str
    parameters: Parameters
    page: Path | None  # the printable report; its CSV lies beside it
    taxa: dict[str, Taxon]
    counts: Counter[str]
    apart: Counter[str]  # spores, and the taxa that are not pollen
    left_out: Counter[str]  # all else that was found, by reason
    checks: Checks
    tallies: dict[str, list[Tally]]  # behind each name and reason

    def display(self, name: str) -> str:
        """A taxon's name for people."""
        known = self.taxa.get(name)
        return (known and known.display) or {"": "unnamed", SPORE: "spores"}.get(name, name)

    def rows(self) -> list[tuple[Any, ...]]:
        """As in its CSV, with the header."""
        return [("taxon", "count"), *self.counts.most_common()]


def period_rows(kind: str, spans: list[Period]) -> Iterator[tuple[Any, ...]]:
    """As in slide.csv."""
    for span in spans:
        when = (moment.isoformat(" ", "minutes") for moment in (span.start, span.end))
        period = kind, *when
        for taxon, count in (*span.taxa.items(), ("total", span.total)):
            figures = (count.count, count.per_m3, *(count.ci95 or ())) if count else ("NA",) * 4
            yield *period, taxon, *figures, span.read_mm2


@dataclass(frozen=True)
class Slide(Result):
    """A trap's slide: a period for each day, and in `spans` for each two hours."""

    trap: Trap
    days: list[Period]
    spans: list[Period]

    def rows(self) -> list[tuple[Any, ...]]:
        return [
            _SLIDE_HEADER,
            *period_rows("day", self.days),
            *period_rows("two hours", self.spans),
        ]


@dataclass(frozen=True)
class Honey(Result):
    """A honey. `per_10_g` has each taxon and "total", if the preparation is known."""

    spectrum: Spectrum
    per_10_g: dict[str, tuple[int, int, int]]  # with its 95% interval

    def rows(self) -> list[tuple[Any, ...]]:
        amounts = _AMOUNT_HEADER if self.per_10_g else ()
        rows: list[tuple[Any, ...]] = [("taxon", "count", *_SHARES_HEADER, "louveaux", *amounts)]
        for s in self.spectrum.shares:
            of_nectar = (s.nectar_percent, *(s.nectar_ci95 or (None, None)), s.louveaux)
            amount = self.per_10_g.get(s.taxon, ())
            rows.append((s.taxon, s.count, s.percent, *s.ci95, *of_nectar, *amount))
        return rows


def _checks(store: Store, sample: int, tallies: list[Tally]) -> Checks:
    renamed = store.taxa.renamed()
    checked = changed = added = 0
    for t in tallies:
        if t.left_out == SEEN_TWICE:
            continue
        if t.box_edit == "added":
            added += t.grains
        elif t.label or t.box_edit:
            checked += t.grains
            answer = None if t.rejected else renamed.get(t.taxon or "", t.taxon)
            if t.box_edit or t.label != answer:
                changed += t.grains
    return Checks(checked, changed, added, store.tallies.deleted(sample))


def _counted(by_name: dict[str, list[Tally]], names: set[str]) -> Counter[str]:
    return Counter({name: sum(t.grains for t in by_name[name]) for name in sorted(names)})


def _by_span(result: Result, names: Counter[str]) -> dict[int, Counter[str]]:
    found: dict[int, Counter[str]] = defaultdict(Counter)
    for name in names:
        for tally in result.tallies[name]:
            found[tally.span][name] += tally.grains
    return found


def _as_slide(result: Result) -> Slide:
    slide = result.parameters.slide
    assert slide
    zone = time_zone(slide.timezone) or slide.trap.start.tzinfo
    trap = replace(slide.trap, start=slide.trap.start.astimezone(zone))
    found = _by_span(result, result.counts), _by_span(result, result.apart)
    days, spans = (periods(slide.reading, trap, hours, *found) for hours in (24, SPAN_HOURS))
    return Slide(**vars(result), trap=trap, days=days, spans=spans)


def _as_honey(result: Result, store: Store) -> Honey:
    honey = result.parameters.honey
    assert honey
    nectarless = {name for name, taxon in result.taxa.items() if taxon.nectar is False}
    nectarless.update(store.taxa.current_names(honey.nectarless))
    amounts = {}
    if honey.preparation and honey.read_mm2:
        counts = {"total": result.counts.total(), **result.counts, **result.apart}
        amounts = {k: honey.preparation.per_10_g(n, honey.read_mm2) for k, n in counts.items()}
    return Honey(**vars(result), spectrum=spectrum(result.counts, nectarless), per_10_g=amounts)


def read_sample(store: Store, sample: int | None = None) -> Result:
    """A sample's results, with every correction: a `Slide`, a `Honey`, or a batch's plain counts.

    Args:
        store: A folder that `slide`, `honey` or `analyze --out` wrote.
        sample: Its number in `store.samples.all()`. With None, the newest.
    """
    found = next((s for s in store.samples.all()[::-1] if sample in (None, s.sample)), None)
    if not found:
        raise SettingError(f"{store.folder} has no such sample")
    if not found.finished:
        raise SettingError(
            f"The analysis of {found.name} has not ended. If it was stopped, run its command again."
        )
    tallies, taxa = store.tallies.of_sample(found.sample), store.taxa.known()
    named = found.kind == "honey" or any(t.name for t in tallies if not t.left_out)
    by_name = defaultdict(list)
    counted, apart = set(), set()
    for t in tallies:
        name = t.left_out or t.name or (UNKNOWN if named else "")
        if t.left_out and t.left_out not in (t.name, SPORE):
            name = f"({name})"  # a reason, which no taxon of that name may join
        by_name[name].append(t)
        if not t.left_out:
            counted.add(name)
        elif name in (t.name, SPORE) and name != NOT_POLLEN:
            apart.add(name)
    result = Result(
        sample=found.sample,
        kind=found.kind,
        sample_id=found.name,
        parameters=parameters_of(found),
        page=store.folder / f"{Path(found.output).name}.html" if found.output else None,
        taxa=taxa,
        counts=_counted(by_name, counted),
        apart=_counted(by_name, apart),
        left_out=_counted(by_name, by_name.keys() - counted - apart),
        checks=_checks(store, found.sample, tallies),
        tallies=dict(by_name),
    )
    if found.kind == "slide":
        return _as_slide(result)
    return _as_honey(result, store) if found.kind == "honey" else result
