"""A Hirst trap's slide: a place on the tape is a time, and the area read a share of the air."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from edgepollen.records import Count, Floats

from .concentration import concentration

_LEAST_READ = 0.75  # of a day's two-hour spans, for a daily mean


@dataclass(frozen=True)
class Trap:
    """The defaults are those of a Hirst or Burkard trap."""

    start: datetime  # of the exposure, at the tape's 0 mm
    hours: float = 24.0
    flow_l_min: float = 10.0
    tape_mm_h: float = 2.0
    deposit_mm: float = 14.0  # its width, across the tape


@dataclass(frozen=True)
class Transect:
    """A strip that was read, in millimetres along the tape."""

    read: Floats  # n × 3: from, to, and the width read there; no two rows cover the same ground
    grains_mm: Floats
    taxa: Sequence[str]


@dataclass(frozen=True)
class Period:
    """`total` is None where too little of it was read."""

    start: datetime
    end: datetime
    air_m3: float
    read_mm2: float
    share_read: float
    total: Count | None
    taxa: dict[str, Count]


def _read_mm2(transects: Sequence[Transect], low: float, high: float) -> float:
    read = np.concatenate([transect.read for transect in transects])
    return float(
        (
            np.maximum(np.minimum(read[:, 1], high) - np.maximum(read[:, 0], low), 0) * read[:, 2]
        ).sum()
    )


def periods(transects: Sequence[Transect], trap: Trap, hours: int) -> list[Period]:
    """count ÷ (air × share of the tape read), for each span of this many hours from the start."""
    found = []
    for first in range(0, math.ceil(trap.hours), hours):
        last = min(first + hours, trap.hours)
        low, high = first * trap.tape_mm_h, last * trap.tape_mm_h
        counts = Counter(
            taxon
            for t in transects
            for at, taxon in zip(t.grains_mm, t.taxa, strict=True)
            if low <= at < high
        )
        air_m3, read_mm2 = trap.flow_l_min * 0.06 * (last - first), _read_mm2(transects, low, high)
        share = read_mm2 / ((high - low) * trap.deposit_mm)
        spans = [
            _read_mm2(transects, h * trap.tape_mm_h, (h + 2) * trap.tape_mm_h) > 1e-6
            for h in range(first, math.ceil(last), 2)
        ]
        enough = sum(spans) >= _LEAST_READ * hours / 2
        start, end = (
            (trap.start.astimezone(UTC) + timedelta(hours=h)).astimezone(trap.start.tzinfo)
            for h in (first, last)
        )
        taxa = {
            taxon: concentration(count, air_m3, share)
            for taxon, count in counts.most_common()
            if enough and taxon
        }
        total = concentration(counts.total(), air_m3, share) if enough else None
        found.append(
            Period(start, end, round(air_m3, 4), round(read_mm2, 4), round(share, 6), total, taxa)
        )
    return found
