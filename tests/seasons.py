"""A station's season of drawn grains, stored without a cycle, and a trap's counts of it."""

import functools
from datetime import timedelta

import numpy as np
from msgspec import structs
from scenes import START, measurement

from edgepollen.counting.concentration import with_counts
from edgepollen.records import Grains, column
from edgepollen.simulation.tape import TapeInView
from edgepollen.storage.frames import Frame
from edgepollen.storage.pictures import EncodedFrame, small_jpeg
from edgepollen.storage.state import Site
from edgepollen.storage.store import Store
from edgepollen.vision.crops import cut

DAYS = 36
PEAKS = {"betula": 6, "poaceae": 17, "pinus": 24, "ambrosia": 32}  # the trap lacks the last


def air(day):
    return {taxon: 11 * np.exp(-(((day - peak) / 4.5) ** 2)) for taxon, peak in PEAKS.items()}


@functools.cache
def drawn_crop(taxon, number):
    tape = TapeInView((200, 200), 0.5, np.random.default_rng([number, len(taxon)]))
    box = tape.add_grain(taxon, np.array([100, 100]))
    return small_jpeg(cut(tape.picture(), box)), float((box[2:] - box[:2]).mean() / 2)


def store_cycle(store, sequence, crops, preview=b"", hours=24):
    """`crops` are JPEGs with their diameters. Returns the grains' numbers."""
    start = START + timedelta(hours=hours * (sequence - 1))
    m = measurement(sequence, [], named=())
    m = structs.replace(m, start=start, end=start + timedelta(hours=hours))
    grains = Grains(
        np.tile(np.float32([0, 0, 40, 40]), (len(crops), 1)),
        np.ones(len(crops), np.float32),
        diameter_um=np.float32([size for _, size in crops]),
        rejected=column([""] * len(crops)),
    )
    content = EncodedFrame((640, 480), grains, preview, [jpeg for jpeg, _ in crops])
    with store.transaction():
        frame = store.frames.put(Frame(measurement=m.id), content, m.model)
        store.measurements.write(with_counts(m, store.grains.tally(frame)))
    return [grain.grain for grain in store.grains.of_frame(frame)]


def make_season(folder):
    """Writes `state` and `trap.csv`, and returns each grain's true taxon."""
    rng, truth, rows = np.random.default_rng(0), {}, ["Datum;Birch;Poaceae;Pinus;Ulmus"]
    with Store(folder / "state") as store:
        store.favour_speed()
        store.set_site(Site("roof-1", timezone="UTC"))
        for day in range(DAYS):
            taxa = [taxon for taxon, mean in air(day).items() for _ in range(rng.poisson(mean))]
            crops = [drawn_crop(taxon, len(truth) + n) for n, taxon in enumerate(taxa)]
            truth |= dict(zip(store_cycle(store, day + 1, crops), taxa, strict=True))
            counted = np.array([*air(day).values()][:3]) * (15, 2, 5) * rng.lognormal(0, 0.2, 3)
            cells = ";".join(f"{amount:.1f}" for amount in counted).replace(".", ",")
            if day != 9:
                rows.append(f"{START + timedelta(day):%d.%m.%Y};{cells};0")
    (folder / "trap.csv").write_text("\n".join(rows))
    return truth
