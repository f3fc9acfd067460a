"""Every step from one settings file. A step that is done is not done again.

Each step's folder is named after all that went into it. So a corrected label leads to new folders
further on, and nothing is ever written over.
"""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from edgepollen.config import OpticsSettings, read_section, read_toml
from edgepollen.errors import ModelError, PictureError, SettingError
from edgepollen.optics.hologram import hologram_lens
from edgepollen.records import UM_PER_PX
from edgepollen.workflows.analyzer import Analyzer

from ..data.labels import Format, read_labels
from ..train.distributed import on_rank_zero
from .carrying import Report, carry_labels, label_pictures, stamp
from .gan import train_gan
from .mixing import mix_tiles
from .models import Budget, make_classifier, make_detector
from .tiles import cut_tiles, taxa_in

Steps = Annotated[int, Meta(ge=2, le=10**7)]


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """One way to a model. The default is the one that measured best."""

    refocus: bool = True
    grow: Annotated[float, Meta(ge=0, le=3)] = 0.0
    synthetic: Literal["gan", "forward"] = "forward"
    ratio: Annotated[float, Meta(ge=0, le=10)] = 0.0

    def __str__(self) -> str:
        grown = f", boxes +{self.grow:.0%}" if self.grow else ""
        source = "GAN" if self.synthetic == "gan" else "forward model"
        return (
            ("refocused" if self.refocus else "raw")
            + grown
            + (f", {source} 1:{self.ratio:g}" if self.ratio else "")
        )


COMPARED = (
    *(Recipe(False, grow, ratio=0) for grow in (0, 0.25, 0.5)),
    *(Recipe(False, 0.5, "gan", ratio) for ratio in (0.5, 1, 1.5, 2, 2.5)),
    Recipe(False, 0.5, "forward", 1.5),
    Recipe(True, ratio=0),
    Recipe(True, 0, "forward", 1.5),
)


