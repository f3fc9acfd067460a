"""`edgepollen classify`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from edgepollen.errors import PictureError
from edgepollen.pictures.files import find_pictures
from edgepollen.taxa.namer import load_namer
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import Failures, emit, json_option, say, with_progress

from .single import SingleGrains


@click.command()
@shared.paths_argument
@click.option("--taxa", metavar="PACK", required=True, help="A taxon pack's file, or cerrado.")
@shared.scale_option
@shared.mode_option
@shared.hologram_options
@json_option
def classify(paths: tuple[Path, ...], taxa: str, as_json: bool, **options: Any) -> None:
    """Name crops, or raw holograms, of single grains."""
    single = SingleGrains(shared.optics_from(options))
    namer, failures, files = (
        load_namer(taxa, options["mode"]),
        Failures(as_json),
        find_pictures(paths),
    )
    display = {taxon.name: taxon.display or taxon.name for taxon in namer.taxa}
    width = min(max(len(str(file)) for file in files), 70)
    if not as_json:
        say(f"{'file':{width}}  confidence  taxon")
    for path in with_progress(files, len(files)):
        try:
            crop, diameter_um = single.read(path)
        except PictureError as error:
            failures.report(path, error)
            continue
        name = namer.name_all([crop], np.array([diameter_um]) if diameter_um else None)[0]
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
