"""A honey's pollen spectrum, from pictures of its sediment."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgepollen.counting.fields import chains, lit_area_px
from edgepollen.counting.honey import Preparation
from edgepollen.errors import NothingReadError, SettingError
from edgepollen.records import Taxon

from .batch import Batch, Heading, Observer, Options
from .filling import Filling, results_folder
from .parameters import HoneyParameters
from .paths import inputs
from .placing import place_sample
from .samples import Honey, read_sample
from .survey import Row, are_stacks, lay_out, read_row


def _as_spelled(taxa: Sequence[Taxon], typed: Sequence[str]) -> list[str]:
    spelled = {
        name.casefold(): taxon.name for taxon in taxa for name in (taxon.display, taxon.name)
    }
    if strangers := [name for name in typed if name.casefold() not in spelled]:
        raise SettingError(f"--nectarless {strangers[0]}: the pack has no such taxon")
    return [spelled[name.casefold()] for name in typed]


def _read_mm2(row: Row, preparation: Preparation | None) -> float | None:
    if not all(frame.um_per_px for _, frame in row):
        if preparation:
            raise SettingError("grains in 10 g need the area read; give --um-per-px")
        return None
    area = sum(lit_area_px([field]) * ((frame.um_per_px or 0) / 1000) ** 2 for field, frame in row)
    if preparation and area > 1.01 * preparation.spread_mm2:
        raise SettingError(
            f"the pictures show {area:.3g} mm², which is more than --spread-mm2; check that, and"
            " --um-per-px"
        )
    return area


def read_honey(
    paths: Sequence[Path | str],
    options: Options,
    out: Path | str,
    *,
    nectarless: Sequence[str] = (),
    preparation: Preparation | None = None,
    heading: Heading | None = None,
    stack: bool = False,
    observer: Observer | None = None,
) -> Honey:
    """What `edgepollen honey` does. A grain in two overlapping pictures counts once.

    Args:
        paths: Pictures of the sediment, or folders of them.
        options: The models, the scale and the filter. It must name a pack.
        out: A folder for honey.csv, honey.html, and the database that `serve` opens.
        nectarless: Plants that give no nectar, beside those that the pack knows of.
        preparation: How the slide was made. It gives grains per 10 g.
        heading: The sample's id and its analyst, for the report.
        stack: The pictures of each folder are one focus stack, even if they do not look so.
        observer: Is told of progress and of bad files.
    """
    batch, given, folder = Batch(options, observer), [Path(path) for path in paths], Path(out)
    if not batch.analyzer.taxa:
        raise SettingError("a spectrum needs names; give --taxa")
    files = inputs(given, folder, None, stack=stack or are_stacks(given, folder))
    with results_folder(folder) as store:
        without = _as_spelled([*store.taxa.all().values(), *batch.analyzer.taxa], nectarless)
        filling = Filling(store, "honey", files, batch, given[0].absolute().name)
        if not (row := read_row(files, filling)):
            raise NothingReadError
        honey = HoneyParameters(without, _read_mm2(row, preparation), preparation)
        frames = {field.number: frame for field, frame in row}
        with store.transaction():
            for number, chain in enumerate(chains([field for field, _ in row])):
                moves = [np.zeros(2) if field.move is None else field.move for field in chain]
                lay_out(filling, [frames[f.number] for f in chain], number, np.cumsum(moves, 0))
            filling.let_go()
            place_sample(store, filling.sample, None)
        filling.finish(heading, honey=honey)
        result = read_sample(store, filling.sample)
    assert isinstance(result, Honey)
    return result
