"""Several processes on one training, as PyTorch's launcher `torchrun` starts them.

Each learns from batches of its own, and they share the mean gradient. Only the first one writes.
"""

import atexit
import functools
import os
from collections.abc import Callable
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


def replicated(module: nn.Module) -> nn.Module:
    """Every process gets the first one's weights, and from then on the mean gradient."""
    if not _is_distributed():
        return module
    return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)
