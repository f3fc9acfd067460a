"""`edgepollen-tools convert`."""

from pathlib import Path

import click
import numpy as np

from edgepollen.errors import ModelError, SettingError
from edgepollen.pictures.files import find_pictures, read_picture
from edgepollen.records import Mode
from edgepollen.terminal.options import FILE, mode_option
from edgepollen.terminal.output import json_option
from edgepollen.vision.network import Description

from ..data.sets import read_frame
from .report import DATA, report

_MOST_PICTURES = 400


@click.command()
@click.argument("checkpoint", type=FILE)
@click.option(
    "--data",
    type=DATA,
    required=True,
    help=(
        "Typical pictures: frames, with YOLO labels if there are any, or crops in one sub-folder a"
        " class."
    ),
)
@click.option("--out", type=FILE, help="[default: CHECKPOINT with .tflite]")
@click.option(
    "--image-px",
    type=click.IntRange(32, 4096),
    help="The size that it was trained at.  [default: a YOLO's own; 224 for a classifier]",
)
@click.option(
    "--names",
    help=(
        "A classifier's classes in order, with commas.  [default: the checkpoint's, or the"
        " sub-folders, sorted]"
    ),
)
@click.option(
    "--architecture",
    help="A classifier's name in timm or torchvision.  [default: told from the weights]",
)
@mode_option
@json_option
def convert(
    checkpoint: Path,
    data: Path,
    out: Path | None,
    image_px: int | None,
    names: str | None,
    architecture: str | None,
    mode: Mode,
    as_json: bool,
) -> None:
    """Turn a YOLOv8 .pt or a MobileNetV3 checkpoint into a full-integer TFLite model."""
    import torch

    from ..convert import conversion
    from ..convert.checkpoints import classifier_of, read_checkpoint, yolo_of
    from ..train.classifier import Embedding

    out, saved, files = (
        out or checkpoint.with_suffix(".tflite"),
        read_checkpoint(checkpoint),
        find_pictures([data]),
    )
    if out.resolve() == checkpoint.resolve():
        raise SettingError("--out would overwrite the checkpoint")
    folders = sorted(
        {file.relative_to(data).parts[0] for file in files if file.parent != data and file != data}
    )
    files = files[:: len(files) // _MOST_PICTURES + 1]
    extras = saved if isinstance(saved, dict) else {}
    try:
        if yolo := yolo_of(saved):
            frames = [read_frame(file) for file in files]
            side = image_px or int(np.max((extras.get("train_args") or {}).get("imgsz", 640)))
            zoom = side / float(
                np.median([max(frame.picture.shape[:2]) for frame in frames])
            )  # as ultralytics scales them
            about = Description(
                1,
                "detector",
                mode,
                tuple(map(str, yolo.names.values())),
                zoom,
                largest_px=max(side * 0.75, 96),
            )
            done = conversion.convert_detector(yolo, frames, about, out)
        elif "embedding" in extras:
            embedding, crops = Embedding.of(saved), [read_picture(file) for file in files]
            done = conversion.convert_backbone(
                embedding, crops, Description(1, "backbone", mode), embedding.side, out
            )
        else:
            net, side = classifier_of(saved, architecture), image_px or 224
            own = next(
                (
                    extras[key]
                    for key in ("names", "classes")
                    if isinstance(extras.get(key), list | tuple)
                ),
                None,
            )
            classes = tuple(map(str.strip, names.split(",")) if names else own or folders)
            if len(classes) != (count := net(torch.zeros(1, 3, side, side)).shape[1]):
                raise ModelError(
                    f"it has {count} classes, but {len(classes)} names are known; give --names"
                )
            labelled = [(read_picture(file), file.relative_to(data).parts[0]) for file in files]
            done = conversion.convert_classifier(
                net, labelled, Description(1, "classifier", mode, classes), side, out
            )
    except ModelError as error:
        raise ModelError(f"{checkpoint}: {error}") from None
    report(vars(done), as_json)
