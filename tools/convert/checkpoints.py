"""Open users' checkpoints: a YOLOv8 from ultralytics, or a MobileNetV3 from timm or torchvision."""

import itertools
import pkgutil
import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
import torchvision
from torch import nn

from edgepollen.errors import ModelError

_TIMM = [
    f"mobilenetv3_{size}"
    for size in ("large_100", "large_075", "small_100", "small_075", "small_050")
]
_TIMM += ["tf_mobilenetv3_large_minimal_100", "tf_mobilenetv3_small_minimal_100"]
_TORCHVISION = ["mobilenet_v3_large", "mobilenet_v3_small"]


def read_checkpoint(path: Path) -> Any:
    """A checkpoint is a pickle, which could run anything; only known libraries' layers get in."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        names = (
            torch.serialization.get_unsafe_globals_in_checkpoint(path)
            if zipfile.is_zipfile(path)
            else []
        )
        with torch.serialization.safe_globals(
            [(kind, name) for name in names if (kind := _harmless(name))]
        ):
            return torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise ModelError(f"{path}: there is no such file") from None
    except Exception as error:  # the unpickler raises whatever the bytes lead it to
        raise ModelError(
            f"{path}: not a PyTorch checkpoint of plain layers, or damaged; save its state_dict()"
        ) from error


def _harmless(name: str) -> Any:
    """The class of this name, if it is a layer or plain data."""
    plain = (
        "argparse.Namespace",
        "ultralytics.utils.IterableSimpleNamespace",
        "builtins.set",
        "functools.partial",
    )
    if name not in plain and not name.startswith(
        ("torch.nn.", "timm.", "torchvision.", "ultralytics.nn.")
    ):
        return None
    kind = pkgutil.resolve_name(name)
    return (
        kind if name in plain or (isinstance(kind, type) and issubclass(kind, nn.Module)) else None
    )


def yolo_of(checkpoint: Any) -> Any:
    """The network, if this is ultralytics' checkpoint."""
    model = isinstance(checkpoint, dict) and (checkpoint.get("ema") or checkpoint.get("model"))
    if not type(model).__module__.startswith("ultralytics"):
        return None
    head = model.model[-1]  # type: ignore[union-attr]
    if type(head).__name__ != "Detect" or head.reg_max < 2 or getattr(head, "end2end", False):
        raise ModelError(
            "this is no YOLOv8 for detection; segmenting, pose and end-to-end models do not convert"
        )
    return model.float().eval()  # type: ignore[union-attr]


class Normalised(nn.Module):
    """A classifier that takes RGB from 0 to 1."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        settings = getattr(net, "pretrained_cfg", {})
        self.net = net
        self.mean = nn.Buffer(
            torch.tensor(settings.get("mean", (0.485, 0.456, 0.406))).view(1, 3, 1, 1)
        )
        self.gain = nn.Buffer(
            1 / torch.tensor(settings.get("std", (0.229, 0.224, 0.225))).view(1, 3, 1, 1)
        )

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.net((pictures - self.mean) * self.gain)
        return logits


def classifier_of(checkpoint: Any, architecture: str | None) -> Normalised:
    """A whole network, or a state dict, bare or as training scripts wrap it."""
    if isinstance(checkpoint, nn.Module):
        return Normalised(checkpoint.float()).eval()
    if not isinstance(checkpoint, dict):
        raise ModelError("this checkpoint holds no network")
    keys = ("state_dict_ema", "state_dict", "model_state_dict", "model")
    state = next(
        (checkpoint[key] for key in keys if isinstance(checkpoint.get(key), dict)), checkpoint
    )
    state = {
        str(name).removeprefix("module.").removeprefix("_orig_mod."): value
        for name, value in state.items()
    }
    bias = state.get("classifier.bias", state.get("classifier.3.bias"))
    named = architecture or checkpoint.get("arch")
    for name in [named] if named else itertools.chain(_TIMM, _TORCHVISION):
        if bias is not None and (name in _TORCHVISION or timm.is_model(name)):
            build = torchvision.models.get_model if name in _TORCHVISION else timm.create_model
            net = build(name, num_classes=len(bias))
            if {k: v.shape for k, v in net.state_dict().items()} == {
                k: getattr(v, "shape", None) for k, v in state.items()
            }:
                net.load_state_dict(state)
                return Normalised(net).eval()
    raise ModelError("these weights fit no MobileNetV3 of timm or torchvision; give --architecture")
