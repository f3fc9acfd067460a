"""`edgepollen analyze`."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from edgepollen.atomic import replacing
from edgepollen.records import Grains, View
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import emit, json_option, say
from edgepollen.vision.shape import Shape, with_shapes
from edgepollen.workflows.findings import Finding

from .batch import Batch
from .paths import inputs

Outcomes = Iterator[tuple[Path, dict[str, Any]]]

_COLUMNS = (
    "score",
    "taxon",
    "confidence",
    "diameter_um",
    "plane",
    *(f.name for f in dataclasses.fields(Shape)),
)


def _rounded(values: Any, digits: int, count: int) -> list[Any]:
    return [None] * count if values is None else values.astype(float).round(digits).tolist()


def result_of(finding: Finding) -> dict[str, Any]:
    """What `--json` prints of a file, but for its name."""
    grains, view = finding.grains.pollen, finding.view
    count = len(grains)
    columns = {
        "box": _rounded(grains.boxes, 1, count),
        "score": _rounded(grains.scores, 3, count),
        "taxon": [None] * count if grains.taxa is None else grains.taxa.tolist(),
        "diameter_um": _rounded(grains.diameter_um, 1, count),
    }
    if grains.best is not None:
        columns |= {
            "best": grains.best.tolist(),
            "confidence": _rounded(grains.confidence, 3, count),
        }
    if grains.plane is not None:
        columns["plane"] = (grains.plane + 1).tolist()
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for row, shape in zip(rows, () if grains.shapes is None else grains.shapes, strict=False):
        row |= {
            key: round(value, 3) if isinstance(value, float) else value
            for key, value in vars(shape).items()
        }
    assert finding.grains.rejected is not None
    result = {"grains": rows, "rejected": dict(Counter(filter(None, finding.grains.rejected)))}
    result["um_per_px"] = view.um_per_px and round(view.um_per_px / view.step, 5)  # type: ignore[assignment]
    return result | ({"z_mm": round(view.surface.z_mm, 5)} if view.surface else {})


def _found(batch: Batch, files: list[Path], options: dict[str, Any]) -> Outcomes:
    def keep(grains: Grains, view: View) -> Grains:
        grains = with_shapes(grains, view.um_per_px, view.step) if options["measure"] else grains
        return dataclasses.replace(grains, crops=None)

    return batch.each(files, lambda path: result_of(batch.finding(path, keep)))


def _kept(batch: Batch, files: list[Path], out: Path, options: dict[str, Any]) -> Outcomes:
    """Also written into `out`, or recalled from there."""
    from edgepollen.counting.sheets import write_rows
    from edgepollen.storage.gallery import Plate, with_jpeg_crops
    from edgepollen.storage.logbook import Site

    from .results import Results

    def keep(grains: Grains, view: View) -> Grains:
        return with_jpeg_crops(with_shapes(grains, view.um_per_px, view.step))

    def work(path: Path) -> tuple[str, tuple[Plate, dict[str, Any]] | None]:
        if results.is_done(path, fingerprint := results.fingerprint(path)):
            return fingerprint, None
        finding = batch.finding(path, keep)
        results.draw(path, finding, batch.lens)
        plate = Plate.of(finding.size, finding.view.picture, finding.grains)
        return fingerprint, (plate, result_of(finding))

    recipe = {key: options[key] for key in options if key not in ("jobs", "as_json", "measure")}
    pack = options["taxa"]
    pack = str(Path(pack).absolute()) if pack and Path(pack).is_file() else pack
    site = Site(mode=batch.optics.mode, pack=pack, taxa=batch.analyzer.taxa)
    with (
        Results(out, files, site, (batch.model, recipe)) as results,
        replacing(out / "grains.csv") as sheet,
    ):
        write_rows(sheet, [("file", "grain", "x0", "y0", "x1", "y1", *_COLUMNS)])
        for path, (fingerprint, new) in batch.each(files, work):
            if new:
                results.keep(path, fingerprint, *new)
            result = new[1] if new else results.recall(fingerprint)
            grains = enumerate(result["grains"], 1)
            write_rows(sheet, ((str(path), n, *g["box"], *map(g.get, _COLUMNS)) for n, g in grains))
            yield path, result


def _summary(taxa: Counter[str | None], rejected: int) -> str:
    named = ", ".join(f"{taxon} {number}" for taxon, number in taxa.most_common() if taxon)
    return f"{taxa.total():6d}  {rejected:8d}  {named}".rstrip()


@click.command()
@shared.paths_argument
@shared.scale_option
@shared.model_options
@click.option(
    "--out",
    type=shared.FOLDER,
    help="Write marked pictures and grains.csv here; a run that was interrupted carries on.",
)
@click.option(
    "--stack", is_flag=True, help="Each folder is one focus stack. A multi-page TIFF always is."
)
@click.option(
    "--measure", is_flag=True, help="Put each grain's shape into the JSON, as it is in grains.csv."
)
@shared.jobs_option
@shared.filter_options
@shared.mode_option
@shared.hologram_options
@json_option
def analyze(paths: tuple[Path, ...], out: Path | None, **options: Any) -> None:
    """Find and count the grains in pictures or folders."""
    batch = Batch(options)
    files = (
        list(dict.fromkeys(paths))
        if options["stack"]
        else inputs(paths, out, options["background"])
    )

    if not options["as_json"]:
        width = min(max(len(str(file)) for file in files), 70)
        say(f"{'file':{width}}  grains  rejected  {'taxa' * bool(batch.analyzer.taxa)}".rstrip())
    total: Counter[str | None] = Counter()
    all_rejected = 0
    for path, result in _kept(batch, files, out, options) if out else _found(batch, files, options):
        taxa = Counter(grain["taxon"] for grain in result["grains"])
        rejected = sum(result["rejected"].values())
        total, all_rejected = total + taxa, all_rejected + rejected
        if options["as_json"]:
            emit({"file": str(path)} | result)
        else:
            say(f"{path!s:{width}}  {_summary(taxa, rejected)}")
    if len(files) > 1 and not options["as_json"]:
        say(f"{'total':{width}}  {_summary(total, all_rejected)}")
    batch.failures.exit()
