"""`edgepollen reconstruct`."""

from pathlib import Path
from typing import Any

import click

from edgepollen.errors import PictureError
from edgepollen.optics.hologram import hologram_lens
from edgepollen.pictures.files import read_samples
from edgepollen.pictures.sources import naming
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import Failures, emit, json_option, say, with_progress
from edgepollen.workflows.paths import inputs, output_names


@click.command()
@shared.paths_argument
@shared.hologram_options
@click.option("--mode", type=click.Choice(["hologram"]), default="hologram", hidden=True)
@click.option("--out", type=shared.FOLDER, help="Write amplitude and phase here.")
@json_option
def reconstruct(paths: tuple[Path, ...], out: Path | None, as_json: bool, **options: Any) -> None:
    """Focus holograms."""
    lens, failures = hologram_lens(shared.optics_from(options)), Failures(as_json)
    files = inputs(paths, out, options["background"], planes=True)
    names = output_names(files, out) if out else {}
    for path in with_progress(files, len(files)):
        try:
            with naming(path):
                amplitude, optics = lens.amplitude(read_samples(path))
                surface = lens.focus(amplitude, optics)
                if out:
                    from edgepollen.workflows.marking import write_field

                    write_field(names[path], lens.view(amplitude, optics, surface))
        except PictureError as error:
            failures.report(path, error)
            continue
        corners = [surface.at(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
        z_mm, near, far = (float(f"{z:.5g}") for z in (surface.z_mm, min(corners), max(corners)))
        um_per_px = float(f"{lens.optics.pixel_um / optics.magnification(surface.z_mm):.5g}")
        if as_json:
            emit({"file": path, "z_mm": z_mm, "z_span_mm": [near, far], "um_per_px": um_per_px})
        else:
            say(
                f"{path}  {z_mm:.4g} mm"
                + (f" (from {near:.3g} to {far:.3g} across the frame)" if near < far else "")
            )
    failures.exit()
