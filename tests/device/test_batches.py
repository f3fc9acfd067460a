"""Every command takes the same files, and one bad file stops none of them."""

import csv
import os
import shutil
import sqlite3

import cv2
import numpy as np
import pytest
import tifffile
from scenes import run, tape_with

from edgepollen import analyze_files
from edgepollen.errors import SettingError
from edgepollen.optics.propagation import Optics
from edgepollen.pictures.files import write_picture
from edgepollen.taxa.descriptions import taxa_file
from edgepollen.taxa.pack import load_pack
from edgepollen.vision.crops import cut
from edgepollen.workflows import results

SCALE = "--um-per-px", 0.5
TRAP = "--start", "2027-04-12T09:00", "--timezone", "UTC", "--tape-mm-h", 0.04


@pytest.fixture(scope="module")
def fields():
    """Two pictures of four grains each, with their boxes."""
    made = (
        tape_with([taxon] * 4, np.random.default_rng(seed), shape=(200, 520))
        for seed, taxon in enumerate(("betula", "poaceae"))
    )
    return [(tape.picture(), boxes) for tape, boxes in made]


def write_stack(name, picture):
    for plane, blur in enumerate((5, 0.1, 4), 1):
        write_picture(
            name.with_name(f"{name.name}z{plane}.png"), cv2.GaussianBlur(picture, (0, 0), blur)
        )


def test_honey_and_slide_read_stacks_as_they_read_the_sharp_planes(fields, drawn_pack, tmp_path):
    for number, (picture, _) in enumerate(fields):
        write_picture(tmp_path / f"sharp/{number}.png", picture)
        write_stack(tmp_path / f"folders/{number}/_", picture)
        write_stack(tmp_path / f"names/field{number}_", picture)
    for folder, command in (("folders", ["honey"]), ("names", ["slide", *TRAP, "--step-mm", 0.3])):
        common = *command, *SCALE, "--taxa", drawn_pack, "--json"
        right = run(*common, "sharp", cwd=tmp_path)
        assert right.status == 0
        assert run(*common, folder, "--stack", cwd=tmp_path).lines == right.lines


def test_teach_and_classify_read_stacks_and_name_what_they_leave_out(fields, tmp_path):
    for taxon, (picture, boxes) in zip(("betula", "soot"), fields, strict=True):
        for number, box in enumerate([*boxes, *(boxes + 2)]):
            write_stack(tmp_path / f"crops/{taxon}/{number}/_", cut(picture, box))
    write_picture(tmp_path / "crops/stray.png", picture)
    (tmp_path / "crops/soot/a.nd2").write_text("a picture")
    (tmp_path / "crops/Taxa.toml.txt").write_text("[soot]\npollen = false\n")
    taught = run("teach", "crops", "--stack", "--out", "a.pack", "--json", cwd=tmp_path)
    *bad, report = taught.lines
    assert [line["file"] for line in bad] == ["crops/stray.png", "crops/soot/a.nd2"]
    assert (taught.status, report["examples"]) == (1, {"betula": 8, "soot": 8})
    assert [taxon.pollen for taxon in load_pack(tmp_path / "a.pack").taxa] == [True, False]
    named = run("classify", "crops/soot", "--stack", "--taxa", "a.pack", "--json", cwd=tmp_path)
    assert [line.get("best") for line in named.lines] == ["soot"] * 8 + [None]


@pytest.mark.parametrize("name", ["taxa.toml", "TAXA.TOML", "taxa (1).toml", "taxa.toml.toml"])
def test_taxa_toml_is_found_as_people_name_it_and_two_are_refused(tmp_path, name):
    for other in ("station.toml", "taxa.toml.bak", name):
        (tmp_path / other).touch()
    assert taxa_file(tmp_path) == tmp_path / name
    (tmp_path / "taxa.toml.txt").touch()
    with pytest.raises(SettingError, match="keep one"):
        taxa_file(tmp_path)


