"""Take the bias out of counts by taxon, with the mix of taxa among many grains.

Named one by one, a common taxon's doubtful grains swell a rare one, and every taxon loses its
least typical grains to `unknown`. So the mix is estimated (Saerens et al. 2002), and names are
given so that they add up to it. Each grain still has one name, and all counts stay whole.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgepollen.records import Floats
from edgepollen.vision.vectors import softmax

_ROUNDS = 30
_FAINTEST = -30.0  # log odds; it keeps them within a half-precision number
_PSEUDO_GRAINS = 0.5  # of each taxon, so that a clear grain of a newcomer still gets its name
_LEAST_CHANCE = 0.2  # of a taxon, for a grain to be given to it
_FEWEST_FOR_A_TAIL = 12  # named grains
_POOLED_GRAINS = 10  # so many of all taxa steady the estimate of one taxon's margins
_MOST_REFUSED = 0.3  # of a taxon's own grains; with more, the pack needs teaching
_LONGER_TAIL = 1.3  # than the normal one: nothing makes a grain more typical than typical
_FARTHEST = 3.5  # standard deviations from a taxon's mean margin
_NORMAL = NormalDist()


def packed(log_odds: Floats, margin: Floats) -> list[bytes]:
    """What a head said of each grain, as it is stored."""
    relative = np.maximum(log_odds - log_odds.max(1, keepdims=True), _FAINTEST)
    return [row.tobytes() for row in np.c_[margin, relative].astype("<f2")]


def _uncut(margins: Floats, deviation: float | None = None) -> tuple[float, float, float]:
    """Mean, standard deviation and lost share of a normal distribution that was cut off at 0."""
    quartiles, refused = np.quantile(margins, (0.25, 0.5, 0.75)), 0.0
    for _ in range(_ROUNDS // 3):
        low, middle, high = (_NORMAL.inv_cdf(refused + (1 - refused) * q / 4) for q in (1, 2, 3))
        spread = deviation or max(float(quartiles[2] - quartiles[0]) / (high - low), 1e-3)
        mean = float(quartiles[1]) - middle * spread
        refused = min(_NORMAL.cdf(-mean / spread), _MOST_REFUSED)
    return mean, spread, refused


def _known(margin: Floats, best: NDArray[Any]) -> NDArray[Any]:
    """Those over the limit, and of those under it as many as each taxon's own spread explains."""
    known = margin >= 0
    if known.sum() < _FEWEST_FOR_A_TAIL:
        return known
    deviation = _uncut(margin[known])[1]
    pooled = np.quantile(margin[known], (np.arange(_POOLED_GRAINS) + 0.5) / _POOLED_GRAINS)
    for taxon in np.unique(best[known]):
        own = margin[(best == taxon) & (margin >= 0)]
        mean, _, refused = _uncut(np.r_[own, pooled], deviation)
        near = np.flatnonzero((best == taxon) & ~known & (margin > mean - _FARTHEST * deviation))
        expected = round(_LONGER_TAIL * len(own) * refused / (1 - refused))
        known[near[np.argsort(-margin[near])[:expected]]] = True
    return known


def _adding_up(chances: Floats) -> NDArray[Any]:
    """Each grain's likeliest class, but for close calls that a class needs to reach its sum."""
    classes = chances.argmax(1)
    lack = chances.sum(0) - np.bincount(classes, minlength=chances.shape[1])
    others = np.arange(chances.shape[1]) != classes[:, None]
    rows, to = np.nonzero(others & (chances >= _LEAST_CHANCE))
    moved = set()
    for pair in np.argsort(-chances[rows, to] / chances[rows, classes[rows]]):
        row = rows[pair]
        if row not in moved and lack[to[pair]] - lack[classes[row]] > 1:
            lack[to[pair]] -= 1
            lack[classes[row]] += 1
            classes[row] = to[pair]
            moved.add(row)
    return classes


def sorted_by_mix(evidence: Sequence[bytes]) -> tuple[Floats, NDArray[Any], NDArray[Any]]:
    """Each grain's chances given the mix, its class, and whether it is known."""
    table = np.frombuffer(b"".join(evidence), "<f2").reshape(len(evidence), -1).astype(float)
    margin, alone = table[:, 0], softmax(table[:, 1:])
    known, chances = _known(margin, alone.argmax(1)), alone
    for _ in range(_ROUNDS):
        chances = alone * (chances[known].sum(0) + _PSEUDO_GRAINS)
        chances /= chances.sum(1, keepdims=True)
    chances[~known] = alone[~known]
    classes = chances.argmax(1)
    classes[known] = _adding_up(chances[known])
    return chances, classes, known
