"""Quantization-aware training: round activations to 8 bits while the weights can still adapt.

Activations cause nearly all of the int8 loss of a MobileNet; weights have a scale a channel.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import nn


def _rounded(_module: nn.Module, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
    low, high = (bound.item() for bound in output.detach().permute(0, 2, 3, 1).aminmax())
    # Calibration sees more pictures than a batch, and so a wider range.
    step = max(high - min(low, 0.0), 1e-6) * 1.25 / 255
    return output + output.detach().div(step).round_().mul_(step).sub_(output.detach())


@contextlib.contextmanager
def rounding_activations(model: nn.Module) -> Iterator[None]:
    """While open, a timm network's activations are rounded where int8 will round them."""
    places: list[Any] = []
    for module in model.modules():
        if isinstance(module, BatchNormAct2d):
            places.append(module)
            if isinstance(
                module.act, nn.Hardswish
            ):  # unlike ReLU, it does not fold into the convolution
                module.act.inplace = False
                places.append(module.drop)
        elif isinstance(module, SqueezeExcite):
            places.append(module)
    with contextlib.ExitStack() as hooks:
        for place in places:
            hooks.enter_context(place.register_forward_hook(_rounded))
        yield
