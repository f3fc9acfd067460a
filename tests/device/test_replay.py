"""A replay counts each frame once, whatever is added, mended, removed or lost."""

import itertools
import os
import shutil
from datetime import timedelta

import numpy as np
import pytest
from scenes import START, replay_frames, simulated, station_file

from edgepollen import Store
from edgepollen.config import load_settings
from edgepollen.errors import SettingError
from edgepollen.pictures.files import read_picture, write_picture
from edgepollen.station.station import Station


def replay(folder):
    """The bad files of this run; each stored cycle as its count and hours of air, or its gap."""
    with Station(load_settings(station_file(folder))) as station:
        bad = [event[0].name for event in station.replay() if isinstance(event, tuple)]
        stored = station.store.measurements.between(START.replace(2000), START.replace(2100))
    stored.sort(key=lambda m: m.end)
    assert sorted(m.sequence for m in stored) == list(range(1, len(stored) + 1))
    assert all(a.end <= b.start for a, b in itertools.pairwise(m for m in stored if m.total))
    return bad, [(m.total.count, round(m.air_m3 / 0.18)) if m.total else m.quality for m in stored]


@pytest.fixture
def frames(tmp_path, rng):
    replay_frames(tmp_path, [1, 2, 3, 4], rng)
    return [tmp_path / f"frames/frame{n}.png" for n in range(5)]


WHOLE = ([], [(1, 1), (2, 1), (3, 1), (4, 1)])


@pytest.mark.parametrize("late", [0, 1, 2])
def test_a_frame_that_comes_late_takes_its_place(tmp_path, frames, late):
    aside = frames[late].rename(tmp_path / "aside")
    assert len(replay(tmp_path)[1]) == 3
    aside.rename(frames[late])
    assert replay(tmp_path) == replay(tmp_path) == WHOLE


def test_a_mended_frame_fills_its_gap_and_labels_stay(tmp_path, frames):
    whole = frames[2].read_bytes()
    frames[2].write_bytes(whole[:500])
    assert replay(tmp_path) == (["frame2.png"], [(1, 1), "bad_frame", (5, 2), (4, 1)])
    with Store(tmp_path / "state") as store:
        store.corrections.label([1], "alnus")
    frames[2].write_bytes(whole)
    assert replay(tmp_path) == WHOLE
    with Store(tmp_path / "state") as store:
        assert store.grains.label_counts() == {"alnus": 1}


@pytest.mark.parametrize("change", ["cleared away", "renamed", "copied", "no database"])
def test_counted_frames_are_known_again(tmp_path, frames, change):
    last = frames[4].rename(tmp_path / "aside")
    replay(tmp_path)
    for number, path in enumerate(frames[:4]):
        if change == "cleared away":
            path.unlink()
        elif change == "renamed":
            path.rename(path.with_stem(f"frame{number + 1}"))
        elif change == "copied":
            path.write_bytes(path.read_bytes())
    if change == "no database":
        (tmp_path / "state/edgepollen.db").unlink()
    last.rename(os.fsdecode(os.fsencode(frames[4].parent) + b"/frame9caf\xe9.png"))
    assert replay(tmp_path) == WHOLE


def test_what_would_count_twice_is_refused_by_name(tmp_path, frames):
    aside = frames[2].rename(tmp_path / "aside")
    before = replay(tmp_path)[1]
    aside.rename(frames[2])
    frames[3].unlink()
    write_picture(frames[1], read_picture(frames[1]) // 2)
    assert replay(tmp_path) == (["frame1.png", "frame2.png"], before)


@pytest.mark.parametrize(
    ("spoiled", "quality"),
    [("dark", "dead_light"), ("white", "saturated"), ("same", "frozen_camera")],
)
def test_a_spoiled_frame_is_a_gap_and_no_grain_counts_again(
    tmp_path, frames, rng, spoiled, quality
):
    pictures = {
        "dark": rng.normal(64, 2, (480, 640)).astype(np.uint16),
        "white": np.full((480, 640, 3), 255, np.uint8),
        "same": read_picture(frames[1]),
    }
    write_picture(frames[2], pictures[spoiled])
    assert replay(tmp_path) == (["frame2.png"], [(1, 1), quality, (5, 2), (4, 1)])


def test_counting_goes_on_at_another_size(tmp_path, frames):
    for path in frames[2:]:
        write_picture(path, read_picture(path)[:440, :620])
    assert replay(tmp_path)[1] == [(1, 1), "bad_frame", (3, 1), (4, 1)]


def test_simulated_and_real_air_never_share_a_folder(tmp_path, frames):
    settings, simulator = simulated(tmp_path, shape=(300, 400), start=START - timedelta(days=200))
    with Station(settings) as station:
        assert all(m.total for m in station.run(simulator.instrument(), 1))
    assert replay(tmp_path)[1] == ["simulated", *WHOLE[1]]
    with pytest.raises(SettingError, match="holds real measurements"):
        Station(settings)


def test_pictures_that_a_restored_backup_lacks_do_not_escape_the_quota(tmp_path, frames):
    last = frames[4].rename(tmp_path / "aside")
    replay(tmp_path)
    backup = shutil.copy(database := tmp_path / "state/edgepollen.db", tmp_path)
    last.rename(frames[4])
    replay(tmp_path)
    shutil.copy(backup, database)
    assert replay(tmp_path) == WHOLE
    assert len(list(tmp_path.glob("state/pictures/*"))) == 3
