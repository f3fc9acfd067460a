"""Several processes on one training, as PyTorch's launcher `torchrun` starts them.

Each learns from batches of its own, and they share the mean gradient. Only the first one writes.
"""

import atexit
import functools
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar

import torch
from torch import distributed, nn

from edgepollen.errors import EdgepollenError

RANK, SIZE = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
DEVICE = torch.device(
    f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
)

Given = ParamSpec("Given")
Result = TypeVar("Result")


@functools.cache
def _is_distributed() -> bool:
    if SIZE > 1:
        if DEVICE.type == "cuda":
            torch.cuda.set_device(DEVICE)
        backend = "cpu:gloo,cuda:nccl" if DEVICE.type == "cuda" else "gloo"
        # The others may wait long while the first one labels slides.
        distributed.init_process_group(backend, timeout=timedelta(days=2))
        atexit.register(distributed.destroy_process_group)
    return SIZE > 1


def on_rank_zero(
    job: Callable[Given, Result], *args: Given.args, **options: Given.kwargs
) -> Result:
    """The first process does the job. The others wait, and get its result or its error."""
    if not _is_distributed():
        return job(*args, **options)
    outcome: list[Any] = [None]
    if RANK == 0:
        try:
            outcome[0] = job(*args, **options)
        except EdgepollenError as error:
            outcome[0] = error
    distributed.broadcast_object_list(outcome, device=torch.device("cpu"))
    if isinstance(outcome[0], EdgepollenError):
        raise outcome[0]
    return outcome[0]


def take_first_weights(model: nn.Module) -> None:
    """Every process gets the first one's."""
    if _is_distributed():
        state = on_rank_zero(lambda: {name: v.cpu() for name, v in model.state_dict().items()})
        model.load_state_dict(state)


def share_gradients(learned: Sequence[nn.Parameter]) -> None:
    """Each becomes the mean over all processes, also if some batch gave it none."""
    if _is_distributed():
        own = [torch.zeros_like(p) if p.grad is None else p.grad for p in learned]
        given = own[0].new_tensor([p.grad is not None for p in learned])
        flat = torch.cat([*(gradient.reshape(-1) for gradient in own), given]) / SIZE
        distributed.all_reduce(flat)
        *means, given = flat.split([*(p.numel() for p in learned), len(learned)])
        for p, gradient, mean, any_given in zip(learned, own, means, given.tolist(), strict=True):
            p.grad = gradient.copy_(mean.view(p.shape)) if any_given else None
