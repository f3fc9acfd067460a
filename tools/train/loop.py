"""The one training loop: seeded by step, so that a resumed run equals an unbroken one."""

import copy
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from tqdm import tqdm

from edgepollen.records import Picture

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_WARM_UP = 0.03  # of the steps
_SAVE_EVERY = 100  # steps

Lesson = Callable[[int, np.random.Generator], torch.Tensor]  # step, randomness -> loss


def as_batch(pictures: list[Picture]) -> torch.Tensor:
    """RGB bytes to a tensor from 0 to 1, channels last in memory."""
    return torch.from_numpy(np.stack(pictures)).to(DEVICE).permute(0, 3, 1, 2).float().div_(255)


def fit(
    model: nn.Module, lesson: Lesson, *, steps: int, rate: float, seed: int, checkpoint: Path
) -> None:
    """AdamW on a cosine schedule. It leaves the running mean of the weights in `model`."""
    torch.set_flush_denormal(True)
    model.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    learned = [p for p in model.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in learned if p.ndim > 1], "weight_decay": 0.05},
        {"params": [p for p in learned if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, lr=rate, fused=True)
    mean, done = copy.deepcopy(model.state_dict()), 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=DEVICE)
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        mean, done = saved["mean"], saved["done"]
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    weights = model.state_dict()
    names = [name for name, value in weights.items() if value.is_floating_point()]

    progress = tqdm(range(done, steps), checkpoint.stem, steps, initial=done, mininterval=10)
    smoothed = 0.0
    for step in progress:
        share = (step + 1) / steps
        for group in optimiser.param_groups:
            group["lr"] = rate * min(share / _WARM_UP, 0.505 + 0.495 * math.cos(math.pi * share))
        torch.manual_seed(seed * 1_000_003 + step)
        loss = lesson(step, np.random.default_rng([seed, step]))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(learned, 10.0)
        optimiser.step()
        average = get_ema_multi_avg_fn(min(0.995, step / (step + 10)))
        average([mean[name] for name in names], [weights[name] for name in names], step)
        smoothed += (loss.item() - smoothed) / min(step - done + 1, 50)
        progress.set_postfix(loss=f"{smoothed:.3f}", refresh=False)
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            state = {"model": weights, "mean": mean, "optimiser": optimiser.state_dict()}
            torch.save(state | {"done": step + 1}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
    model.load_state_dict(mean)
    model.eval()
