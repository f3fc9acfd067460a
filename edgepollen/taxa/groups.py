"""Sort unnamed grains into groups of look-alikes, so that people can name many at once."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgepollen.records import Floats
from edgepollen.vision.vectors import unit

_ALIKE = 0.35  # mean cosine between two groups' grains at which they are still joined
_SIZE_WEIGHT = 0.8  # taken off the cosine for each unit of difference in log size


def similarities(embeddings: Floats, origin: Floats, sizes: Floats) -> Floats:
    """n × n: how alike each two grains are, in look and in size."""
    seen = unit(embeddings - (origin + embeddings.mean(0)) / 2)
    return seen @ seen.T - _SIZE_WEIGHT * np.abs(np.log(sizes) - np.log(sizes)[:, None])


def look_alikes(embeddings: Floats, origin: Floats, sizes: Floats) -> list[list[int]]:
    """Row numbers by average linkage: the largest group and its most typical grain first."""
    if not len(embeddings):
        return []
    alike = similarities(embeddings, origin, sizes)
    between, groups = alike.copy(), [[i] for i in range(len(alike))]
    np.fill_diagonal(between, -np.inf)
    while True:
        a, b = divmod(int(between.argmax()), len(alike))
        if between[a, b] < _ALIKE:
            break
        weight = len(groups[a]) / (len(groups[a]) + len(groups[b]))
        between[a] = between[:, a] = weight * between[a] + (1 - weight) * between[b]
        between[b] = between[:, b] = -np.inf
        groups[a], groups[b] = groups[a] + groups[b], []
    ordered = [
        [group[i] for i in np.argsort(-alike[np.ix_(group, group)].sum(1))]
        for group in groups
        if group
    ]
    return sorted(ordered, key=len, reverse=True)


def k_means(points: Floats, count: int) -> NDArray[Any]:
    """The group of each point, the same on every call."""
    cv2.setRNGSeed(1)
    until = (cv2.TERM_CRITERIA_MAX_ITER, 15, 0)
    found = cv2.kmeans(points.astype(np.float32), count, None, until, 2, cv2.KMEANS_PP_CENTERS)
    return np.asarray(found[1].ravel())
