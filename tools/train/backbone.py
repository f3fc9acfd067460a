"""Fine-tune a timm network into an embedding of grains."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import nn
from torch.nn import functional

from edgepollen.optics.pictures import read_picture
from edgepollen.records import Picture
from edgepollen.vision.crops import squared

from ..data.cutouts import cut_out, regrounded
from ..data.looks import varied_crop
from ..data.sets import TRAINING_FOLDS, labelled_crops
from .loop import DEVICE, as_batch, fit
from .rounding import rounding_activations

SIDE = 128
BATCH = 32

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

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.net.forward_features((pictures - 0.5) * 4.0)
        return features.mean((2, 3))

    def save(self, path: Path) -> Path:
        """A checkpoint that `convert` reads."""
        torch.save(
            {"architecture": self.architecture, "side": self.side, "embedding": self.state_dict()},
            path,
        )
        return path

    @staticmethod
    def of(checkpoint: dict[str, Any]) -> "Embedding":
        """From what `save` wrote."""
        embedding = Embedding(checkpoint["architecture"], checkpoint["side"], pretrained=False)
        embedding.load_state_dict(checkpoint["embedding"])
        return embedding.eval()


def train_backbone(
    embedding: Embedding,
    examples: Sequence[Any],
    taxa: Sequence[str],
    view: View,
    *,
    steps: int,
    seed: int,
    work: Path,
    rate: float = 1e-3,
    harder: View | None = None,
) -> nn.Module:
    """Teach it to name the taxa: in float, and for the last seventh with int8's rounding.

    With `harder` views, a quarter as many steps again are spent on those.
    Returns it with the head that it was trained with, whose classes are the sorted taxa.
    """
    torch.manual_seed(seed)
    names, labels = np.unique(taxa, return_inverse=True)
    pupil = nn.Sequential(embedding, nn.Dropout(0.2), nn.Linear(embedding.width, len(names)))

    def teach(stage: str, view: View, count: int, top_rate: float, small_until: int) -> None:
        def lesson(step: int, rng: np.random.Generator) -> torch.Tensor:
            picked = rng.integers(len(examples), size=BATCH)
            side = (
                embedding.side * 3 // 4 if step < small_until else embedding.side
            )  # early steps need no detail
            logits = pupil(as_batch([view(examples[i], side, rng) for i in picked]))
            return functional.cross_entropy(
                logits, torch.tensor(labels[picked]).to(DEVICE), label_smoothing=0.1
            )

        fit(
            pupil,
            lesson,
            steps=count,
            rate=top_rate,
            seed=seed + count,
            checkpoint=work / f"{stage}.ckpt",
        )

    last = max(steps // 7, 1)
    teach("float", view, steps - last, rate, steps // 4)
    with rounding_activations(embedding):
        teach("rounded", view, last, rate / 5, 0)
        if harder:
            teach("harder", harder, max(steps // 4, 1), rate / 2, 0)
    return pupil


def train_optical_backbone(
    data: Path, work: Path, architecture: str, steps: int, seed: int
) -> Path:
    """The shipped recipe."""
    paths, taxa = zip(*labelled_crops(data / "pollen73s", TRAINING_FOLDS), strict=True)
    crops = [read_picture(path) for path in paths]
    examples = [(squared(crop, SIDE), cut_out(crop, 160)) for crop in crops]

    def own_ground(example: Any, side: int, rng: np.random.Generator) -> Picture:
        return varied_crop(example[0], side, rng)

    def any_ground(example: Any, side: int, rng: np.random.Generator) -> Picture:
        """Each taxon was photographed on a ground of its own, which must not give it away."""
        square, sprite = example
        moved = sprite and rng.random() < 0.45
        return varied_crop(squared(regrounded(sprite, rng), SIDE) if moved else square, side, rng)

    embedding = Embedding(architecture, SIDE, pretrained=True)
    train_backbone(
        embedding, examples, taxa, own_ground, steps=steps, seed=seed, work=work, harder=any_ground
    )
    return embedding.save(work / "backbone.pt")
