"""Fine-tune a timm network into an embedding of grains."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import nn
from torch.nn import functional

from edgepollen.pictures.files import read_picture
from edgepollen.records import Picture
from edgepollen.vision.crops import squared

from ..data.augmentation import varied_crop
from ..data.cutouts import cut_out, regrounded
from ..data.sets import TRAINING_FOLDS, labelled_crops
from .distributed import DEVICE, on_rank_zero
from .loop import as_batch, fit, save
from .rounding import rounding_activations

ARCHITECTURE = "mobilenetv3_large_100.ra_in1k"
SIDE, GLANCE_PX = 128, 96

View = Callable[[Any, int, np.random.Generator], Picture]  # example, side, randomness -> picture


class Embedding(nn.Module):
    """RGB from 0 to 1 in, the pooled last feature map out."""

    def __init__(self, architecture: str, side: int, *, pretrained: bool) -> None:
        super().__init__()
        self.architecture, self.side = architecture, side
        self.net: Any = timm.create_model(
            architecture, pretrained=pretrained, num_classes=0, drop_path_rate=0.1
        )
        self.width: int = self.net.num_features

    def maps(self, pictures: torch.Tensor) -> torch.Tensor:
        """Before the pooling."""
        return self.net.forward_features((pictures - 0.5) * 4.0)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.maps(pictures).mean((2, 3))

    def save(self, path: Path) -> Path:
        """A checkpoint that `convert` reads."""
        about = {"architecture": self.architecture, "side": self.side}
        return on_rank_zero(save, about | {"embedding": self.state_dict()}, path)

    @staticmethod
    def of(checkpoint: dict[str, Any]) -> "Embedding":
        """From what `save` wrote."""
        embedding = Embedding(checkpoint["architecture"], checkpoint["side"], pretrained=False)
        embedding.load_state_dict(checkpoint["embedding"])
        return embedding.eval()


@dataclass(frozen=True)
class Stage:
    """A part of a training, with a schedule of its own."""

    name: str
    view: View
    steps: int
    rate: float
    rounded: bool = False  # with int8's rounding
    sides: tuple[int, ...] = ()  # of the pictures, in turn; by default the embedding's own
    batch: int = 32


def usual_stages(view: View, steps: int, rate: float, **alike: Any) -> list[Stage]:
    """In float, and for the last seventh with int8's rounding."""
    last = max(steps // 7, 1)
    return [
        Stage("float", view, steps - last, rate, **alike),
        Stage("rounded", view, last, rate / 5, rounded=True, **alike),
    ]


def train_backbone(
    embedding: Embedding,
    examples: Sequence[Any],
    taxa: Sequence[str],
    stages: Sequence[Stage],
    *,
    seed: int,
    work: Path,
) -> nn.Module:
    """Returns it with the head that it was trained with, whose classes are the sorted taxa."""
    torch.manual_seed(seed)
    names, labels = np.unique(taxa, return_inverse=True)
    pupil = nn.Sequential(embedding, nn.Dropout(0.2), nn.Linear(embedding.width, len(names)))

    def loss_fn(stage: Stage, step: int, rng: np.random.Generator) -> torch.Tensor:
        sides = stage.sides or (embedding.side,)
        if stage.rounded and len(sides) > 1:  # the file has one set of statistics for all sides
            for module in pupil.modules():
                module.training &= not isinstance(module, nn.BatchNorm2d)
        picked = rng.integers(len(examples), size=stage.batch)
        views = [stage.view(examples[i], sides[step % len(sides)], rng) for i in picked]
        return functional.cross_entropy(
            pupil(as_batch(views)), torch.tensor(labels[picked]).to(DEVICE), label_smoothing=0.1
        )

    for stage in stages:
        with rounding_activations(embedding) if stage.rounded else contextlib.nullcontext():
            fit(
                pupil,
                functools.partial(loss_fn, stage),
                steps=stage.steps,
                rate=stage.rate,
                seed=seed + stage.steps,
                checkpoint=work / f"{stage.name}.ckpt",
            )
    return pupil


def train_optical_backbone(
    embedding: Embedding, data: Path, work: Path, steps: int, seed: int, without: Sequence[str] = ()
) -> Path:
    """The shipped recipe. The taxa in `without` are kept from it, to measure it on new ones."""
    named = labelled_crops(data / "pollen73s", TRAINING_FOLDS)
    paths, taxa = zip(*(pair for pair in named if pair[1] not in without), strict=True)
    crops = [read_picture(path) for path in paths]
    examples = [(squared(crop, SIDE), cut_out(crop, 160)) for crop in crops]

    def view(example: Any, side: int, rng: np.random.Generator) -> Picture:
        """Each taxon was photographed on a ground of its own, which must not give it away."""
        square, sprite = example
        moved = sprite and rng.random() < 0.3
        return varied_crop(squared(regrounded(sprite, rng), SIDE) if moved else square, side, rng)

    stages = usual_stages(view, steps, 1e-3, sides=(64, GLANCE_PX, SIDE))
    train_backbone(embedding, examples, taxa, stages, seed=seed, work=work)
    return embedding.save(work / "backbone.pt")
