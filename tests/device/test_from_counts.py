import shutil
from collections import Counter

import numpy as np
import pytest
from scenes import run
from seasons import drawn_crop, store_cycle

from edgepollen.errors import SettingError
from edgepollen.pictures.files import decoded
from edgepollen.records import Taxon
from edgepollen.storage.store import Store
from edgepollen.taxa.mix import packed
from edgepollen.taxa.namer import load_namer, names_by_mix
from edgepollen.taxa.pack import load_pack
from edgepollen.taxa.sorting import sort_grains
from edgepollen.workflows.from_counts import teach_from_counts
from edgepollen.workflows.review import name_grains
from edgepollen.workflows.teaching import teach_folders


def usual_name(pack, taxon):
    jpegs, sizes = zip(*(drawn_crop(taxon, 9000 + n) for n in range(10)), strict=True)
    names = load_namer(pack).name_all([decoded(jpeg) for jpeg in jpegs], np.array(sizes))
    name, count = Counter(name.taxon for name in names).most_common(1)[0]
    assert count >= 8
    return name


def test_a_traps_counts_teach_its_taxa_and_leave_an_unlisted_one_unknown(season):
    home, _, report = season
    names = [
        usual_name(home / "season.pack", t) for t in ("betula", "poaceae", "pinus", "ambrosia")
    ]
    assert names == ["Betula", "Poaceae", "Pinus", "unknown"]
    assert (report.left_out, report.joined) == (["Ulmus"], [])
    assert load_pack(home / "season.pack").taxa[0] == Taxon("Betula", "Birch", "tree")
    assert (home / "season.pack.html").read_text().count("<img") > 100


def test_such_a_pack_can_be_fitted_again_from_its_examples(season, tmp_path):
    teach_folders(None, tmp_path / "again.pack", extend=season[0] / "season.pack")
    assert usual_name(tmp_path / "again.pack", "ambrosia") == "unknown"
    assert len(load_pack(tmp_path / "again.pack").taxa) == 3


def test_names_given_by_people_count_first(season, tmp_path):
    home, truth, _ = season
    shutil.copytree(home / "state", tmp_path / "state")
    with Store(tmp_path / "state") as store:
        for taxon, name in (("ambrosia", "ragweed"), ("betula", "betula")):
            name_grains(store, [grain for grain in truth if truth[grain] == taxon][:6], name)
    teach_from_counts(tmp_path / "state", home / "trap.csv", tmp_path / "a.pack")
    assert [usual_name(tmp_path / "a.pack", t) for t in ("ambrosia", "betula")] == [
        "ragweed",
        "betula",
    ]


def test_honeys_of_known_composition_teach_from_the_command_line(tmp_path):
    taxa, rows = ("betula", "poaceae", "pinus"), ["sample,betula,poaceae,pinus"]
    for number, counts in enumerate([(16, 3, 1), (2, 15, 3), (4, 2, 14), (10, 10, 0), (0, 8, 12)]):
        (folder := tmp_path / f"honeys/0{number + 1}").mkdir(parents=True)
        for n, taxon in enumerate(np.repeat(taxa, counts).tolist()):
            (folder / f"{n}.jpg").write_bytes(drawn_crop(taxon, number * 20 + n)[0])
        rows.append(f"{number + 1}," + ",".join(f"{5 * count}%" for count in counts))
    (tmp_path / "honeys/other").mkdir()
    (tmp_path / "counts.csv").write_text("\n".join(rows))
    ran = run(
        "teach", "honeys", "--counts", "counts.csv", "--out", "a.pack", "--json", cwd=tmp_path
    )
    assert ran.lines[0]["notes"] == ["Not in counts.csv: other."]
    assert [usual_name(tmp_path / "a.pack", taxon) for taxon in taxa] == list(taxa)


def test_counts_of_other_days_get_a_message(season, tmp_path):
    (tmp_path / "trap.csv").write_text("date,Betula\n2020-04-12,5")
    with pytest.raises(SettingError, match="measured on none of its days"):
        teach_from_counts(season[0] / "state", tmp_path / "trap.csv", tmp_path / "a.pack")


@pytest.mark.parametrize("same", ["season", "look"])
def test_taxa_that_the_counts_cannot_part_are_joined(same, rng):
    days, looks = np.arange(60), rng.normal(0, 1, (3, 40))
    peaks = (15, 15, 45) if same == "season" else (10, 25, 45)
    looks[1] = looks[0] if same == "look" else looks[1]
    amounts = np.stack([20 * np.exp(-(((days - peak) / 6) ** 2)) for peak in peaks], 1)
    counts = rng.poisson(amounts)
    day, taxon = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape))
    points = (looks[taxon] + rng.normal(0, 1, (len(day), 40))).astype(np.float32)
    counted = amounts * rng.lognormal(0, 0.3, amounts.shape)
    found = sort_grains(points, day, counted, np.bincount(day, minlength=60), np.full(len(day), -1))
    assert found.columns == [(0, 1), (2,)]


@pytest.mark.parametrize("rare", [0, 40, 300])
def test_a_common_taxon_neither_drowns_nor_invents_a_rare_one(rare, rng):
    look = np.r_[rng.normal(-1.3, 1, 1000), rng.normal(1.3, 1, rare)]
    margin = rng.normal(0.12, 0.1, len(look))  # one in nine is under the limit for strangers
    evidence = packed(np.c_[np.zeros(len(look)), 2.6 * look], margin)
    named = Counter(n.taxon for n in names_by_mix([Taxon("common"), Taxon("rare")], evidence))
    assert (look[:1000] > 0).sum() > 70  # as many would be misnamed one by one
    assert named["rare"] == pytest.approx(rare, rel=0.1, abs=14)
    assert named["common"] == pytest.approx(1000, rel=0.04)


def test_a_wave_of_strangers_stays_unknown(rng):
    margin = np.r_[rng.normal(0.25, 0.1, 200), rng.normal(-0.15, 0.05, 200)]
    names = names_by_mix([Taxon("betula")], packed(np.zeros((400, 1)), margin))
    assert Counter(name.taxon for name in names)["betula"] == pytest.approx(200, abs=8)


def test_crops_outlive_their_frames_within_the_quota(tmp_path):
    crop, preview = drawn_crop("betula", 0), bytes(50_000) + b"\xff\xd9"
    with Store(tmp_path) as store:
        store.favour_speed()
        grains = []
        for cycle in range(1, 21):
            assert store.frames.make_room(600_000 - 60_000)
            grains += store_cycle(store, cycle, [crop] * (cycle % 3), preview)
        assert [store.grains.crop(grain) for grain in grains] == [crop[0]] * len(grains)
        assert (store.frames.preview(1), store.frames.preview(20)) == (None, preview)
        assert sum(file.stat().st_size for file in (tmp_path / "pictures").iterdir()) <= 600_000
