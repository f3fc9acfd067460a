"""A Wasserstein GAN with spectral normalisation (Arjovsky 2017, Miyato 2018) that draws grains."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm

from edgepollen.errors import ModelError
from edgepollen.pictures.files import write_picture
from edgepollen.pictures.pixels import in_colour, resized
from edgepollen.records import Floats, Picture
from edgepollen.simulation.particles import Rng
from edgepollen.vision.backbone import Backbone
from edgepollen.vision.crops import turned

from ..train.distributed import on_rank_zero
from ..train.loop import SAVE_EVERY, as_batch, fit, save
from .carrying import stamp
from .tiles import read_crops

FEATURES = "edgepollen's optical backbone (MobileNetV3), not Inception"
_NOISE = 64
_BATCH = 32
_MOST_COMPARED = 300
_PATIENCE = 8  # checkpoints without a better distance


class Gan(nn.Module):
    """Pictures are RGB from 0 to 1, and `side` is a power of two."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        widths = [max(128 >> level, 16) for level in range(int(math.log2(side)) - 1)]
        steps = list(itertools.pairwise(widths))
        self.generator = nn.Sequential(
            nn.Linear(_NOISE, 16 * widths[0]),
            nn.Unflatten(1, (widths[0], 4, 4)),
            *(
                layer
                for wide, narrow in steps
                for layer in (
                    nn.BatchNorm2d(wide),
                    nn.ReLU(),
                    nn.Upsample(scale_factor=2),
                    nn.Conv2d(wide, narrow, 3, padding=1),
                )
            ),
            nn.BatchNorm2d(widths[-1]),
            nn.ReLU(),
            nn.Conv2d(widths[-1], 3, 3, padding=1),
            nn.Sigmoid(),
        )
        layers = [nn.Conv2d(3, widths[-1], 3, padding=1)]
        layers += [nn.Conv2d(narrow, wide, 4, 2, 1) for wide, narrow in reversed(steps)]
        self.critic = nn.Sequential(
            *(part for layer in layers for part in (spectral_norm(layer), nn.LeakyReLU(0.2))),
            nn.Flatten(),
            spectral_norm(nn.Linear(16 * widths[0], 1)),
        )

    def scores(self, pictures: torch.Tensor) -> torch.Tensor:
        """The critic's: the higher, the more real."""
        return self.critic((pictures - 0.5) * 4)[:, 0]

    def loss(self, real: torch.Tensor, *, teach_generator: bool) -> torch.Tensor:
        """The critic's loss. Its gradient reaches the generator reversed: one step serves both."""
        with torch.set_grad_enabled(teach_generator):
            fake = self.generator(torch.randn(len(real), _NOISE, device=real.device))
        of_real, of_fake = self.scores(torch.cat([real, 2 * fake.detach() - fake])).chunk(2)
        return (of_fake - of_real + 0.01 * of_real**2).mean()  # the square keeps scores near 0

    def drawn(self, count: int, seed: int) -> tuple[list[Picture], Floats]:
        """Grains, and the critic's score of each."""
        noise = torch.randn(count, _NOISE, generator=torch.Generator().manual_seed(seed))
        pictures, scores = [], []
        with torch.no_grad():
            for part in noise.split(256):
                fake = self.eval().generator(part)
                pictures += list(
                    (fake * 255).round().byte().permute(0, 2, 3, 1).contiguous().numpy()
                )
                scores += self.scores(fake).tolist()
        return pictures, np.array(scores)

    def best_half(self, count: int, seed: int) -> list[Picture]:
        """Twice as many are drawn, and those that the critic scores best are kept."""
        pictures, scores = self.drawn(2 * count, seed)
        return [pictures[i] for i in np.sort(np.argsort(-scores)[:count])]

    @staticmethod
    def of(folder: Path) -> "Gan":
        """The best one of a training."""
        if not (folder / "gan.pt").exists():
            raise ModelError(f"{folder}: no gan.pt here; make it with `paired gan`")
        saved = torch.load(folder / "gan.pt", "cpu")
        (gan := Gan(saved["side"])).load_state_dict(saved["weights"])
        return gan


@dataclass(frozen=True)
class GanReport:
    """Of the checkpoint that is kept."""

    frechet_distance: float  # from the tuning crops
    of_real_crops: float  # the same, for the training crops: the best that can be hoped for
    features: str
    best_step: int


def frechet_distance(a: Floats, b: Floats) -> float:
    """Between the Gaussians of two sets of rows (Dowson and Landau 1982)."""
    x, y = ((rows - rows.mean(0)) / np.sqrt(max(len(rows) - 1, 1)) for rows in (a, b))
    shared = np.linalg.norm(x @ y.T, "nuc")  # the trace of √(ΣaΣb), without the two matrices
    return float(((a.mean(0) - b.mean(0)) ** 2).sum() + (x**2).sum() + (y**2).sum() - 2 * shared)


def train_gan(tiles: Path, out: Path, steps: int, seed: int) -> GanReport:
    """Writes a sheet of samples at each checkpoint, and the best checkpoint as `gan.pt`."""
    crops, tuning = ([crop for crop, _ in read_crops(tiles, part)] for part in ("train", "val"))
    checkpoint = out / f"{on_rank_zero(stamp, tiles / 'crops', steps, seed)}.ckpt"
    side = int(np.clip(2 ** round(math.log2(np.median([len(crop) for crop in crops]))), 16, 128))
    real, apart = (
        [in_colour(resized(crop, side, side)) for crop in some] for some in (crops, tuning)
    )
    torch.manual_seed(seed)
    gan, backbone, best = Gan(side), Backbone(), checkpoint.with_suffix(".best")

    def features(squares: Sequence[Picture]) -> Floats:
        some = squares[:: len(squares) // _MOST_COMPARED + 1]
        return backbone.embed_crops(some, 0)

    wanted = features(apart)

    def loss_fn(step: int, rng: Rng) -> torch.Tensor:
        views = [
            turned(real[i], int(rng.integers(8))) for i in rng.integers(len(real), size=_BATCH)
        ]
        return gan.loss(as_batch(views), teach_generator=step % 2 == 0)

    def watch(done: int, weights: dict[str, Any]) -> bool:
        (trial := Gan(side)).load_state_dict(weights)
        samples = trial.drawn(_MOST_COMPARED - 1, seed)[0]
        sheet = np.vstack([np.hstack(samples[i : i + 16]) for i in range(0, 128, 16)])
        write_picture(out / f"samples/{done:06d}.png", sheet)
        distance = frechet_distance(features(samples), wanted)
        kept = torch.load(best, "cpu") if best.exists() else {"distance": math.inf}
        if distance < kept["distance"]:
            kept = {"side": side, "weights": trial.state_dict(), "distance": distance, "step": done}
            save(kept, best)
        return bool(done - kept["step"] >= _PATIENCE * SAVE_EVERY)

    def finish() -> GanReport:
        save(kept := torch.load(best, "cpu"), out / "gan.pt")
        distances = kept["distance"], frechet_distance(features(real), wanted)
        return GanReport(round(distances[0], 4), round(distances[1], 4), FEATURES, kept["step"])

    fit(
        gan,
        loss_fn,
        steps=steps,
        rate=1e-3,
        seed=seed,
        checkpoint=checkpoint,
        momentum=0.0,
        watch=watch,
    )
    return on_rank_zero(finish)
