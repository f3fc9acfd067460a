"""A honey's pollen spectrum, after DIN 10760."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from edgepollen.errors import SettingError
from edgepollen.records import UNKNOWN

from .concentration import poisson_interval

FEWEST_GRAINS = 500


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    z = 1.96
    middle = (count + z**2 / 2) / (total + z**2)
    reach = z * math.sqrt(count * (total - count) / total + z**2 / 4) / (total + z**2)
    return round(max(middle - reach, 0), 4), round(min(middle + reach, 1), 4)


def louveaux_class(percent: float) -> str:
    """The frequency classes of Louveaux, Maurizio and Vorwohl (1978)."""
    if percent > 45:
        return "predominant"
    return "secondary" if percent >= 16 else "important minor" if percent >= 3 else "minor"


@dataclass(frozen=True)
class Preparation:
    """How a honey's slide was made, from which its grains per 10 g follow.

    Attributes:
        honey_g: The honey that gave the sediment.
        spread_mm2: The area over which sediment was spread evenly: the cover slip, or the filter.
        share_spread: How much of the sediment was spread there, from 0 to 1.
    """

    honey_g: float
    spread_mm2: float
    share_spread: float = 1.0

    def __post_init__(self) -> None:
        if not (self.honey_g > 0 and self.spread_mm2 > 0 and 0 < self.share_spread <= 1):
            raise SettingError("a preparation's figures are above 0, and its share is at most 1")

    def per_10_g(self, count: int, read_mm2: float) -> tuple[int, int, int]:
        """The number of grains, and its 95% interval, to three figures."""
        read_g = self.honey_g * self.share_spread * read_mm2 / self.spread_mm2
        amount, low, high = (
            round(float(f"{10 * n / read_g:.3g}")) for n in (count, *poisson_interval(count))
        )
        return amount, low, high


@dataclass(frozen=True)
class Share:
    """One taxon's part, in percent: of all grains, and of those of nectar plants."""

    taxon: str
    count: int
    percent: float
    ci95: tuple[float, float]
    nectar_percent: float | None
    nectar_ci95: tuple[float, float] | None
    louveaux: str | None  # by `nectar_percent`


@dataclass(frozen=True)
class Spectrum:
    """`grains` is DIN's n, and `nectarless` its n′. Unknown grains stay in both denominators."""

    grains: int
    nectarless: int
    unknown: int
    enough: bool
    shares: list[Share]


def spectrum(counts: Counter[str], nectarless: Collection[str]) -> Spectrum:
    """100·A/n and 100·A/(n − n′) for each taxon, the most frequent first."""
    total, left_out = (
        counts.total(),
        sum(count for taxon, count in counts.items() if taxon in nectarless),
    )

    def part(count: int, whole: int) -> tuple[float, tuple[float, float]]:
        low, high = wilson_interval(count, whole)
        return round(100 * count / whole, 1), (round(100 * low, 1), round(100 * high, 1))

    shares = []
    for taxon, count in counts.most_common():
        if taxon in nectarless:
            shares.append(Share(taxon, count, *part(count, total), None, None, None))
        else:
            kind = None if taxon == UNKNOWN else louveaux_class(100 * count / (total - left_out))
            shares.append(
                Share(taxon, count, *part(count, total), *part(count, total - left_out), kind)
            )
    return Spectrum(total, left_out, counts[UNKNOWN], total >= FEWEST_GRAINS, shares)
