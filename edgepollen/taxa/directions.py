"""In which directions embeddings vary. They go piece by piece, so that none is copied whole."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgepollen.records import Floats

_AT_ONCE = 256  # rows


def pieces(count: int) -> Iterator[slice]:
    """That together cover so many rows."""
    return (np.s_[start : start + _AT_ONCE] for start in range(0, count, _AT_ONCE))


def centred_product(
    embeddings: Floats, means: Floats, classes: NDArray[Any], basis: Floats
) -> Floats:
    """Each embedding less its class's mean, along the columns of `basis`."""
    return np.concatenate(
        [(embeddings[rows] - means[classes[rows]]) @ basis for rows in pieces(len(classes))]
    )


def main_directions(
    embeddings: Floats, means: Floats, classes: NDArray[Any], most: int
) -> tuple[Floats, Floats, float]:
    """Of the scatter about the classes' means, by a randomised range finder (Halko et al. 2011).

    Gives the directions as columns, the variance along each, and that along all there are.
    """
    count, width = embeddings.shape
    probes = np.random.default_rng(0).standard_normal((width, min(most, count)), np.float32)
    reached, total = np.zeros_like(probes), 0.0
    for rows in pieces(count):
        spread = embeddings[rows] - means[classes[rows]]
        reached += spread.T @ (spread @ probes)
        total += float(np.vdot(spread, spread))
    basis = np.linalg.qr(reached)[0]
    seen = centred_product(embeddings, means, classes, basis)
    variances, turns = np.linalg.eigh(seen.T @ seen / count)
    return basis @ turns, np.maximum(variances, 0), total / count
