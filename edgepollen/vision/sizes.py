"""With no scale, the grains that are sure tell how large a grain is in this picture."""

import numpy as np

from edgepollen.records import Floats

_USUAL_PX = 50.0  # where no grain is sure
_SMALLEST, _LARGEST = (
    0.5,
    3.5,
)  # times the median: nearly all of a sample's grains lie between
_DOUBT = 4.0  # log odds for each factor of e beyond those
_CLEAR_PX = 20.0  # at which the detector finds a grain well
_RESERVE_PX = 36.0  # more where one grain alone was seen: it may be a pine's, among birch


def size_doubt(sizes_px: Floats, sure_px: Floats) -> Floats:
    """What to take off the log odds of things of these sizes."""
    if not len(sure_px):
        return _DOUBT * np.maximum(np.log(_SMALLEST * _USUAL_PX / sizes_px), 0)
    times = sizes_px / np.median(sure_px)
    return _DOUBT * np.log(np.maximum(np.maximum(_SMALLEST / times, times / _LARGEST), 1))


def zoom_for(sure_px: Floats) -> float:
    """At which the smaller grains of such a sample are found; at most 1."""
    if not len(sure_px):
        return 1.0
    wanted_px = _CLEAR_PX + _RESERVE_PX / np.sqrt(len(sure_px))
    return min(float(wanted_px / np.percentile(sure_px, 20)), 1.0)
