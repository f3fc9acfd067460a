"""Keep out what is too small, too large or too ragged to be pollen, as SwisensPoleno does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgepollen.records import Filter, Grains

from .shape import outlines, solidity

_DOUBTFUL_SCORE = 0.75
_DEFAULT_SOLIDITY = 0.85


def rejections(grains: Grains, limits: Filter) -> NDArray[Any]:
    """For each grain, `size`, `solidity`, or "" if it passes. A spore stays a spore.

    By default only grains that the detector doubts are asked to be solid: a pine's air sacs and a
    folded grain fail a strict limit. A limit that the user sets holds for all.
    """
    assert grains.crops is not None
    reasons = np.full(len(grains), "", object)
    least = _DEFAULT_SOLIDITY if limits.min_solidity is None else limits.min_solidity
    tested = np.flatnonzero(
        grains.scores < (_DOUBTFUL_SCORE if limits.min_solidity is None else 2 * (least > 0))
    )
    ragged = [solidity(outline) < least for outline in outlines(list(grains.crops[tested]))]
    reasons[tested[np.array(ragged, bool)]] = "solidity"
    if grains.diameter_um is not None:
        reasons[(grains.diameter_um < limits.min_um) | (grains.diameter_um > limits.max_um)] = (
            "size"
        )
    if grains.rejected is not None:
        reasons = np.where(grains.rejected == "", reasons, grains.rejected)
    return reasons
