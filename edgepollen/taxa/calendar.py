"""A pollen calendar: in which months each taxon flies. It only tilts close calls."""

import math
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from edgepollen.config import read_toml
from edgepollen.errors import SettingError
from edgepollen.records import Floats

_OUT_OF_SEASON = -math.log(
    3
)  # so a grain that is three times likelier than the next keeps its name


class Calendar:
    """From TOML lines such as `betula = [3, 4, 5]`. A taxon with no line flies all year."""

    def __init__(self, path: Path, taxa: Sequence[str]) -> None:
        try:
            months = msgspec.convert(
                read_toml(path), dict[str, list[Annotated[int, msgspec.Meta(ge=1, le=12)]]]
            )
        except msgspec.ValidationError:
            raise SettingError(
                f"{path}: give each taxon its months as numbers, such as betula = [3, 4, 5]"
            ) from None
        folded = {name.casefold(): listed for name, listed in months.items()}
        self._months = [folded.get(name.casefold(), range(1, 13)) for name in taxa]
        if not folded.keys() & {name.casefold() for name in taxa}:
            raise SettingError(f"{path}: it names none of the pack's taxa")

    def log_prior(self, day: date) -> Floats:
        """What to add to each taxon's log odds."""
        return np.array(
            [0 if day.month in months else _OUT_OF_SEASON for months in self._months], np.float32
        )
