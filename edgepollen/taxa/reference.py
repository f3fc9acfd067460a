"""A reference sample holds one plant's grains among dust and strays. Most of them look alike."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgepollen.records import Floats, Grains
from edgepollen.vision.backbone import Backbone
from edgepollen.vision.vectors import unit

DUST_SCORE = 0.02  # from a sample of what is not pollen, take what comes near to passing for it


def _outlying(values: Floats, least_spread: float, *, both_sides: bool) -> NDArray[Any]:
    off = np.median(values) - values
    spread = max(1.4826 * float(np.median(np.abs(off))), least_spread)
    return np.asarray((np.abs(off) if both_sides else off) > 3 * spread)


def without_strays(grains: Grains, backbone: Backbone) -> Grains:
    """Rejects as `stray` what differs in size or look from the bulk.

    What an earlier pack took the grains for is set aside.
    """
    assert grains.crops is not None
    assert grains.rejected is not None
    reasons = np.where(np.isin(grains.rejected, ("size", "solidity")), grains.rejected, "")
    if len(rows := np.flatnonzero(reasons == "")) >= 5:
        seen = unit(backbone.embed_crops(list(grains.crops[rows]), 0) - backbone.origin)
        stray = _outlying(np.log(grains.sides[rows].mean(1)), 0.09, both_sides=True)
        stray |= _outlying(seen @ unit(np.median(seen, axis=0)), 0.09, both_sides=False)
        reasons[rows[stray]] = "stray"
    return replace(grains, rejected=reasons)
