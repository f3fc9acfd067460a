"""`edgepollen scale`."""

from pathlib import Path

import click

from edgepollen.errors import PictureError
from edgepollen.optics.micrometer import line_spacing_px
from edgepollen.pictures.files import find_pictures, read_picture
from edgepollen.terminal.options import POSITIVE, paths_argument, stack_option
from edgepollen.terminal.output import Failures, emit, json_option, say


@click.command()
@paths_argument
@click.option(
    "--division-um",
    type=POSITIVE,
    default=10.0,
    show_default=True,
    help="Between neighbouring lines.",
)
@stack_option
@json_option
def scale(paths: tuple[Path, ...], division_um: float, stack: bool, as_json: bool) -> None:
    """Measure µm per pixel from pictures of a stage micrometer."""
    failures = Failures(as_json)
    for path in find_pictures(paths, stack=stack):
        try:
            spacing_px, lines = line_spacing_px(read_picture(path))
        except PictureError as error:
            failures.report(path, error)
            continue
        um_per_px = float(f"{division_um / spacing_px:.4g}")
        emit({"file": path, "um_per_px": um_per_px, "lines": lines}) if as_json else say(
            f"{path}: --um-per-px {um_per_px}, from {lines} lines"
        )
    failures.exit()
