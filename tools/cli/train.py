"""`edgepollen-tools train`."""

from pathlib import Path

import click

from edgepollen.errors import SettingError
from edgepollen.records import Mode
from edgepollen.terminal.options import FILE, FOLDER, Number
from edgepollen.terminal.output import json_option

from .report import DATA, report

_STEPS = {
    "detector-optical": 12_000,
    "detector-hologram": 2400,
    "verifier-optical": 5000,
    "verifier-hologram": 4000,
    "backbone-optical": 8000,
    "backbone-hologram": 8000,
}


@click.command()
@click.argument("model", type=click.Choice([*_STEPS, "cerrado"]))
@click.option(
    "--data",
    type=DATA,
    required=True,
    help="The folder of data sets; see docs/training.md.",
)
@click.option("--out", type=FOLDER, default="models", show_default=True)
@click.option(
    "--work",
    type=FOLDER,
    default="runs",
    show_default=True,
    help="For checkpoints; a run resumes from them.",
)
@click.option("--steps", type=click.IntRange(2), help="[default: as shipped]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--width",
    type=Number(0.0625, 1.25),
    default=0.125,
    show_default=True,
    help="Of the detector; YOLOv8n has 0.25.",
)
@click.option(
    "--architecture",
    default="mobilenetv3_large_100.ra_in1k",
    show_default=True,
    help="Of the backbone, by timm's name.",
)
@click.option(
    "--start-from",
    type=FILE,
    help="The optical model's .pt, from which a hologram model starts.  [default: trained first]",
)
@click.option(
    "--hold-out",
    is_flag=True,
    help="Keep every eighth taxon from the backbone, to measure it on new ones.",
)
@json_option
def train(
    model: str,
    data: Path,
    out: Path,
    work: Path,
    steps: int | None,
    seed: int,
    width: float,
    architecture: str,
    start_from: Path | None,
    hold_out: bool,
    as_json: bool,
) -> None:
    """Rebuild a shipped model: train, quantize and write it."""
    import timm

    from edgepollen.vision.backbone import Backbone

    from ..data.sets import held_out_taxa
    from ..train import backbone, detector, holograms, recipes
    from ..train.distributed import on_rank_zero

    if model == "cerrado":
        on_rank_zero(
            recipes.ship_cerrado,
            data,
            Backbone("optical", out / "backbone-optical.tflite"),
            out / "cerrado.pack",
        )
        return report({"file": out / "cerrado.pack"}, as_json)
    if hold_out and (model != "backbone-optical" or out.resolve() == Path("models").resolve()):
        raise SettingError("--hold-out is for backbone-optical, with an --out of its own")
    if not timm.is_model(architecture):
        raise SettingError(f"timm has no model {architecture}")
    mode: Mode = "hologram" if model.endswith("hologram") else "optical"

    def run(name: str, count: int) -> Path:
        """Runs that differ in a setting never share checkpoints."""
        return (
            work / f"{name}-{width if name.startswith('detector') else architecture}-{count}-{seed}"
        )

    count = steps or _STEPS[model]
    if model.startswith("verifier"):
        done = recipes.make_verifier(
            mode, data, work / f"{model}-{count}-{seed}", out / f"{model}.tflite", count, seed
        )
        return report(vars(done), as_json)
    kind = model.split("-")[0]
    first = steps or _STEPS[f"{kind}-optical"]
    folder = run(f"{kind}-optical", first)
    if kind == "backbone":
        checkpoint = start_from or backbone.train_optical_backbone(
            backbone.Embedding(architecture, backbone.SIDE, pretrained=True),
            data,
            folder.with_name(folder.name + "-held" * hold_out),
            first,
            seed,
            held_out_taxa(data) * hold_out,
        )
        onward, ship = holograms.train_hologram_backbone, recipes.ship_backbone
    else:
        checkpoint = start_from or detector.train_optical_detector(data, folder, width, first, seed)
        onward, ship = holograms.train_hologram_detector, recipes.ship_detector
    if mode == "hologram":
        checkpoint = onward(data, run(model, count), checkpoint, count, seed)
    return report(
        vars(on_rank_zero(ship, mode, checkpoint, data, out / f"{model}.tflite", seed)), as_json
    )
