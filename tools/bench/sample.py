"""A made-up sample of any size on the scan of 10 gigapixels, and programs that open the scan."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from edgepollen.records import Floats, Grains, Picture, column
from edgepollen.storage.frames import Frame
from edgepollen.storage.pictures import EncodedFrame, with_jpeg_crops
from edgepollen.storage.store import Store
from edgepollen.vision.crops import cut
from edgepollen.vision.shape import with_shapes
from edgepollen.workflows.parameters import Parameters
from edgepollen.workflows.viewing import stamp_of

from .scan import SIDE_PX

_TAXA = 20
# What a screen of 1,600 px asks for: the whole scan, and then one grain's place at full size.
_TILES = """
import sys
tiles = [(9 + n, x, y) for n in range(3) for x in range(2**n) for y in range(2**n)]
tiles += [(17, 90 + x, 90 + y) for x in range(4) for y in range(3)]
"""
VIEW = f"""{_TILES}
import pathlib
from edgepollen.web.app import create_app
client = create_app(pathlib.Path(sys.argv[1])).test_client()
pages = ["view", "boxes", "boxes?x0=46000&y0=46000&x1=48000&y1=47500"]
for page in pages + ["tile/0/%d/%d_%d.jpg" % tile for tile in tiles]:
    assert client.get("/frame/1/" + page).status_code == 200
"""
PLAIN_VIEW = f"""{_TILES}
import io, openslide, openslide.deepzoom
scan = openslide.deepzoom.DeepZoomGenerator(openslide.OpenSlide(sys.argv[1]), 512, 0)
for level, x, y in tiles:
    scan.get_tile(level, (x, y)).save(io.BytesIO(), "JPEG", quality=95)
"""


def fill_sample(folder: Path, scan: Path, picture: Picture, boxes: Floats, count: int) -> None:
    """So many grains of 20 taxa, a third of them of one, with the crops and shapes of `boxes`."""
    rng = np.random.default_rng(0)
    few = Grains(boxes, np.ones(len(boxes)), crops=column([cut(picture, box) for box in boxes]))
    grains = with_jpeg_crops(with_shapes(few, 0.35))[np.arange(count) % len(boxes)]
    corners = rng.uniform(0, SIDE_PX - 100, (count, 2)).astype(np.float32)
    taxa = column([f"taxon {int(_TAXA * share**3)}" for share in rng.random(count)])
    grains = replace(
        grains,
        boxes=np.c_[corners, corners + 95],
        scores=rng.uniform(0.5, 1, count),
        taxa=taxa,
        best=taxa,
        confidence=rng.uniform(0.4, 1, count),
        diameter_um=np.full(count, 33.0),
    )
    overview = np.ascontiguousarray(picture[:1024, :1024])
    with Store(folder) as store, store.transaction():
        sample = store.samples.add("batch", "bench")
        frame = Frame(
            name=scan.name,
            sample=sample,
            position=0,
            um_per_px=0.35,
            source=str(scan),
            source_stamp=stamp_of(scan),
            output=scan.name,
        )
        store.frames.put(frame, EncodedFrame.of((SIDE_PX, SIDE_PX), overview, grains), "")
        store.samples.finish(sample, Parameters())
        store.samples.mark_written("samples", sample, 1)
