"""`edgepollen-tools paired`."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from edgepollen.atomic import replacing
from edgepollen.errors import PictureError, SettingError
from edgepollen.optics.hologram import hologram_lens
from edgepollen.reports.tables import write_rows
from edgepollen.terminal import options as shared
from edgepollen.terminal.output import Failures, emit, json_option, say, table
from edgepollen.workflows.analyzer import Analyzer

from ..data.labels import Format
from .report import DATA, report

_COLUMNS = ("recipe", "val_map50", "val_accuracy", "map50", "count_error", "accuracy")
_out_option = click.option("--out", type=shared.FOLDER, required=True)
_seed_option = click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
_format_option = click.option(
    "--labels", "form", type=click.Choice(["yolo", "coco"]), default="yolo", show_default=True
)


def _training_options(steps: int, batch: int) -> shared.Decorator:
    return shared.together(
        click.option("--out", type=shared.FILE, required=True, help="The .tflite to write."),
        click.option(
            "--work",
            type=shared.FOLDER,
            default="runs",
            show_default=True,
            help="For checkpoints; a run resumes from them.",
        ),
        click.option("--steps", type=click.IntRange(2), default=steps, show_default=True),
        click.option("--batch", type=click.IntRange(2, 1024), default=batch, show_default=True),
        _seed_option,
        json_option,
    )


@contextlib.contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    """It appears when it is whole. One in use may hold corrected labels."""
    if out.exists() and any(out.iterdir()):
        raise SettingError(f"{out} is not empty; give --out a new folder")
    (out := out.resolve()).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as home:
        (part := Path(home, "part")).mkdir()
        yield part
        part.replace(out)


@click.group()
def paired() -> None:
    """Train a hologram model from slides that a microscope has seen too."""


@paired.command()
@click.argument("settings", metavar="STUDY.toml", type=shared.FILE)
@json_option
def run(settings: Path, as_json: bool) -> None:
    """All the steps, from a settings file. Run it again to carry on."""
    from ..paired.study import load_study, run_study
    from ..train.distributed import on_rank_zero

    (study, optics), failures, told, rows = load_study(settings), Failures(as_json), set(), []

    def failed(file: Path, error: PictureError) -> None:
        if file not in told:
            told.add(file)
            failures.report(file, error)

    for row in run_study(study, optics, failed):
        rows.append(row)
        if as_json:
            emit(row)
        elif "error" in row:
            say(f"{row['recipe']}: {row['error']}", aside=True)
    least = 1e-3  # in place of a classifier's accuracy, where there is none
    best = max(rows, key=lambda row: (row["val_map50"] or 0) * (row["val_accuracy"] or least))
    if not best["detector"]:
        raise SettingError("no recipe gave a detector; train for more steps, or on more slides")

    def keep() -> None:
        with replacing(study.out / "results.csv") as file:
            write_rows(file, [_COLUMNS, *([row[key] for key in _COLUMNS] for row in rows)])
        for kind in ("detector", "classifier"):
            (study.out / f"{kind}.tflite").unlink(missing_ok=True)
            if best[kind]:
                shutil.copy(best[kind], study.out)

    on_rank_zero(keep)
    if not as_json:
        table(_COLUMNS, ([row[key] for key in _COLUMNS] for row in rows))
        say(f"\nThe best on the tuning slides is {study.out}/detector.tflite ({best['recipe']}).")
    failures.exit()


@paired.command()
@click.argument("optical", type=DATA)
@_out_option
@shared.scale_option
@shared.model_options
@_format_option
@json_option
def label(
    optical: Path, out: Path, um_per_px: float | None, form: Format, as_json: bool, **models: Any
) -> None:
    """1. Label a folder of optical pictures with a detector. Labels that are there stay."""
    from ..paired.carrying import label_pictures

    failures = Failures(as_json)
    count = label_pictures(optical, out, Analyzer(**models), um_per_px, form, failures.report)
    report({"folder": out, "newly_labelled": count}, as_json)
    failures.exit()


@paired.command()
@click.argument("labelled", type=DATA)
@click.argument("holograms", type=DATA)
@_out_option
@shared.hologram_options
@click.option("--refocus/--raw", default=True, show_default=True)
@click.option(
    "--grow",
    type=shared.Number(0, 3),
    default=0.0,
    help="The share by which each box's area grows, such as 0.25.",
)
@click.option(
    "--maps", type=shared.FOLDER, help="For the maps and overlays.  [default: LABELLED/maps]"
)
@_format_option
@json_option
def carry(
    labelled: Path,
    holograms: Path,
    out: Path,
    refocus: bool,
    grow: float,
    maps: Path | None,
    form: Format,
    as_json: bool,
    **options: Any,
) -> None:
    """2. Align each picture to the hologram of its name, and carry the boxes over."""
    from ..paired.carrying import carry_labels

    lens, failures = (
        hologram_lens(shared.optics_from(options | {"mode": "hologram"})),
        Failures(as_json),
    )
    with _new_folder(out) as part:
        fits = carry_labels(
            labelled,
            holograms,
            part,
            lens,
            maps or labelled / "maps",
            failures.report,
            refocus=refocus,
            grow=grow,
            form=form,
        )
    if as_json:
        for name, fit in fits.items():
            emit({"picture": name} | vars(fit))
    else:
        table(
            ("picture", "residual px", "points"),
            ((n, f.residual_px, f.points) for n, f in fits.items()),
        )
    failures.exit()


@paired.command()
@click.argument("carried", type=DATA)
@_out_option
@click.option("--tile-px", type=click.IntRange(64, 2048), default=640, show_default=True)
@_format_option
@json_option
def tile(carried: Path, out: Path, tile_px: int, form: Format, as_json: bool) -> None:
    """3. Cut a labelled folder into tiles, crops and backgrounds, split by slide."""
    from ..paired.tiles import cut_tiles

    with _new_folder(out) as part:
        counts = cut_tiles(carried, part, tile_px, form)
    report(counts, as_json)


@paired.command()
@click.argument("tiles", type=DATA)
@_out_option
@click.option("--steps", type=click.IntRange(2), default=10_000, show_default=True, help="At most.")
@_seed_option
@json_option
def gan(tiles: Path, out: Path, steps: int, seed: int, as_json: bool) -> None:
    """4. Train a Wasserstein GAN on the crops."""
    from ..paired.gan import train_gan

    report(vars(train_gan(tiles, out, steps, seed)), as_json)


@paired.command()
@click.argument("tiles", type=DATA)
@_out_option
@click.option(
    "--gan",
    "gan_folder",
    type=DATA,
    help="Draw the grains with this GAN.  [default: the forward model]",
)
@click.option(
    "--ratio",
    type=shared.Number(0, 10, min_open=True),
    default=1.5,
    show_default=True,
    help="Synthetic tiles to each real one.",
)
@_seed_option
@_format_option
@json_option
def mix(
    tiles: Path,
    out: Path,
    gan_folder: Path | None,
    ratio: float,
    seed: int,
    form: Format,
    as_json: bool,
) -> None:
    """5. Lay synthetic grains on the backgrounds."""
    from ..paired.mixing import mix_tiles

    with _new_folder(out) as part:
        count = mix_tiles(tiles, part, ratio, gan_folder, seed, form)
    report({"folder": out, "tiles": count}, as_json)


@paired.command()
@click.argument("tiles", type=DATA)
@click.argument("synthetic", type=DATA, nargs=-1)
@click.option(
    "--width",
    type=shared.Number(0.0625, 1.25),
    default=0.125,
    show_default=True,
    help="YOLOv8n has 0.25, YOLOv8s 0.5.",
)
@_training_options(4000, 8)
def detector(
    tiles: Path,
    synthetic: tuple[Path, ...],
    width: float,
    out: Path,
    work: Path,
    as_json: bool,
    **budget: int,
) -> None:
    """6. Train an int8 YOLOv8, and score it on the test slides."""
    from ..paired.models import Budget, make_detector

    report(
        {"file": out}
        | vars(make_detector(tiles, synthetic, out, work, Budget(**budget), width)["test"]),
        as_json,
    )


@paired.command()
@click.argument("tiles", type=DATA)
@_training_options(2000, 32)
def classifier(tiles: Path, out: Path, work: Path, as_json: bool, **budget: int) -> None:
    """7. Train an int8 MobileNetV3, and score it on the test slides."""
    from ..paired.models import Budget, make_classifier

    report(
        {"file": out} | vars(make_classifier(tiles, out, work, Budget(**budget))["test"]), as_json
    )


@paired.command()
@click.argument("data", type=DATA)
@_out_option
@click.option("--slides", type=click.IntRange(3, 1000), default=40, show_default=True)
@click.option("--hologram-px", type=click.IntRange(256, 2048), default=768, show_default=True)
@click.option("--taxa", type=click.IntRange(2, 60), default=12, show_default=True)
@_seed_option
@json_option
def simulate(
    data: Path, out: Path, slides: int, hologram_px: int, taxa: int, seed: int, as_json: bool
) -> None:
    """Simulate pairs from DATA's real frames and grains, with a study of all the recipes."""
    from ..paired.slides import write_pairs

    with _new_folder(out) as part:
        write_pairs(data, part, slides, hologram_px, taxa, seed)
    report({"study": out / "study.toml"}, as_json)
