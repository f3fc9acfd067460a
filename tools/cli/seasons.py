"""`edgepollen-tools evaluate counts` and `evaluate sums`."""

from pathlib import Path

import click

from edgepollen.records import Mode
from edgepollen.terminal.options import FILE, together
from edgepollen.terminal.output import json_option
from edgepollen.vision.backbone import Backbone

from .report import DATA, report

_options = together(
    click.argument("data", type=DATA),
    click.option("--backbone", type=FILE, help="[default: the shipped one]"),
    click.option(
        "--cast",
        type=click.Choice(["nettles", "pollen13k"]),
        default="nettles",
        help="Whose crops stand in: those of nettles and manuka, or of pollen13k.",
    ),
    click.option(
        "--year", "years", type=click.IntRange(2010, 2015), multiple=True, default=[2014, 2015]
    ),
    json_option,
)


@click.command()
@_options
def counts(
    data: Path, backbone: Path | None, cast: str, years: tuple[int, ...], as_json: bool
) -> None:
    """Teaching from Munich's counts alone, against teaching with every name."""
    from ..evaluate.seasons import CASTS, counts_trial

    for dirty in (False, True):
        for year in years:
            found = counts_trial(
                data, CASTS[cast], year, Backbone("optical", backbone), dirty=dirty
            )
            report({"year": year, "dust_and_an_unlisted_taxon": dirty} | found, as_json)


@click.command()
@_options
@click.option(
    "--drawn", type=click.Choice(["optical", "hologram"]), help="Use simulated tape instead."
)
@click.option("--tapes", type=click.IntRange(1), default=20, show_default=True)
def sums(
    data: Path,
    backbone: Path | None,
    cast: str,
    years: tuple[int, ...],
    drawn: Mode | None,
    tapes: int,
    as_json: bool,
) -> None:
    """Each taxon's sum over a season of Munich, and how often a day's interval is right."""
    from ..evaluate.seasons import CASTS, drawn_pool, real_pool, sums_trial

    if drawn:
        pool = drawn_pool(drawn, tapes)
    else:
        pool = real_pool(data, CASTS[cast], Backbone("optical", backbone))
    for year in years:
        report({"year": year} | sums_trial(data, pool, year), as_json)
