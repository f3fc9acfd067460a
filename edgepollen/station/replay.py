"""A station fed from a folder: the first picture is the blank tape, each later one ends a cycle."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from edgepollen.config import Settings
from edgepollen.errors import CycleError, SettingError
from edgepollen.instrument.parts import Exposure
from edgepollen.pictures.files import find_pictures, read_samples
from edgepollen.storage.logbook import Logbook

from .eye import Eye, Look
from .recorder import Outcome

log = logging.getLogger(__name__)


def _look(eye: Eye, path: Path) -> Look:
    return eye.look(lambda: Exposure(read_samples(path)))


def replayed(
    settings: Settings, eye: Eye, logbook: Logbook
) -> Iterator[Outcome | tuple[Path, str]]:
    """An outcome for each picture not yet counted, and each bad file with what is wrong with it.

    After a spoiled picture the next good one is compared with the last good one, so its
    measurement spans both cycles, and holds the air of both.
    """
    folder, sampler = settings.camera.frames or Path(), settings.sampler
    if not folder.is_dir() or (paths := find_pictures([folder], settings.station.state_dir)) == [
        folder
    ]:
        raise SettingError(f"camera.frames: {folder} is no folder with pictures")
    names = [str(path.relative_to(folder)) for path in paths]
    good, done = logbook.database.note("replayed") or (None, None)
    first = names.index(done) + 1 if done in names else 0
    before, since = None, 0
    if good in names and first:
        try:
            before, since = (
                _look(eye, paths[names.index(good)]).remembered(),
                first - 1 - names.index(good),
            )
        except CycleError as error:
            log.warning("%s: %s", good, error)
    period = timedelta(minutes=sampler.period_minutes or sampler.minutes)
    end = datetime.now(UTC).replace(microsecond=0) - period * (len(paths) - max(first, 1))
    if latest := logbook.latest():
        end = max(end, latest.end)

    for number, (path, name) in enumerate(zip(paths, names, strict=True)):
        if number < first:
            continue
        since += 1
        end += period * bool(number)
        outcome = Outcome(
            end,
            sampler.minutes * 60,
            air_m3=sampler.flow_l_min and sampler.flow_l_min * sampler.minutes / 1000,
        )
        try:
            outcome.look = after = _look(eye, path)
            if before is None:
                outcome.quality = "bad_frame"  # that of the picture before
            else:
                outcome.grains = eye.arrivals(before, after, same_place=False)
                outcome.seconds += (since - 1) * period.total_seconds()
                outcome.air_m3 = outcome.air_m3 and outcome.air_m3 * since
            before, good, since = after.remembered(), name, 0
            del after
        except CycleError as error:
            outcome.quality = error.quality
            if error.quality == "overloaded":  # the tape will be changed: begin again from then
                before = good = None
            yield path, str(error)
        outcome.notes = {"replayed": (good, name)}
        if number:
            yield outcome
        del outcome