class Study(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings file."""

    optical: Path
    holograms: Path
    optics: dict[str, Any]
    out: Path = Path("study")
    taxa: str | None = None
    detector: Path | None = None
    um_per_px: Annotated[float, Meta(ge=UM_PER_PX.low, le=UM_PER_PX.high)] | None = None
    checked: Path | None = None
    labels: Format = "yolo"
    tile_px: Annotated[int, Meta(ge=64, le=2048)] = 640
    width: Annotated[float, Meta(ge=0.0625, le=1.25)] = 0.125
    batch: Annotated[int, Meta(ge=2, le=1024)] = 8
    detector_steps: Steps = 4000
    classifier_steps: Steps = 2000
    gan_steps: Steps = 10_000
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    compare: bool = False
    recipe: tuple[Recipe, ...] = ()


def load_study(path: Path) -> tuple[Study, OpticsSettings]:
    """Relative paths start at the file."""
    folder, tables = path.absolute().parent, {"out": "study"} | read_toml(path)
    if isinstance(taxa := tables.get("taxa"), str) and (folder / taxa).is_file():
        tables["taxa"] = str(folder / taxa)
    try:
        study = msgspec.convert(
            tables, Study, strict=False, dec_hook=lambda _, text: folder / Path(text).expanduser()
        )
        return study, read_section("optics", OpticsSettings, study.optics, folder)
    except (msgspec.ValidationError, SettingError) as error:
        raise SettingError(f"{path}: {error}".replace("`$.", "`")) from None


def step(
    home: Path,
    name: str,
    given: tuple[Any, ...],
    job: Callable[[Path], Any],
    *,
    resumes: bool = False,
) -> tuple[Path, Any]:
    """A step's folder and its result. One that `resumes` is a training, which all processes do."""
    folder = home / f"{name}-{on_rank_zero(stamp, *given)}"
    part = folder.with_name(f"{folder.name}.part")

    def afresh() -> Any:
        shutil.rmtree(part, ignore_errors=True)
        return job(part)

    def close(result: Any) -> None:
        (part / ".result.json").write_bytes(msgspec.json.encode(result))
        part.rename(folder)

    if not on_rank_zero(folder.exists):
        on_rank_zero(close, job(part) if resumes else on_rank_zero(afresh))
    return folder, on_rank_zero(lambda: msgspec.json.decode((folder / ".result.json").read_bytes()))


class _Steps:
    """The steps of one study."""

    def __init__(self, study: Study, optics: OpticsSettings, failed: Report) -> None:
        self.study, self.optics, self.failed = study, optics, failed
        self.lens, self.labelled = hologram_lens(optics), study.out / "labelled"
        if study.checked and not read_labels(study.checked):
            raise SettingError(
                f"{study.checked}: no labels here, neither labels/ nor annotations.json"
            )
        for folder in (study.optical, study.holograms):
            if study.out.resolve().is_relative_to(folder.resolve()):
                raise SettingError(
                    f"{study.out} lies among the pictures; give `out` a folder beside them"
                )
        analyzer = Analyzer(study.taxa, study.detector)
        on_rank_zero(
            label_pictures,
            study.optical,
            self.labelled,
            analyzer,
            study.um_per_px,
            study.labels,
            failed,
        )
        self.sources = on_rank_zero(
            stamp,
            self.labelled,
            study.holograms,
            study.checked,
            optics,
            optics.background,
            study.labels,
        )

    def tiles(self, refocus: bool, grow: float) -> Path:
        """Align, carry, and cut."""
        s = self.study

        def carry(out: Path) -> dict[str, str]:
            bad: dict[str, str] = {}
            carry_labels(
                self.labelled,
                s.holograms,
                out,
                self.lens,
                s.out / "maps",
                lambda file, error: bad.update({str(file): str(error)}),
                refocus=refocus,
                grow=grow,
                form=s.labels,
                checked=read_labels(s.checked) if s.checked else None,
            )
            return bad

        carried, bad = step(s.out, "carried", (self.sources, refocus, float(grow)), carry)
        for file, error in bad.items():
            self.failed(Path(file), PictureError(error))
        return step(
            s.out,
            "tiles",
            (carried, s.tile_px),
            lambda out: cut_tiles(carried, out, s.tile_px, s.labels),
        )[0]

    def synthetic(self, tiles: Path, recipe: Recipe, row: dict[str, Any]) -> Path:
        """Draw grains, and lay them on backgrounds."""
        s, gan = self.study, None
        if recipe.synthetic == "gan":
            gan, row["gan"] = step(
                s.out,
                "gan",
                (tiles / "crops", s.gan_steps, s.seed),
                lambda out: train_gan(tiles, out, s.gan_steps, s.seed),
                resumes=True,
            )
        given = (tiles, float(recipe.ratio), gan and gan.name, s.seed)
        return step(
            s.out,
            "synthetic",
            given,
            lambda out: mix_tiles(tiles, out, recipe.ratio, gan, s.seed, s.labels),
        )[0]

    def row(self, recipe: Recipe) -> dict[str, Any]:
        """Train and score. A model that learns nothing is a result too."""
        s, tiles = self.study, self.tiles(recipe.refocus, recipe.grow)
        row: dict[str, Any] = {
            "recipe": str(recipe),
            "mode": "hologram" if recipe.refocus else "optical",
        }
        row |= dict.fromkeys(
            (
                "val_map50",
                "val_accuracy",
                "map50",
                "count_error",
                "accuracy",
                "detector",
                "classifier",
            )
        )
        more = [self.synthetic(tiles, recipe, row)] if recipe.ratio else []
        budget = Budget(s.detector_steps, s.batch, s.seed)
        naming = Budget(s.classifier_steps, 4 * s.batch, s.seed)
        try:
            folder, scores = step(
                s.out,
                "detector",
                (tiles, *more, budget, s.width),
                lambda out: make_detector(
                    tiles, more, out / "detector.tflite", out, budget, s.width
                ),
                resumes=True,
            )
            row |= {key: scores["test"][key] for key in ("map50", "count_error", "true")}
            row |= {"val_map50": scores["val"]["map50"], "detector": folder / "detector.tflite"}
            if len(taxa_in(tiles)) > 1:
                folder, scores = step(
                    s.out,
                    "classifier",
                    (tiles / "crops", naming),
                    lambda out: make_classifier(tiles, out / "classifier.tflite", out, naming),
                    resumes=True,
                )
                row |= {key: scores["test"][key] for key in ("accuracy", "crops")}
                row["val_accuracy"] = scores["val"]["accuracy"]
                row["classifier"] = folder / "classifier.tflite"
        except ModelError as error:
            row["error"] = str(error)
        return row


def run_study(study: Study, optics: OpticsSettings, failed: Report) -> Iterator[dict[str, Any]]:
    """One row of scores for each recipe."""
    steps = _Steps(study, optics, failed)
    for recipe in dict.fromkeys((*COMPARED * study.compare, *study.recipe) or (Recipe(),)):
        yield steps.row(recipe)
