"""`edgepollen labels`."""

from pathlib import Path

import click

from edgepollen.storage.store import Store
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import Failures, emit, json_option, say
from edgepollen.workflows.editor import Editor
from edgepollen.workflows.label_export import Format, export_labels
from edgepollen.workflows.label_import import import_labels
from edgepollen.workflows.packs import state_folder

_folder_argument = click.argument("folder", type=shared.FILE)
_sample_option = click.option("--sample", metavar="ID", help="Which, if FOLDER has several.")


@click.group()
def labels() -> None:
    """Exchange boxes and names with QuPath, COCO and YOLO.

    FOLDER is one that `slide`, `honey` or `analyze --out` wrote.
    """


@labels.command()
@_folder_argument
@click.option("--format", type=click.Choice(["qupath", "coco", "yolo", "crops"]), required=True)
@click.option("--out", type=shared.FOLDER, required=True, help="A new folder.")
@_sample_option
@click.option("--all", "unchecked", is_flag=True, help="Crops: those that a pack named too.")
@json_option
def export(
    folder: Path, format: Format, out: Path, sample: str | None, unchecked: bool, as_json: bool
) -> None:
    """Write a sample's labels, or the crops of named grains. Crops come from a station too."""
    failures = Failures(as_json)
    with Store(state_folder(folder), create=False) as store:
        count = export_labels(
            store, format, out, sample_id=sample, unchecked=unchecked, observer=failures
        )
    if as_json:
        emit({"out": out, "format": format, "grains": count})
    else:
        say(f"Wrote {count} {'crops' if format == 'crops' else 'boxes'} into {out}")
    failures.exit()


@labels.command("import")
@_folder_argument
@shared.paths_argument
@_sample_option
@click.option(
    "--replace/--add",
    "delete",
    default=None,
    help="Delete the grains that a picture's labels lack, or keep them.  [default: delete them,"
    " unless they are most]",
)
@json_option
def import_(
    folder: Path, paths: tuple[Path, ...], sample: str | None, delete: bool | None, as_json: bool
) -> None:
    """Correct a sample by GeoJSON, COCO or YOLO labels of its pictures."""
    failures = Failures(as_json)
    with Store(folder, create=False) as store:
        done = import_labels(store, paths, sample_id=sample, delete=delete, observer=failures)
    if as_json:
        emit(done)
    else:
        say(
            f"Pictures: {done.pictures}. Grains: {done.added} added, {done.moved} moved,"
            f" {done.named} named, {done.deleted} deleted."
        )
        if done.skipped:
            say(f"Left out, as too large or too small for a grain: {done.skipped}.")
    failures.exit()


@labels.command()
@_folder_argument
@json_option
def undo(folder: Path, as_json: bool) -> None:
    """Take back the last import."""
    with Store(folder, create=False) as store:
        done = Editor(store).undo()
    if as_json:
        emit({"message": done.message, "grains": len(done.grains)})
    else:
        say(done.message)
