"""`edgepollen honey`."""

from pathlib import Path
from typing import Any

import click

from edgepollen.counting.honey import FEWEST_GRAINS
from edgepollen.errors import NothingReadError
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import Failures, emit, json_option, say, table
from edgepollen.workflows.honey import read_honey

from .options import options_from


@click.command()
@shared.paths_argument
@shared.model_options
@shared.scale_option
@shared.stack_option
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
    failures = Failures(options["as_json"])
    try:
        read = read_honey(
            paths,
            options_from(options),
            nectarless=nectarless,
            skip=out,
            stack=options["stack"],
            observer=failures,
        )
    except NothingReadError:
        return failures.exit()
    found = read.spectrum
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
            read.rows(),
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
    page = read.write(out)
    say(f"Wrote {page} and {page.with_suffix('.csv')}", aside=options["as_json"])
    return failures.exit()
