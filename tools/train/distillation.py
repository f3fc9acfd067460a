"""What a large general network sees in each crop, for a backbone to learn beside its taxa.

A few dozen taxa can be told apart by few features. Having to predict more keeps the others alive,
which new taxa may need.
"""

from collections.abc import Sequence

import numpy as np
import timm
import torch
from tqdm import trange

from edgepollen.pictures.pixels import in_colour, in_grey, resized
from edgepollen.records import Floats, Picture

from ..convert.checkpoints import Normalised
from .distributed import DEVICE
from .loop import as_batch

TEACHER = "vit_small_patch14_dinov2.lvd142m"
_SIDE, _BATCH = 112, 16
_MOST_DIRECTIONS = 128


def teacher_features(squares: Sequence[Picture], instruments: Sequence[str]) -> Floats:
    """A row a square, of mean square 1. They tell nothing of stain or of the instrument."""
    net = Normalised(timm.create_model(TEACHER, pretrained=True, img_size=_SIDE)).eval().to(DEVICE)
    rows = []
    for first in trange(0, len(squares), _BATCH, desc="teacher", mininterval=10):
        grey = [in_grey(resized(square, _SIDE, _SIDE)) for square in squares[first:][:_BATCH]]
        with torch.no_grad():
            rows.append(net(as_batch([in_colour(square) for square in grey])).cpu().numpy())
    features = np.concatenate(rows)
    for own in (np.array(instruments) == name for name in set(instruments)):
        features[own] -= features[own].mean(0)
    directions, spreads, _ = np.linalg.svd(features, full_matrices=False)
    # Half whitened, so that the faint directions count too.
    features = (directions * np.sqrt(spreads))[:, :_MOST_DIRECTIONS]
    return features / np.sqrt((features**2).mean())
