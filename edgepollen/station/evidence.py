"""What the things that landed in a cycle show about its pictures.

Only they can tell: dirt on the sensor stays sharp in any mist, and the tape's own marks are faint
in the best light.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from edgepollen.records import Floats

from .arrivals import Change

_SPECK = 120  # thousandths: a picture that shows such a speck would show a grain
_LEAST_CHANGE = 10.0  # thousandths; rounding alone changes less
_NOISE = 4.0  # times the noise, beyond all that lay near: chance does not go so far
_SHADOW_NOISE, _LEAST_SHADOW = 7.0, 6.0  # the same two, for a mean over a grain
_OUTLINE = 0.3  # of the strongest contrast: here a thing ends, and its fringes stay out
_GRAIN_AREA = 20  # px of `half`: a disc of 10 µm
_MOST_JUDGED = 40  # things, whose blur is measured
_PROBES_PX = 0.7, 2.2  # of `half`: a blur that calms the noise, and one to measure an edge's own by


@dataclass(frozen=True)
class Evidence:
    """Of the things that landed."""

    specks: int  # of any kind and size, that are clear to see
    dust: int  # those of them that are no grains
    things: int  # with the faint ones
    large: int  # those of a grain's size
    shadows: int  # with no speck: things of a grain's size that hardly rise out of the noise
    recognised: int  # those of the large ones that the detector found
    contrast: float  # the strongest, as a share of the ground
    size_px: float  # of the large ones, at the detector's scale
    blur_px: float  # of the large ones' edges: a standard deviation, at the detector's scale


def _blur_px(difference: Floats, box: Floats) -> float:
    """A sharp edge gets much shallower when it is blurred; a blurred one does not."""
    x, y, width, height = box.tolist()
    patch = difference[max(y - 5, 0) : y + height + 5, max(x - 5, 0) : x + width + 5]
    patch = patch.astype(np.float32)
    sharp, soft = (
        float(cv2.magnitude(cv2.Sobel(p, -1, 1, 0), cv2.Sobel(p, -1, 0, 1)).max())
        for p in (cv2.GaussianBlur(patch, (0, 0), sigma) for sigma in _PROBES_PX)
    )
    ratio = max(sharp / (soft + 1e-6), 1.01)
    slight, strong = np.square(_PROBES_PX)
    return 2 * float(np.sqrt(max((strong - slight) / (ratio**2 - 1) - slight, 0)))


def _landed(change: Change) -> Floats:
    """The contrast of what is new, and 0 where an old thing that fits badly could have made it."""
    old = np.abs(change.earlier)
    if not change.motion.still:
        old = np.maximum(old, np.abs(change.unmoved))
    near = cv2.dilate(old, np.ones((5, 5), np.uint8))
    least = max(_NOISE * change.noise, _LEAST_CHANGE)
    new = (change.beyond > least) & (change.beyond > near) & (change.unseen == 0)
    return np.where(new, change.beyond, np.int16(0))


def _patches(mask: Floats) -> Floats:
    """x, y, width, height and area of each thing. A hot pixel or a hollow middle makes none."""
    closed = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    stats = cv2.connectedComponentsWithStats(closed, ltype=cv2.CV_32S)[2][1:]
    return np.asarray(stats[stats[:, cv2.CC_STAT_AREA] > 1])


def _shadows(change: Change, difference: Floats) -> int:
    """In the thickest mist, a grain shows only in the mean over its area.

    Noise makes as many bright patches as dark ones, so only the excess of the dark counts.
    """
    band = cv2.subtract(*(cv2.blur(difference.astype(np.float32), (n, n)) for n in (7, 21)))
    least = max(_SHADOW_NOISE * float(np.median(np.abs(band[::4, ::4]))), _LEAST_SHADOW)
    old = cv2.blur(np.abs(change.earlier), (3, 3)) > max(_NOISE * change.noise, _LEAST_CHANGE)
    apart = cv2.dilate(old.view(np.uint8) | change.unseen, np.ones((21, 21), np.uint8)) == 0
    dark, bright = (
        int((_patches((side > least) & apart)[:, cv2.CC_STAT_AREA] >= _GRAIN_AREA).sum())
        for side in (-band, band)
    )
    return max(dark - bright, 0)


def _carried(change: Change) -> float:
    """The strongest contrast of what has moved with the tape, and so is no dirt on the sensor."""
    if change.motion.still:
        return 0.0
    now = change.after.relative
    both = np.minimum(np.abs(now), np.abs(change.earlier))
    return float(cv2.blur(np.minimum(both, cv2.absdiff(now, change.unmoved)), (3, 3)).max())


def _middles(patches: Floats) -> tuple[Floats, Floats]:
    x, y = (patches[:, :2] + patches[:, 2:4] // 2).T
    return y, x


def evidence_of(change: Change, boxes: Floats) -> Evidence:
    """`boxes` are those of the new grains and spores, in the later picture's pixels."""
    landed = _landed(change)
    strongest = float(cv2.blur(landed, (2, 2)).max())
    specks, things = _patches(landed > _SPECK), _patches(landed > _OUTLINE * strongest)
    large = things[things[:, cv2.CC_STAT_AREA] >= _GRAIN_AREA]
    grains = np.zeros(landed.shape, np.uint8)
    for x0, y0, x1, y1 in (boxes / change.after.scale / 2).round().astype(int).tolist():
        cv2.rectangle(grains, (x0 - 2, y0 - 2), (x1 + 2, y1 + 2), 1, cv2.FILLED)
    difference = cv2.subtract(change.after.relative, change.earlier)
    judged = large[:: len(large) // _MOST_JUDGED + 1]
    blurs = [_blur_px(difference, patch[:4]) for patch in judged]
    return Evidence(
        specks=len(specks),
        dust=int((grains[_middles(specks)] == 0).sum()),
        things=len(things),
        large=len(large),
        shadows=_shadows(change, difference) if change.motion.still and not len(specks) else 0,
        recognised=min(int(grains[_middles(large)].sum()), len(boxes)),  # one box, one thing
        contrast=max(strongest, _carried(change)) / 1000,
        size_px=2 * float(np.median(large[:, 2:4])) if blurs else 0.0,
        blur_px=float(np.median(blurs)) if blurs else 0.0,
    )
