import dataclasses
import shutil
import zipfile
from datetime import date

import numpy as np
import pytest
from scenes import run, tape_with

from edgepollen import load_namer, teach_folders
from edgepollen.errors import ModelError
from edgepollen.pictures.files import write_picture
from edgepollen.simulation.tape import TapeInView
from edgepollen.taxa.calendar import Calendar
from edgepollen.taxa.groups import look_alikes
from edgepollen.taxa.pack import load_pack, save_pack
from edgepollen.vision.backbone import Backbone
from edgepollen.vision.crops import cut


def crop_of(taxon, rng, um_per_px=0.4):
    tape = TapeInView((220, 220), um_per_px, rng)
    box = tape.add_grain(taxon, np.array([110, 110]))
    return cut(tape.picture(), box)


def lessons(folder, rng, each=6, **taxa):
    for name, taxon in taxa.items():
        for number in range(each):
            write_picture(folder / name / f"{number}.png", crop_of(taxon, rng))
    return folder


def test_five_examples_teach_a_taxon_and_a_stranger_is_unknown(tmp_path, rng):
    folder = lessons(
        tmp_path / "crops", rng, 5, birch="betula", grass="poaceae", ragweed="ambrosia"
    )
    (folder / "taxa.toml").write_text(
        '[birch]\ndisplay = "Bétula"\ngroup = "tree"\nnectar = false', "utf-8-sig"
    )
    assert run("teach", folder, "--out", tmp_path / "a.pack", "--json").lines[0]["accuracy"] == 1
    tests = lessons(tmp_path / "tests", rng, 4, a="betula", b="ambrosia", c="pinus")
    lines = run("classify", tests, "--taxa", tmp_path / "a.pack", "--json").lines
    assert [line["taxon"] for line in lines] == ["birch"] * 4 + ["ragweed"] * 4 + ["unknown"] * 4
    assert all(line["best"] != "unknown" and 0 < line["confidence"] <= 1 for line in lines)
    birch = load_pack(tmp_path / "a.pack").taxa[0]
    assert (birch.display, birch.group, birch.nectar) == ("Bétula", "tree", False)


def test_a_mislabelled_example_is_pointed_out(tmp_path, rng):
    folder = lessons(tmp_path / "crops", rng, 10, birch="betula", ragweed="ambrosia")
    write_picture(folder / "birch/wrong.png", crop_of("ambrosia", rng))
    report = run("teach", folder, "--out", tmp_path / "a.pack", "--json").lines[0]
    assert report["suspects"] == [
        {"source": "birch/wrong.png", "taxon": "birch", "looks_like": "ragweed"}
    ]
    assert ["birch", "ragweed", 1] in report["confused"]


def test_true_size_parts_taxa_that_look_the_same(tmp_path, rng):
    for name, um_per_px in (("small", 0.5), ("large", 0.3)):
        for number in range(6):
            write_picture(
                tmp_path / "crops" / name / f"{number}.png", crop_of("poaceae", rng, um_per_px)
            )
    run("teach", tmp_path / "crops", "--out", tmp_path / "a.pack", "--um-per-px", 0.5)
    names = load_namer(tmp_path / "a.pack").name_all(
        [crop_of("poaceae", rng)] * 2, np.array([34.0, 57.0])
    )
    assert [name.best for name in names] == ["small", "large"]


def test_reference_samples_teach_without_their_dust_and_strays(tmp_path, rng):
    for taxon in ("betula", "poaceae"):
        write_picture(
            tmp_path / "samples" / taxon / "a.jpg",
            tape_with([taxon] * 18 + ["pinus"], rng, dust=60)[0].picture(),
        )
    report = run(
        "teach", tmp_path / "samples", "--out", tmp_path / "a.pack", "--um-per-px", 0.5, "--json"
    ).lines[0]
    assert all(12 <= count <= 18 for count in report["examples"].values())
    assert (
        max(
            example.diameter_um
            for example in load_pack(tmp_path / "a.pack", examples=True).examples
        )
        < 42
    )


