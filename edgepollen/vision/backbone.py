"""The int8 network that turns a grain into an embedding."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgepollen.errors import ModelError
from edgepollen.records import Floats, Mode, Picture

from .crops import sharpened, squared, turned
from .network import Network, shipped
from .vectors import unit

_VIEWS = (0, 5, 3, 6, 1, 4, 2, 7)  # the most different first


def square_for(mode: Mode, crop: Picture, side: int) -> Picture:
    """A crop as a backbone of that mode takes it."""
    return sharpened(squared(crop, side)) if mode == "hologram" else squared(crop, side)


class Backbone:
    """The shipped one of a mode, or another."""

    def __init__(self, mode: Mode = "optical", model: Path | Network | None = None) -> None:
        if not isinstance(model, Network):
            model = Network(model or shipped(f"backbone-{mode}.tflite"), "backbone")
            if model.about.mode != mode:
                raise ModelError(
                    f"{model.path}: made for {model.about.mode} mode, not for {mode} mode"
                )
        self.network, self.mode, self.id = model, mode, model.id
        self.origin = np.array(model.about.origin, np.float32)

    def embed(self, squares: Sequence[Picture], view: int = 0) -> Floats:
        """n × width, each row of length 1. `view` is one of the eight ways for a square to lie."""
        if not len(squares):
            return np.zeros((0, len(self.origin)), np.float32)
        return unit(self.network.rows(turned(square, view) for square in squares))

    def embed_crops(self, crops: Sequence[Picture], number: int) -> Floats:
        """Embed crops in one of eight ways. Look 0 is a glance: smaller, and so faster."""
        side = self.network.side if number else self.network.about.glance_px or self.network.side
        return self.embed([square_for(self.mode, crop, side) for crop in crops], _VIEWS[number])
