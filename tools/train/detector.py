"""Train a narrow one-class YOLOv8, with ultralytics' network and loss, on endless composites."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, yaml_model_load

from ..data.sets import Frame
from .distributed import DEVICE, on_rank_zero
from .loop import as_batch, fit, save

SIDE = 192

Scene = Callable[[np.random.Generator], Frame]


def narrow_yolo(width: float) -> Any:
    """YOLOv8 with ReLU, which folds into an int8 convolution, and a box head for small things."""
    settings = yaml_model_load("yolov8n.yaml")
    settings |= {"scales": {"n": [0.33, width, 1024]}, "reg_max": 8, "activation": "nn.ReLU()"}
    model: Any = DetectionModel(settings, nc=1, verbose=False)
    model.names = {0: "pollen"}
    return model


def train_detector(
    model: Any, scene: Scene, *, steps: int, rate: float, seed: int, work: Path, batch: int = 16
) -> Path:
    """Train on fresh scenes, and save a `.pt` that ultralytics and `convert` both read."""
    model.args = get_cfg(overrides={"cls": 1.5})  # telling grain from dust is the hard part

    def loss_fn(_step: int, rng: np.random.Generator) -> torch.Tensor:
        frames = [scene(rng) for _ in range(batch)]
        pictures, boxes = [frame.picture for frame in frames], [frame.boxes for frame in frames]
        corners = torch.tensor(np.concatenate(boxes) / len(pictures[0]), dtype=torch.float32)
        labels = {
            "batch_idx": torch.tensor([i for i, found in enumerate(boxes) for _ in found]),
            "cls": torch.zeros(len(corners)),
            "bboxes": torch.cat(
                [(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], 1
            ),
        }
        given = {name: value.to(DEVICE) for name, value in labels.items()}
        loss: torch.Tensor = model.loss(given | {"img": as_batch(pictures)})[0]
        return loss.sum() / batch

    fit(model, loss_fn, steps=steps, rate=rate, seed=seed, checkpoint=work / "detector.ckpt")
    model.criterion = None
    checkpoint = {"model": model, "train_args": {"task": "detect"}}
    return on_rank_zero(save, checkpoint, work / "trained.pt")
