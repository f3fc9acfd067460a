"""What the simulated air carries."""

import math
from collections.abc import Callable
from datetime import datetime

from edgepollen.records import Taxon

Air = Callable[[datetime], dict[str, float]]  # grains/m³ of each drawn taxon

TAXA = (
    Taxon("betula", "Birch", "tree", nectar=False),
    Taxon("alnus", "Alder", "tree", nectar=False),
    Taxon("corylus", "Hazel", "tree", nectar=False),
    Taxon("poaceae", "Grass", "grass", nectar=False),
    Taxon("artemisia", "Mugwort", "weed", nectar=False),
    Taxon("ambrosia", "Ragweed", "weed", nectar=False),
    Taxon("pinus", "Pine", "tree", nectar=False),
)
_SHOWCASE = {
    "betula": 70,
    "alnus": 18,
    "corylus": 14,
    "poaceae": 24,
    "artemisia": 11,
    "ambrosia": 9,
    "pinus": 8,
}


def daily_swing(moment: datetime) -> float:
    """Most pollen flies in the early afternoon. The day's mean is 1."""
    return 1 + 0.8 * math.cos((moment.hour + moment.minute / 60 - 14) * math.pi / 12)


def showcase_air(moment: datetime) -> dict[str, float]:
    """A day that no calendar has: all seven taxa at once."""
    return {taxon: mean * daily_swing(moment) for taxon, mean in _SHOWCASE.items()}
