"""What a sample's results need beside its frames and grains. It is stored with the sample."""

import msgspec

from edgepollen.counting.honey import Preparation
from edgepollen.counting.slide import Reading, Trap
from edgepollen.storage.samples import Sample


class Course(msgspec.Struct, frozen=True):
    """Where a transect lies on the tape: `origin_mm` + `mm_per_px` × a place on its `axis`."""

    axis: int
    origin_mm: float
    mm_per_px: float  # negative if the stage went left or up; 0 across the tape


class SlideParameters(msgspec.Struct, frozen=True):
    """`timezone` is that of `trap.start`, if it has a name."""

    trap: Trap
    timezone: str | None
    reading: Reading
    courses: dict[int, Course]  # by transect


class HoneyParameters(msgspec.Struct, frozen=True):
    """`read_mm2` is None with no scale."""

    nectarless: list[str]  # beside the taxa that are known to be so
    read_mm2: float | None
    preparation: Preparation | None


class Parameters(msgspec.Struct, frozen=True):
    """Database 1 kept none of them."""

    pack: str | None = None  # a file's absolute path, or a shipped pack's name
    model: str = ""
    recipe: str = ""  # changes with the files, the models and the options
    unread: dict[str, str] = {}  # the files that were left out, with why
    slide: SlideParameters | None = None
    honey: HoneyParameters | None = None


def parameters_of(sample: Sample | None) -> Parameters:
    """A station's frames have no sample, and get the defaults."""
    return msgspec.convert(sample.parameters, Parameters, str_keys=True) if sample else Parameters()
