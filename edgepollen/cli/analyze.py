"""`edgepollen analyze`."""

import contextlib
import dataclasses
from collections import Counter
from pathlib import Path
from typing import Any

import click

from edgepollen.counting.sheets import write_rows
from edgepollen.records import Grains, View
from edgepollen.storage.gallery import Plate, with_jpeg_crops
from edgepollen.storage.logbook import Site
from edgepollen.vision.files import Finding
from edgepollen.vision.shape import Shape, with_shapes

from . import options as shared
from .batch import Batch
from .output import emit, json_option, replacing, say
from .results import Results, inputs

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


def _summary(count: int, taxa: Counter[str | None], rejected: int) -> str:
    named = ", ".join(f"{taxon} {number}" for taxon, number in taxa.most_common() if taxon)
    return f"{count:6d}  {rejected:8d}  {named}".rstrip()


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

    def keep(grains: Grains, view: View) -> Grains:
        grains = (
            with_shapes(grains, view.um_per_px, view.step) if out or options["measure"] else grains
        )
        return with_jpeg_crops(grains) if out else dataclasses.replace(grains, crops=None)

    with contextlib.ExitStack() as held:
        results = sheet = None
        if out:
            recipe = (
                batch.model,
                {
                    key: value
                    for key, value in options.items()
                    if key not in ("jobs", "as_json", "measure")
                },
            )
            pack = options["taxa"] and (
                str(Path(options["taxa"]).absolute())
                if Path(options["taxa"]).is_file()
                else options["taxa"]
            )
            results = held.enter_context(
                Results(
                    out,
                    files,
                    Site(mode=batch.optics.mode, pack=pack, taxa=batch.analyzer.taxa),
                    recipe,
                )
            )
            sheet = held.enter_context(replacing(out / "grains.csv"))
            write_rows(sheet, [("file", "grain", "x0", "y0", "x1", "y1", *_COLUMNS)])

        def work(path: Path) -> tuple[str, dict[str, Any] | None, Plate | None]:
            fingerprint = results.fingerprint(path) if results else ""
            if results and results.is_done(path, fingerprint):
                return fingerprint, None, None
            finding = batch.finding(path, keep)
            if not results:
                return fingerprint, result_of(finding), None
            results.draw(path, finding, batch.lens)
            return (
                fingerprint,
                result_of(finding),
                Plate.of(finding.size, finding.view.picture, finding.grains),
            )

        width = min(max(len(str(file)) for file in files), 70)
        if not options["as_json"]:
            say(
                f"{'file':{width}}  grains  rejected  {'taxa' * bool(batch.analyzer.taxa)}".rstrip()
            )
        total: Counter[str | None] = Counter()
        all_rejected = 0
        for path, (fingerprint, result, plate) in batch.each(files, work):
            if results and result and plate:
                results.keep(path, fingerprint, plate, result)
            elif results:
                result = results.recall(fingerprint)
            assert result
            grains, rejected = result["grains"], sum(result["rejected"].values())
            if sheet:
                write_rows(
                    sheet,
                    (
                        (str(path), n, *g["box"], *map(g.get, _COLUMNS))
                        for n, g in enumerate(grains, 1)
                    ),
                )
            taxa = Counter(grain["taxon"] for grain in grains)
            total, all_rejected = total + taxa, all_rejected + rejected
            if options["as_json"]:
                emit({"file": str(path)} | result)
            else:
                say(f"{path!s:{width}}  {_summary(len(grains), taxa, rejected)}")
        if len(files) > 1 and not options["as_json"]:
            say(f"{'total':{width}}  {_summary(total.total(), total, all_rejected)}")
    batch.failures.exit()
