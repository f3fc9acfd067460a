"""What the benchmarks work on: simulated frames of real grains that no training saw."""

import shutil
from pathlib import Path

import numpy as np

from edgepollen.pictures.files import read_picture, write_picture
from edgepollen.records import Floats
from edgepollen.simulation.tape import TapeInView

from ..data.cutouts import cut_outs
from ..data.sets import TEST_FOLDS, labelled_crops
from ..data.tapes import Rig, Tape, simulated_tape

UM_PER_PX = 0.35  # a grain of 95 px is 33 µm
RIG = Rig(oversampling=1)


class Inputs:
    """Each `seed` gives others."""

    def __init__(self, data: Path, seed: int) -> None:
        self.data, self.rng = data, np.random.default_rng(seed)
        self._grains = cut_outs(
            [read_picture(p) for p, _ in labelled_crops(data / "pollen73s", TEST_FOLDS)]
        )

    def lay(self, tape: TapeInView, count: int) -> Floats:
        """More grains of 95 px; returns their boxes."""
        picked = self.rng.choice(len(self._grains), count)
        return np.array(
            [tape.add_sprite(self._grains[i].posed(95, self.rng.uniform(0, 360))) for i in picked]
        )

    def tape(self, share: float = 1) -> tuple[TapeInView, Floats]:
        """That share of 3280×2464 pixels, of 100 grains and of 100 specks."""
        tape = TapeInView((round(2464 * share**0.5), round(3280 * share**0.5)), UM_PER_PX, self.rng)
        tape.add_dust(round(100 * share))
        return tape, self.lay(tape, round(100 * share))

    def hologram(self, shape: tuple[int, int], rig: Rig = RIG) -> Tape:
        """As crowded as 2592×1944 with 100 grains among 2,000 specks."""
        share = shape[0] * shape[1] / (2592 * 1944)
        return simulated_tape(
            self._grains, rig, shape, round(103 * share), self.rng, dust=round(2000 * share)
        )

    def cycles(self, folder: Path, share: float, count: int) -> Path:
        """A station file that replays so many cycles, with 5 new grains to a whole frame."""
        tape, _ = self.tape(share)
        for number in range(count + 1):
            write_picture(folder / f"frames/{number}.bmp", tape.picture())
            self.lay(tape, max(round(5 * share), 1))
        (folder / "station.toml").write_text(
            'station.name = "bench"\ncamera = { source = "replay", frames = "frames" }\n'
            f'optics.um_per_px = {UM_PER_PX}\nsampler.flow_l_min = 3\nmodels.taxa = "cerrado"\n'
        )
        return folder / "station.toml"

    def crops(self, folder: Path, count: int) -> Path:
        """So many real crops, 25 a taxon."""
        named = labelled_crops(self.data / "pollen73s")
        taxa = sorted({taxon for _, taxon in named})
        for taxon in [t for t in taxa if sum(own == t for _, own in named) >= 25][: count // 25]:
            (folder / taxon).mkdir(parents=True)
            for path in [path for path, own in named if own == taxon][:25]:
                shutil.copy(path, folder / taxon)
        return folder
