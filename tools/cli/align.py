"""`edgepollen-tools align`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from edgepollen.errors import PictureError, SettingError
from edgepollen.optics.hologram import hologram_lens
from edgepollen.pictures.files import SUFFIXES, write_picture
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import Failures, json_option

from .report import report


@click.command()
@click.argument("optical", type=shared.FILE)
@click.argument("hologram", type=shared.FILE)
@shared.hologram_options
@click.option(
    "--um-per-px",
    "scale",
    type=shared.SCALE,
    help="The optical picture's scale, if known.",
)
@click.option(
    "--points",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    help="Picked by hand: a CSV of x and y in the optical picture, then in the hologram.",
)
@click.option(
    "--overlay", "drawing", type=shared.FILE, help="Draw both pictures into this PNG or JPEG."
)
@json_option
def align(
    optical: Path,
    hologram: Path,
    scale: float | None,
    points: Path | None,
    drawing: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the affine map from an optical picture of a slide to its hologram."""
    from ..paired.alignment import overlay
    from ..paired.carrying import align_files

    lens, failures = (
        hologram_lens(shared.optics_from(options | {"mode": "hologram"})),
        Failures(as_json),
    )
    if drawing and (
        drawing.suffix.lower() not in SUFFIXES
        or drawing.resolve() in (optical.resolve(), hologram.resolve())
    ):
        raise SettingError("--overlay needs a picture file of its own, such as overlay.png")
    try:
        fit, seen, view = align_files(optical, hologram, lens, points, scale)
    except PictureError as error:
        failures.report(
            next((p for p in (optical, points) if p and str(error).startswith(str(p))), hologram),
            error,
        )
        return failures.exit()
    if drawing:
        write_picture(drawing, overlay(seen, view, fit))
    area = float(np.linalg.det(np.array(fit.matrix)[:, :2]))
    assert view.surface
    more = {
        "scale": round(abs(area) ** 0.5, 5),
        "mirrored": area < 0,
        "z_mm": round(view.surface.z_mm, 4),
    }
    return report(vars(fit) | more, as_json)
