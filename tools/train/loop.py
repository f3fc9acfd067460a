"""The one training loop: seeded by step, so that a resumed run equals an unbroken one."""

import copy
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from tqdm import tqdm

from edgepollen.atomic import replacing
from edgepollen.records import Picture

from .distributed import DEVICE, RANK, on_rank_zero, replicated

_WARM_UP = 0.03  # of the steps
SAVE_EVERY = 100  # steps

LossFn = Callable[[int, np.random.Generator], torch.Tensor]  # step, randomness -> loss
Watch = Callable[[int, dict[str, Any]], bool]  # steps done, mean weights -> whether to stop


class _Loss(nn.Module):
    """DistributedDataParallel shares only the gradients of what its own call computes."""

    def __init__(self, model: nn.Module, loss_fn: LossFn) -> None:
        super().__init__()
        self.model, self.loss_fn = model, loss_fn

    def forward(self, step: int, rng: np.random.Generator) -> torch.Tensor:
        return self.loss_fn(step, rng)


def as_batch(pictures: list[Picture]) -> torch.Tensor:
    """RGB bytes to a tensor from 0 to 1, channels last in memory."""
    return torch.from_numpy(np.stack(pictures)).to(DEVICE).permute(0, 3, 1, 2).float().div_(255)


def save(state: Any, path: Path) -> Path:
    """An older file stays until the new one is whole."""
    with replacing(path, "wb") as file:
        torch.save(state, file)
    return path


def fit(
    model: nn.Module,
    loss_fn: LossFn,
    *,
    steps: int,
    rate: float,
    seed: int,
    checkpoint: Path,
    momentum: float = 0.9,
    watch: Watch | None = None,
) -> None:
    """AdamW on a cosine schedule. It leaves the running mean of the weights in `model`.

    `watch` is asked at each checkpoint.
    """
    torch.set_flush_denormal(True)
    model.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    loss_of = replicated(_Loss(model, loss_fn))
    learned = [p for p in model.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in learned if p.ndim > 1], "weight_decay": 0.05},
        {"params": [p for p in learned if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, lr=rate, betas=(momentum, 0.999), fused=True)
    mean, done = copy.deepcopy(model.state_dict()), 0
    if saved := on_rank_zero(lambda: checkpoint.exists() and torch.load(checkpoint, "cpu")):
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        mean, done = {name: v.to(DEVICE) for name, v in saved["mean"].items()}, saved["done"]
    weights = model.state_dict()
    names = [name for name, value in weights.items() if value.is_floating_point()]

    def keep(done: int) -> bool:
        stop = bool(watch and watch(done, mean))
        state = {"model": weights, "mean": mean, "optimiser": optimiser.state_dict()}
        save(state | {"done": steps if stop else done}, checkpoint)
        return stop

    progress = tqdm(
        range(done, steps), checkpoint.stem, steps, initial=done, mininterval=10, disable=RANK > 0
    )
    smoothed = 0.0
    for step in progress:
        share = (step + 1) / steps
        for group in optimiser.param_groups:
            group["lr"] = rate * min(share / _WARM_UP, 0.505 + 0.495 * math.cos(math.pi * share))
        rng = np.random.default_rng([seed, step, RANK])
        torch.manual_seed(int(rng.integers(2**62)))
        loss = loss_of(step, rng)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(learned, 10.0)
        optimiser.step()
        average = get_ema_multi_avg_fn(min(0.995, step / (step + 10)))
        average([mean[name] for name in names], [weights[name] for name in names], step)
        smoothed += (loss.item() - smoothed) / min(step - done + 1, 50)
        progress.set_postfix(loss=f"{smoothed:.3f}", refresh=False)
        if ((step + 1) % SAVE_EVERY == 0 or step + 1 == steps) and on_rank_zero(keep, step + 1):
            break
    model.load_state_dict(mean)
    model.cpu().eval()
