"""A fact is stored once, so every result follows it, and none is made twice."""

import csv
import re
import shutil
from datetime import UTC
from types import SimpleNamespace

import msgspec
import pytest
from scenes import measurement, replay_frames, simulated, station_file, tape_with

import edgepollen
from edgepollen import Options, Store, Taxon
from edgepollen.config import OpticsSettings, load_settings
from edgepollen.counting.means import means
from edgepollen.pictures.files import write_picture
from edgepollen.records import Measurement
from edgepollen.station.checkup import Checkup
from edgepollen.station.station import Station
from edgepollen.taxa.pack import load_pack, save_pack
from edgepollen.web.app import create_app

OURS = {"X-Edgepollen": "1"}
SCALE = OpticsSettings(um_per_px=0.5)


def replay(folder):
    with Station(load_settings(station_file(folder))) as station:
        found = [m for m in station.replay() if isinstance(m, Measurement)]
    return [(m.sequence, m.total and m.total.count) for m in found]


def test_corrections_reach_the_csv_the_pages_the_boxes_and_every_rerun(tmp_path, rng, drawn_pack):
    picture, out = tmp_path / "a.png", tmp_path / "out"
    write_picture(picture, tape_with(["betula"] * 4, rng)[0].picture())

    def names(taxa=None):
        (result,) = edgepollen.analyze_files([picture], Options(taxa, optics=SCALE), out=out)
        assert [grain["taxon"] or "" for grain in result.grains] == in_csv()
        return in_csv()

    def in_csv():
        with (out / "grains.csv").open() as file:
            return [row["taxon"] for row in csv.DictReader(file)]

    assert names() == [""] * 4
    marked = (out / "a.png.marked.jpg").read_bytes()
    client = create_app(out).test_client()
    client.post("/label", json={"label": "hazel", "grains": [1]}, headers=OURS)
    client.post("/label", json={"label": "not pollen", "grains": [2]}, headers=OURS)
    assert in_csv() == ["hazel", "", ""]
    assert (out / "a.png.marked.jpg").read_bytes() != marked
    assert re.search(r'class="number">3<', client.get("/frames").text)
    with Store(out) as store:
        left_out = sum(not grain.counts for grain in store.grains.of_frame(1))
    assert client.get("/frame/1").text.count('class="rejected"') == left_out >= 1
    assert names() == ["hazel", "", ""]
    picture.touch()
    named = names(drawn_pack)
    assert (named[0], len(named), "" in named) == ("hazel", 3, False)
    client.post("/undo", headers=OURS)
    assert len(in_csv()) == 4
    write_picture(picture, tape_with(["betula"] * 4, rng)[0].picture())
    assert names() == [""] * 4  # another picture takes none of the old one's names


def test_a_taxon_set_to_not_pollen_leaves_past_and_coming_counts(tmp_path, dry_pack):
    settings, simulator = simulated(tmp_path, lambda _: {"betula": 50}, models__taxa=dry_pack)
    with Station(settings) as station:
        cycles = station.run(simulator.instrument(), 2)
        first = next(cycles)
        edgepollen.describe_taxon(station.store, Taxon("betula", pollen=False))
        second = next(cycles)
        revised = station.store.measurements.get(first.id)
        assert revised.rejected["betula"] == first.taxa["betula"].count
        assert ("betula" in second.taxa, "betula" in second.rejected) == (False, True)
        edgepollen.describe_taxon(station.store, Taxon("betula"))
        assert station.store.measurements.get(first.id).taxa == first.taxa


def test_a_replaced_pack_goes_to_work_and_doctor_and_dashboard_say_so(tmp_path, dry_pack):
    path = shutil.copy(dry_pack, tmp_path / "valley.pack")
    settings, simulator = simulated(tmp_path, models__taxa=path)
    pack = load_pack(path, examples=True)
    flags = tuple(msgspec.structs.replace(taxon, pollen=True) for taxon in pack.taxa)
    other = type(pack)(**vars(pack) | {"taxa": flags})
    assert other.id != pack.id

    def shown():
        page = create_app(tmp_path / "state").test_client().get("/teach").text
        return ["taught in the dashboard" in t for t in (page, Checkup(settings, None).models())]

    with Station(settings) as station:
        cycles = station.run(simulator.instrument(), 2)
        next(cycles)
        edgepollen.teach_from_labels(station.store)
        assert shown() == [True, True]
        save_pack(other, path)
        assert next(cycles).model.endswith(other.id)
        assert shown() == [False, False]