def test_a_pack_grows_and_is_not_overwritten_by_a_lesser_one(tmp_path, rng):
    pack = tmp_path / "a.pack"
    run("teach", lessons(tmp_path / "one", rng, birch="betula"), "--out", pack)
    refused = run("teach", lessons(tmp_path / "two", rng, dust="ambrosia"), "--out", pack)
    assert (refused.status, "would be lost" in refused.err) == (2, True)
    assert run("teach", tmp_path / "two", "--out", pack, "--extend", pack, "--json").lines[0][
        "examples"
    ] == {"birch": 6, "dust": 6}
    write_picture(
        tmp_path / "frame.png",
        tape_with(["betula", "ambrosia", "ambrosia"], rng, um_per_px=0.4, dust=0)[0].picture(),
    )
    line = run("analyze", tmp_path / "frame.png", "--taxa", pack, "--json").lines[0]
    assert ([grain["taxon"] for grain in line["grains"]], line["rejected"]) == (
        ["birch"],
        {"dust": 2},
    )


def test_packs_merge_and_a_taxon_with_too_few_examples_is_left_out_and_named(tmp_path, rng):
    lessons(lessons(tmp_path / "a", rng, 5, birch="betula"), rng, 2, pine="pinus")
    first = teach_folders(tmp_path / "a", tmp_path / "a.pack")
    assert (first.examples, first.accuracy) == ({"birch": 5}, None)
    assert first.too_few == {"pine": 2}
    teach_folders(lessons(tmp_path / "b", rng, 5, grass="poaceae"), tmp_path / "b.pack")
    both = "--extend", "a.pack", "--extend", "b.pack"
    (merged,) = run("teach", *both, "--out", "c.pack", "--json", cwd=tmp_path).lines
    assert merged["examples"] == {"birch": 5, "grass": 5}


@pytest.mark.parametrize(
    ("taxa", "each", "cause"),
    [
        ({"birch": "betula"}, 4, "birch has 4"),
        ({"unknown": "betula"}, 5, "cannot name a taxon"),
        ({}, 0, "one sub-folder"),
    ],
)
def test_a_folder_that_cannot_teach_says_why(tmp_path, rng, taxa, each, cause):
    ran = run("teach", lessons(tmp_path, rng, each, **taxa), "--out", tmp_path / "a.pack")
    assert (ran.status, cause in ran.err, (tmp_path / "a.pack").exists()) == (2, True, False)


def test_a_pack_of_another_backbone_refits_itself(drawn_pack, tmp_path, rng):
    pack = load_pack(drawn_pack, examples=True)
    stale = dataclasses.replace(pack.head, means=pack.head.means[::-1])
    save_pack(
        dataclasses.replace(pack, backbone="older", head=stale, examples=pack.examples[::3]),
        tmp_path / "old.pack",
    )
    assert (
        load_namer(tmp_path / "old.pack").name_all([crop_of("ambrosia", rng, 0.5)])[0].best
        == "ambrosia"
    )


def test_a_pack_holds_only_data_and_damage_is_noticed(drawn_pack, tmp_path):
    assert {name.rsplit(".")[-1] for name in zipfile.ZipFile(drawn_pack).namelist()} == {
        "json",
        "f16",
        "jpg",
    }
    with open(shutil.copy(drawn_pack, tmp_path / "a.pack"), "r+b") as file:
        file.seek(20_000)
        file.write(b"damage")
    with pytest.raises(ModelError, match=r"a\.pack: damaged"):
        load_namer(tmp_path / "a.pack")


def test_a_pack_is_refused_in_the_other_mode():
    assert len(load_namer("cerrado", "optical").taxa) == 65
    with pytest.raises(ModelError, match="taught in optical mode"):
        load_namer("cerrado", "hologram")


def test_the_calendar_tilts_a_close_call_and_never_a_clear_one(drawn_pack, tmp_path):
    pack = load_pack(drawn_pack)
    names = [taxon.name for taxon in pack.taxa]
    (tmp_path / "c.toml").write_text("Alnus = [2, 3]\nbetula = [4]")
    similarity = np.zeros((2, len(names)))
    similarity[:, names.index("betula")] = 0.8
    similarity[:, names.index("alnus")] = 0.8 + np.log([1.5, 4]) / pack.head.logit_scale
    best, _, _ = pack.head.verdicts(
        similarity, similarity * 0, Calendar(tmp_path / "c.toml", names).log_prior(date(2027, 4, 9))
    )
    assert [names[i] for i in best] == ["betula", "alnus"]


def test_look_alikes_fall_into_pure_groups(rng):
    taxa, backbone = np.array(["betula", "poaceae", "ambrosia", "pinus"] * 10), Backbone()
    crops = [crop_of(taxon, rng) for taxon in taxa]
    groups = look_alikes(
        backbone.embed_crops(crops, 0),
        backbone.origin,
        np.array([max(c.shape) for c in crops]),
    )
    assert all(len(set(taxa[group])) == 1 for group in groups)
    assert len(groups) <= 7
