"""From counted grains to grains/m³, with the interval that small counts need."""

import functools
import math
from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np

from edgepollen.records import UNKNOWN, Count, Measurement


def _poisson_at_most(count: int, mean: float) -> float:
    k = np.arange(max(count - int(12 * math.sqrt(count)) - 20, 0), count + 1)
    log_factorials = math.lgamma(k[0] + 1) + np.r_[0, np.cumsum(np.log(k[1:]))]
    return float(np.exp(k * math.log(mean) - mean - log_factorials).sum())


def _mean_with_tail(count: int, tail: float, z: float) -> float:
    """The Poisson mean at which `count` or fewer has the chance `tail`."""
    n = count + 1
    mean = n * (1 - 1 / (9 * n) + z / (3 * math.sqrt(n))) ** 3  # Wilson and Hilferty, then Newton
    for _ in range(4):
        slope = math.exp(count * math.log(mean) - mean - math.lgamma(n))
        mean += (_poisson_at_most(count, mean) - tail) / slope
    return mean


@functools.lru_cache(maxsize=4096)
def poisson_interval(count: int) -> tuple[float, float]:
    """Garwood's exact 95% interval."""
    low = _mean_with_tail(count - 1, 0.975, -1.96) if count else 0.0
    return low, _mean_with_tail(count, 0.025, 1.96)


def rounded(value: float) -> float:
    """To one decimal, or to two figures where that would make a small amount read as none."""
    return round(value, 1) if value >= 1 else float(f"{value:.2g}")


def concentration(count: int, air_m3: float | None, share_in_view: float | None) -> Count:
    """count ÷ (air × share), if both are known."""
    if not air_m3 or not share_in_view:
        return Count(count, None, None)
    per_m3, low, high = (
        rounded(n / (air_m3 * share_in_view)) for n in (count, *poisson_interval(count))
    )
    return Count(count, per_m3, (low, high))


def share_of_deposit(jet_mm: float, width_mm: float, height_mm: float) -> float:
    """The share of an even, round deposit as wide as the jet that a centred view holds."""
    radius = jet_mm / 2
    x = (np.arange(2000) + 0.5) / 2000 * radius
    chord = np.sqrt(radius**2 - x**2)
    return round(float(np.minimum(chord, height_mm / 2)[x <= width_mm / 2].sum() / chord.sum()), 4)


def with_counts(measurement: Measurement, grains: Iterable[tuple[str | None, str]]) -> Measurement:
    """With the totals of these grains: each a taxon, and a reason for rejection if any."""
    grains = list(grains)
    taxa = Counter(taxon for taxon, rejected in grains if not rejected)
    days = (measurement.end - measurement.start).total_seconds() / 86400

    def count(number: int) -> Count:
        if measurement.air_m3 is None and measurement.area_cm2 and days:
            return Count(number, None, None, rounded(number / measurement.area_cm2 / days))
        return concentration(number, measurement.air_m3, measurement.share_in_view)

    total = count(taxa.total())
    if (unnamed := taxa.pop(None, 0)) and taxa:
        taxa[UNKNOWN] += unnamed
    return msgspec.structs.replace(
        measurement,
        total=total,
        taxa={str(taxon): count(number) for taxon, number in taxa.most_common()},
        rejected=dict(Counter(rejected for _, rejected in grains if rejected)),
    )
