"""`edgepollen honey`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from edgepollen.counting.fields import once_each
from edgepollen.counting.honey import FEWEST_GRAINS, spectrum
from edgepollen.errors import SettingError
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import emit, json_option, say, table
from edgepollen.web.charts import shares

from .batch import Batch
from .paths import inputs
from .survey import read_row, write_report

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


@click.command()
@shared.paths_argument
@shared.model_options
@shared.scale_option
@click.option(
    "--nectarless",
    metavar="TAXON",
    multiple=True,
    help="A plant that gives no nectar, beside those that the pack knows of.",
)
@click.option(
    "--out", type=shared.FOLDER, default=".", help="For honey.csv and honey.html.  [default: here]"
)
@shared.jobs_option
@shared.filter_options
@json_option
def honey(paths: tuple[Path, ...], nectarless: tuple[str, ...], out: Path, **options: Any) -> None:
    """The pollen spectrum of a honey, from pictures of its sediment."""
    batch = Batch(options)
    if not (taxa := batch.analyzer.taxa):
        raise SettingError("a spectrum needs names; give --taxa")
    spelled = {
        name.casefold(): taxon.name for taxon in taxa for name in (taxon.display, taxon.name)
    }
    if strangers := [name for name in nectarless if name.casefold() not in spelled]:
        raise SettingError(f"--nectarless {strangers[0]}: the pack has no such taxon")
    without = {taxon.name for taxon in taxa if taxon.nectar is False} | {
        spelled[name.casefold()] for name in nectarless
    }
    if not (fields := read_row(inputs(paths, out, None), batch)[0]):
        return batch.failures.exit()
    grains = once_each(fields)
    assert grains.taxa is not None
    found = spectrum(Counter(grains.taxa), without)
    rows = [
        (
            s.taxon,
            s.count,
            s.percent,
            *s.ci95,
            s.nectar_percent,
            *(s.nectar_ci95 or (None, None)),
            s.louveaux,
        )
        for s in found.shares
    ]
    if options["as_json"]:
        emit(found)
    else:
        table(
            (
                "taxon",
                "grains",
                "% of all",
                "low",
                "high",
                "% without nectarless",
                "low",
                "high",
                "class",
            ),
            rows,
        )
        say(
            f"\n{found.grains} grains: {found.nectarless} of nectarless plants, {found.unknown}"
            " unknown."
        )
    if not found.enough:
        say(
            f"That is fewer than the {FEWEST_GRAINS} grains that DIN 10760 asks for; add pictures.",
            aside=options["as_json"],
        )
    display = {taxon.name: taxon.display for taxon in taxa}
    chart = shares({display.get(s.taxon) or s.taxon: s.percent for s in found.shares[:20]})
    write_report(
        out,
        "honey",
        [_HEADER, *rows],
        grains,
        batch,
        quiet=options["as_json"],
        spectrum=found,
        chart=chart,
        sample=paths[0].absolute().name,
    )
    return batch.failures.exit()