def test_long_scans_in_a_folder_are_each_a_transect(drawn_pack, tmp_path):
    for seed in (1, 2):
        tape, _ = tape_with(["betula"] * 3, np.random.default_rng(seed), shape=(160, 1900), dust=90)
        write_picture(tmp_path / f"scans/{seed}.png", tape.picture())
    together, apart = (
        run("slide", *paths, *TRAP, *SCALE, "--json", cwd=tmp_path).lines
        for paths in (["scans"], ["scans/1.png", "scans/2.png"])
    )
    assert (together, together[0]["total"]["count"]) == (apart, 6)


def test_marked_pictures_are_not_counted(fields, drawn_pack, tmp_path):
    write_picture(tmp_path / "out/a.png.marked.jpg", fields[0][0])
    ran = run("honey", "out", "--taxa", drawn_pack, cwd=tmp_path)
    assert (ran.status, "boxes are drawn" in ran.err, os.listdir(tmp_path)) == (1, True, ["out"])


class Observer:
    def __init__(self):
        self.bad = []

    def progress(self, items, total):
        return items

    def report(self, path, error):
        self.bad.append(str(error))


def test_no_name_and_no_want_of_memory_stops_a_batch(fields, tmp_path, monkeypatch):
    long = ["é" * 124 + f"{end}.png" for end in "ab"]
    for name in (*long, "huge.png", "taken.png"):
        write_picture(tmp_path / "in" / name, fields[0][0])
    (tmp_path / "out/taken.png.marked.jpg").mkdir(parents=True)
    write = results.write_pictures

    def short_of_memory(name, *others):
        if "huge" in name:
            raise MemoryError
        write(name, *others)

    monkeypatch.setattr(results, "write_pictures", short_of_memory)
    paths, observer = [tmp_path / "in", tmp_path / "in" / ("x" * 300)], Observer()
    list(analyze_files(paths, out=tmp_path / "out", observer=observer))
    causes = ["not enough memory", "Is a directory", "too long"]
    assert all(cause in said for cause, said in zip(causes, observer.bad, strict=True))
    with (tmp_path / "out/grains.csv").open(encoding="utf-8") as table:
        assert {os.path.basename(row["file"]) for row in csv.DictReader(table)} == set(long)
    assert len(list((tmp_path / "out").glob("é*.marked.jpg"))) == 2


def test_a_changed_time_series_is_analysed_again(fields, tmp_path):
    picture, counts = fields[0][0], []
    for second in (picture, np.full_like(picture, 215)):
        series = np.array([picture, second])
        tifffile.imwrite(tmp_path / "a.tif", series, imagej=True, metadata={"axes": "TYXS"})
        found = analyze_files([tmp_path / "a.tif"], out=tmp_path / "out")
        counts.append([len(result.grains) for result in found])
    assert counts == [[4, 4], [4, 0]]


def test_each_page_of_a_file_of_holograms_is_one(tmp_path, rng):
    tape, _ = tape_with(["betula"], rng, shape=(200, 200), optics=Optics(450, 1.4))
    tifffile.imwrite(tmp_path / "a.tif", np.array([tape.picture()] * 2), metadata=None)
    shutil.copy(tmp_path / "a.tif", tmp_path / ("b" * 251 + ".tif"))
    optics = "--wavelength-nm", 450, "--pixel-um", 1.4, "--z-mm", 0.8
    ran = run("reconstruct", ".", *optics, "--out", "out", "--json", cwd=tmp_path)
    assert (ran.status, [line["file"][-7:] for line in ran.lines]) == (
        0,
        [".tif#z1", ".tif#z2"] * 2,
    )


def test_serve_does_not_take_a_strange_database_for_a_text_file(tmp_path):
    database = sqlite3.connect(tmp_path / "collected.db")
    database.execute("CREATE TABLE measurements (payload)")
    database.close()
    ran = run("serve", tmp_path / "collected.db", "--port", 0, timeout=60)
    assert (ran.status, "collected.db" in ran.err, "UTF-8" in ran.err) == (2, True, False)
