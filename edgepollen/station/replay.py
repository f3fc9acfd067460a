"""A station fed from a folder: the first picture is the blank tape, each later one ends a cycle."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from edgepollen.config import Settings
from edgepollen.errors import CycleError, SettingError
from edgepollen.instrument.parts import Exposure
from edgepollen.pictures.files import find_pictures, read_samples
from edgepollen.pictures.folders import name_order
from edgepollen.storage.state import REPLAYED, ReplayProgress
from edgepollen.storage.store import Store

from .imager import Imager, TapeImage
from .recorder import Outcome

log = logging.getLogger(__name__)


def _take(imager: Imager, path: Path) -> TapeImage:
    return imager.take(lambda: Exposure(read_samples(path)))


def _progress(store: Store) -> ReplayProgress | None:
    """The database's or the journal's, whichever has come further."""
    known = filter(None, (store.state.get(REPLAYED), store.journal.replay()))
    return max(known, key=lambda progress: name_order(Path(progress.last_done)), default=None)


def _count_done(names: list[str], progress: ReplayProgress | None) -> int:
    """By name order, since the last file that was done may have been removed."""
    if not progress:
        return 0
    last = name_order(Path(progress.last_done))
    return sum(name_order(Path(name)) <= last for name in names)


def replayed(
    settings: Settings, imager: Imager, store: Store
) -> Iterator[Outcome | tuple[Path, str]]:
    """An outcome for each picture not yet counted, and each bad file with what is wrong with it.

    After a spoiled picture the next good one is compared with the last good one, so its
    measurement spans both cycles, and holds the air of both.
    """
    folder, sampler = settings.camera.frames or Path(), settings.sampler
    paths = find_pictures([folder], settings.station.state_dir, planes=True)
    if not folder.is_dir() or paths == [folder]:
        raise SettingError(f"camera.frames: {folder} is no folder with pictures")
    names = [str(path.relative_to(folder)) for path in paths]
    progress = _progress(store)
    good = progress.last_good if progress else None
    first = _count_done(names, progress)
    before, since = None, 0
    if good in names and first:
        try:
            before, since = (
                _take(imager, paths[names.index(good)]).as_baseline(),
                first - 1 - names.index(good),
            )
        except CycleError as error:
            log.warning("%s: %s", good, error)
    period = timedelta(minutes=sampler.cycle_minutes)
    end = datetime.now(UTC).replace(microsecond=0) - period * (len(paths) - max(first, 1))
    if latest := store.measurements.latest():
        end = max(end, latest.end)

    for number, (path, name) in enumerate(zip(paths, names, strict=True)):
        if number < first:
            continue
        since += 1
        if number:
            end += period
        outcome = Outcome(
            end,
            sampler.minutes * 60,
            air_m3=sampler.flow_l_min and sampler.flow_l_min * sampler.minutes / 1000,
        )
        try:
            outcome.image = after = _take(imager, path)
            if before is None:
                outcome.quality = "bad_frame"  # that of the picture before
            else:
                outcome.grains = imager.arrivals(before, after, same_place=False)
                outcome.seconds += (since - 1) * period.total_seconds()
                outcome.air_m3 = outcome.air_m3 and outcome.air_m3 * since
            before, good, since = after.as_baseline(), name, 0
            del after
        except CycleError as error:
            outcome.quality = error.quality
            if error.quality == "overloaded":  # the tape will be changed: begin again from then
                before = good = None
            yield path, str(error)
        outcome.replayed = ReplayProgress(good, name)
        if number:
            yield outcome
        del outcome
