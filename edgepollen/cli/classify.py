"""`edgepollen classify`."""

from pathlib import Path
from typing import Any

import click

from edgepollen.terminal import options as shared
from edgepollen.terminal.output import Failures, emit, json_option, say
from edgepollen.workflows.crops import classify_files


@click.command()
@shared.paths_argument
@click.option("--taxa", metavar="PACK", required=True, help="A taxon pack's file, or cerrado.")
@shared.scale_option
@shared.stack_option
@shared.mode_option
@shared.hologram_options
@json_option
def classify(paths: tuple[Path, ...], taxa: str, as_json: bool, **options: Any) -> None:
    """Name crops, or raw holograms, of single grains."""
    failures = Failures(as_json)
    named = classify_files(
        paths, taxa, shared.optics_from(options), stack=options["stack"], observer=failures
    )
    display = {taxon.name: taxon.display or taxon.name for taxon in named.taxa}
    width = min(max(len(str(file)) for file in named.files), 70)
    if not as_json:
        say(f"{'file':{width}}  confidence  taxon")
    for path, name in named:
        if as_json:
            emit(
                {
                    "file": path,
                    "taxon": name.taxon,
                    "best": name.best,
                    "confidence": round(name.confidence, 3),
                }
            )
        else:
            shown = display.get(name.taxon, f"{name.taxon} (nearest: {display[name.best]})")
            say(f"{path!s:{width}}  {name.confidence:10.0%}  {shown}")
    failures.exit()
