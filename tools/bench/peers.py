"""The stacks to race. They are charged for cutting, resizing and inference alone."""

from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from edgepollen.errors import SettingError
from edgepollen.records import Floats, Picture

_TILE, _OVERLAP = 640, 96


class _Model:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise SettingError(f"{path} is missing; see docs/figures.md for the peers' models")
        self._interpreter = Interpreter(str(path), num_threads=1)
        self._interpreter.allocate_tensors()
        self._entry = self._interpreter.get_input_details()[0]["index"]

    def __call__(self, picture: Picture) -> None:
        self._interpreter.set_tensor(self._entry, (picture ^ 128).view(np.int8)[None])
        self._interpreter.invoke()


class Stacks:
    """Both name each grain with a MobileNetV3-Large at 224 px."""

    def __init__(self, folder: Path) -> None:
        self._small, self._nano, self._classifier = (
            _Model(folder / f"{name}_int8.tflite")
            for name in ("yolov8s_640", "yolov8n_640", "mobilenetv3l_224")
        )

    def _name(self, frame: Picture, boxes: Floats) -> None:
        for x0, y0, x1, y1 in np.maximum(boxes, 0).astype(int):
            self._classifier(cv2.resize(frame[y0:y1, x0:x1], (224, 224)))

    def published(self, frame: Picture, boxes: Floats) -> None:
        """YOLOv8s on every tile."""
        tops, lefts = (
            [min(at, n - _TILE) for at in range(0, n - _OVERLAP, _TILE - _OVERLAP)]
            for n in frame.shape[:2]
        )
        for top in tops:
            for left in lefts:
                self._small(frame[top : top + _TILE, left : left + _TILE])
        self._name(frame, boxes)

    def lean(self, frame: Picture, boxes: Floats) -> None:
        """YOLOv8n once, on the reduced frame."""
        self._nano(cv2.resize(frame, (_TILE, _TILE)))
        self._name(frame, boxes)
