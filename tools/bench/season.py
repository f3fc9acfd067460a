"""A made-up state folder of any length, for timing the dashboard."""

import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from edgepollen.counting.concentration import with_counts
from edgepollen.records import UNKNOWN, Grains, Measurement, column
from edgepollen.simulation.air import TAXA
from edgepollen.simulation.tape import TapeInView
from edgepollen.storage.frames import Frame
from edgepollen.storage.pictures import EncodedFrame, with_jpeg_crops
from edgepollen.storage.state import Site
from edgepollen.storage.store import Store
from edgepollen.vision.crops import cut

LAST_DAY = datetime(2027, 9, 30, tzinfo=UTC)


def fill_season(folder: Path, cycles: int, *, with_grains: bool = True) -> None:
    """Hourly cycles of 100 grains, up to `LAST_DAY`, which alone keeps its pictures."""
    tape = TapeInView((600, 800), 0.7, np.random.default_rng(0))
    names = [TAXA[i % 6].name for i in range(100)]
    boxes, picture = np.array([tape.add_grain(name) for name in names]), tape.picture()
    taxa = column([name if i % 5 else UNKNOWN for i, name in enumerate(names)])
    rejected, crops = (
        column(["" if i % 9 else "size" for i in range(100)]),
        column([cut(picture, b) for b in boxes]),
    )
    content = EncodedFrame.of(
        (800, 600),
        picture,
        with_jpeg_crops(Grains(boxes, np.ones(100), taxa, rejected=rejected, crops=crops)),
    )
    with Store(folder) as store, store.transaction():
        store.set_site(Site("bench", timezone="UTC", taxa=TAXA))
        for number in range(cycles):
            start = LAST_DAY + timedelta(hours=24 + number - cycles)
            bare = Measurement(
                schema=1,
                id=str(uuid.uuid4()),
                sequence=number + 1,
                revision=0,
                station="bench",
                start=start,
                end=start + timedelta(hours=1),
                quality="ok",
                air_m3=0.18,
                share_in_view=1.0,
                model="",
                total=None,
                taxa={},
                simulated=True,
            )
            store.measurements.write(with_counts(bare, zip(taxa, rejected, strict=True)))
            if with_grains:
                kept = content if number >= cycles - 24 else content.without_pictures()
                store.frames.put(Frame(measurement=bare.id), kept, bare.model)
