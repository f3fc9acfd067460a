"""A sample's printable report, and the figures that its page shares with it."""

from collections.abc import Callable
from pathlib import Path

from markupsafe import Markup

from edgepollen.records import NOT_POLLEN
from edgepollen.reports.charts import over_time, shares
from edgepollen.reports.printable import evenly, gallery, report_html
from edgepollen.reports.rendering import rendered
from edgepollen.storage.store import Store

from .placing import SEEN_TWICE, UNEXPOSED
from .samples import Honey, Result, Slide

_MOST_IN_CHART = 20
_REASONS = {
    NOT_POLLEN: "Marked as not pollen",
    "(size)": "Too small or too large for pollen",
    "(solidity)": "Too ragged for pollen",
    f"({SEEN_TWICE})": "Counted already in a picture that overlaps",
    f"({UNEXPOSED})": "On the tape past the last hour",
}


def reason_text(name: str) -> str:
    """Why the things of this entry of `Result.left_out` do not count."""
    return _REASONS.get(name, name.strip("()"))


def _chart(result: Result) -> Markup:
    if isinstance(result, Slide):
        spans = result.spans
        series = {
            taxon: [s.taxa[taxon].per_m3 if taxon in s.taxa else None for s in spans]
            for taxon in filter(None, result.counts)
        }
        form = "%H:%M" if len(result.days) == 1 else "%-d %b %H:%M"
        return over_time(
            [span.start.strftime(form) for span in spans],
            series,
            [span.total.per_m3 if span.total else None for span in spans],
            "grains/m³",
            names={taxon: result.display(taxon) for taxon in series},
        )
    total, first = result.counts.total(), result.counts.most_common(_MOST_IN_CHART)
    if not isinstance(result, Honey) and len(first) < 2:
        return Markup()
    return shares({result.display(name): round(100 * n / total, 1) for name, n in first})


def figures_html(result: Result, link: Callable[[str], str | None] = lambda _: None) -> Markup:
    """Its tables and its chart. `link` gives the address of a taxon's gallery."""
    return rendered(
        f"{result.kind}.html", result=result, chart=_chart(result), link=link, reason=reason_text
    )


def facts(store: Store, result: Result) -> dict[str, str]:
    """What a reader needs to know of where the figures come from."""
    sample, parameters, checks = store.samples.get(result.sample), result.parameters, result.checks
    assert sample
    scales = [f"{s:g} µm a pixel" if s else "not known" for s in store.frames.scales(sample.sample)]
    return {
        "Sample": sample.name,
        "Analysed": f"{sample.created.astimezone():%-d %b %Y}" if sample.created else "",
        "Analyst": sample.analyst,
        "Scale": ", ".join(scales if len(scales) < 4 else [f"{len(scales)} different ones"]),
        "Pack": Path(parameters.pack).name if parameters.pack else "none",
        "Models": parameters.model,
        "By a person": f"{checks.checked} checked, {checks.changed} of them changed;"
        f" {checks.added} added; {checks.deleted} deleted",
    }


def sample_report(store: Store, result: Result) -> str:
    """One HTML file that needs nothing beside it."""
    galleries = []
    for name, count in (*result.counts.most_common(), *result.apart.most_common()):
        grains = evenly(store.tallies.by_doubt(result.sample, result.tallies[name])[::-1])
        galleries.append(gallery(result.display(name), count, map(store.grains.crop, grains)))
    files = [frame.name for frame in store.frames.of_sample(result.sample)]
    return report_html(
        title_of(result), facts(store, result), figures_html(result), galleries, files
    )


def title_of(result: Result) -> str:
    """Of its report and its page."""
    if isinstance(result, Slide):
        return f"Trap slide from {result.trap.start:%-d %b %Y, %H:%M}"
    return (
        f"{'Pollen spectrum of' if isinstance(result, Honey) else 'Grains in'} {result.sample_id}"
    )
