"""`edgepollen teach`."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from edgepollen.errors import ModelError, PictureError, SettingError
from edgepollen.pictures.files import find_pictures, read_samples
from edgepollen.records import Grains, Taxon
from edgepollen.taxa import teaching
from edgepollen.taxa.descriptions import plain_taxon, read_taxa, same_name
from edgepollen.taxa.namer import pack_path
from edgepollen.taxa.pack import Example, load_pack, save_pack
from edgepollen.taxa.reference import DUST_SCORE, without_strays
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import Failures, emit, json_option, say, table, with_progress
from edgepollen.vision.backbone import Backbone

from .batch import Batch
from .single import SingleGrains

_MOST_FROM_SAMPLES = 300  # examples of a taxon: more add time and no accuracy


def _label(path: Path, root: Path) -> str:
    """For people, and no more of the teacher's disk than the pack needs to give away."""
    return str(path.relative_to(root)).encode(errors="replace").decode()


def _from_samples(
    files: list[Path], taxon: Taxon, root: Path, batch: Batch, backbone: Backbone
) -> list[Example]:
    parts, sources = [], []
    batch.analyzer.min_score = None if taxon.pollen else DUST_SCORE
    for path, finding in batch.each(files, batch.finding):
        boxes = finding.grains.boxes
        whole = finding.grains[((boxes[:, :2] > 0) & (boxes[:, 2:] < finding.size)).all(1)]
        parts.append(whole)
        sources += [f"{_label(path, root)} at {x:.0f},{y:.0f}" for x, y in whole.centres]
    if not sources:
        return []
    if any(part.diameter_um is None for part in parts):
        parts = [replace(part, diameter_um=None) for part in parts]
    grains = Grains.joined([replace(part, plane=None) for part in parts])
    grains = without_strays(grains, backbone) if taxon.pollen else grains
    assert grains.crops is not None
    rows = np.flatnonzero(grains.rejected == "")
    return [
        teaching.example_of(
            grains.crops[i],
            taxon.name,
            sources[i],
            None if grains.diameter_um is None else float(grains.diameter_um[i]),
        )
        for i in rows[:: len(rows) // (_MOST_FROM_SAMPLES + 1) + 1]
    ]


def _are_samples(files: list[Path], taxon: Taxon, batch: Callable[[], Batch]) -> bool:
    """A frame has grains that are small beside it; a crop is filled by its one grain."""
    for path in files[:: len(files) // 3 + 1]:
        with contextlib.suppress(PictureError):
            if min(read_samples(path).shape[:2]) >= 320:
                batch().analyzer.min_score = None if taxon.pollen else DUST_SCORE
                finding = batch().finding(path)
                sizes = finding.grains.pollen.sides.max(1, initial=0)
                if (
                    len(sizes)
                    and sizes.max() < 0.4 * min(finding.size)
                    and (finding.grains.scores.max() > 0.6 or not taxon.pollen)
                ):
                    continue
            return False
    return True


def _print(report: teaching.Report, out: Path) -> None:
    table(("taxon", "examples"), report.examples.items(), disable_numparse=True)
    say(f"\nCross-validated accuracy: {report.accuracy:.1%}")
    for true, taken, count in report.confused[:15]:
        say(f"  {true} was taken for {taken}: {count}")
    if report.suspects:
        say("Check these labels:")
    for suspect in report.suspects:
        say(f"  {suspect.source} looks like {suspect.looks_like}")
    say(f"Wrote {out}")


@click.command()
@click.argument(
    "folder", type=click.Path(path_type=Path, exists=True, file_okay=False), required=False
)
@click.option("--out", metavar="PACK", type=shared.FILE, required=True, help="The pack's file.")
@click.option("--extend", metavar="PACK", help="Start from the examples of this pack.")
@click.option(
    "--samples/--crops",
    default=None,
    help=(
        "The pictures are whole frames of one plant each, or single grains.  [default: judged for"
        " each taxon]"
    ),
)
@click.option(
    "--replace",
    "overwrite",
    is_flag=True,
    help="Overwrite --out even if it has examples that would be lost.",
)
@shared.scale_option
@shared.mode_option
@shared.hologram_options
@json_option
def teach(
    folder: Path | None,
    out: Path,
    extend: str | None,
    samples: bool | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Make a taxon pack from one sub-folder a taxon. FOLDER/taxa.toml may describe the taxa."""
    examples: list[Example] = []
    taxa: dict[str, Taxon] = {}
    if extend:
        base = load_pack(pack_path(extend), examples=True)
        if not base.examples or base.mode != options["mode"]:
            raise ModelError(
                f"{extend}: "
                + (
                    f"extend it with --mode {base.mode}"
                    if base.examples
                    else "it keeps no examples, so it cannot be extended"
                )
            )
        examples, taxa = list(base.examples), {taxon.name: taxon for taxon in base.taxa}
    folders = (
        sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", "__")))
        if folder
        else []
    )
    if not folders and not extend:
        raise SettingError("give a FOLDER that has one sub-folder of pictures for each taxon")
    names = [same_name(_label(path, path.parent)) for path in folders]
    taxa = {name: plain_taxon(name) for name in names} | taxa
    if folder and (folder / "taxa.toml").exists():
        described = read_taxa(folder / "taxa.toml")
        if strangers := described.keys() - taxa.keys():
            raise SettingError(
                f"{folder / 'taxa.toml'}: there is no folder for {', '.join(sorted(strangers))}"
            )
        taxa |= described

    optics, failures = shared.optics_from(options), Failures(options["as_json"])
    backbone, single = Backbone(optics.mode), SingleGrains(optics)
    batch = functools.cache(lambda: Batch(options, failures))
    for name, path in with_progress(zip(names, folders, strict=True), len(folders)):
        files, raw = find_pictures([path]), optics.wavelength_nm is not None
        if samples or (
            samples is None
            and (raw or optics.mode == "optical")
            and _are_samples(files, taxa[name], batch)
        ):
            found = _from_samples(files, taxa[name], path.parent, batch(), backbone)
        else:
            found = []
            for file in files:
                try:
                    crop, diameter_um = single.read(file)
                    found.append(
                        teaching.example_of(crop, name, _label(file, path.parent), diameter_um)
                    )
                except PictureError as error:
                    failures.report(file, error)
        if not found and not any(example.taxon == name for example in examples):
            raise SettingError(f"{path}: no grains found here; add pictures or remove the folder")
        examples += found

    if out.exists() and not overwrite:
        old = load_pack(out, examples=True)
        lost = {taxon.name for taxon in old.taxa} - taxa.keys()
        lost |= {
            e.taxon
            for e in set(old.examples) - set(examples)
            if e.source.startswith(teaching.REVIEWED)
        }
        if lost:
            raise SettingError(
                f"{out} has examples of {', '.join(sorted(lost))} that would be lost; give --extend"
                f" {out}, or --replace"
            )
    pack, report = teaching.teach(examples, taxa, backbone)
    save_pack(pack, out)
    emit({"pack": out} | vars(report)) if options["as_json"] else _print(report, out)
    failures.exit()