@pytest.mark.parametrize("named", [(), ("betula",)], ids=["no pack", "a pack that lacks them"])
def test_names_given_by_hand_have_a_mean_and_the_taxa_add_up(named):
    grains = [["alnus"] * 2] * 18 + [["artemisia"] * 4] * 3 + [[None]] * 2 + [[]]
    day = [measurement(n, taxa, named=named) for n, taxa in enumerate(grains, 1)]
    if named:
        day[21:23] = [measurement(n, ["unknown"], named=named) for n in (22, 23)]
    (mean,) = means(day, "day", UTC, 0.75)
    assert (mean.taxa["alnus"], mean.taxa["artemisia"]) == (7.5, 2.5)
    assert sum(mean.taxa.values()) == pytest.approx(mean.total, abs=0.1)
    assert means(day, "hour", UTC, 0.75)[0].taxa["artemisia"] == 0


def test_a_taxon_that_a_new_pack_names_from_noon_on_has_no_daily_mean():
    day = [measurement(n, ["unknown"], named=("betula",)) for n in range(1, 13)]
    day += [measurement(n, ["alnus"], named=("alnus", "betula")) for n in range(13, 25)]
    assert "alnus" not in means(day, "day", UTC, 0.75)[0].taxa


@pytest.mark.parametrize("mishap", ["backup restored", "header lost", "last frame removed"])
def test_a_replay_counts_each_frame_once(tmp_path, rng, mishap):
    replay_frames(tmp_path, [1, 2, 3], rng)
    database, frames = tmp_path / "state/edgepollen.db", tmp_path / "frames"
    later = {n: (frames / f"frame{n}.png").rename(tmp_path / f"{n}.png") for n in (2, 3)}
    assert replay(tmp_path) == [(1, 1)]
    backup = database.read_bytes()
    later[2].rename(frames / "frame2.png")
    (frames / "frame2a.png").write_bytes(b"broken")
    assert replay(tmp_path) == [(2, 2), (3, None)]
    if mishap == "last frame removed":
        (frames / "frame2a.png").unlink()
    else:
        database.write_bytes(backup if mishap == "backup restored" else b"\xff" * 4096)
    later[3].rename(frames / "frame3.png")
    assert replay(tmp_path) == [(4, 3)]
    with Store(tmp_path / "state") as store:
        assert [m.sequence for _, m in store.outbox.waiting(9)] == [1, 2, 3, 4]


def test_on_a_full_disk_old_pictures_go_before_the_database_is_opened(tmp_path, rng, monkeypatch):
    replay_frames(tmp_path, [1, 2], rng)
    replay(tmp_path)
    pictures = tmp_path / "state/pictures"

    def usage(_):
        return SimpleNamespace(free=0 if len(list(pictures.iterdir())) > 1 else 10**9)

    monkeypatch.setattr(shutil, "disk_usage", usage)
    with Station(load_settings(station_file(tmp_path))) as station:
        assert [bool(frame.kept_bytes) for frame in station.store.frames.all()] == [False, True]


def test_what_a_pack_calls_not_pollen_stays_out_when_the_database_forgot(tmp_path, dry_pack):
    pack, path = load_pack(dry_pack, examples=True), tmp_path / "none.pack"
    flags = tuple(msgspec.structs.replace(taxon, pollen=False) for taxon in pack.taxa)
    save_pack(type(pack)(**vars(pack) | {"taxa": flags}), path)
    settings, simulator = simulated(tmp_path, lambda _: {"betula": 50}, models__taxa=path)
    with Station(settings) as station:
        station.store.database.rows("DELETE FROM taxa")
        (m,) = station.run(simulator.instrument(), 1)
    assert ("betula" in m.taxa, "betula" in m.rejected) == (False, True)
