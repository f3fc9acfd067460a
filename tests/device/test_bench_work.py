"""Slides and honey, from pictures to reports."""

import csv
import dataclasses

import msgspec
import numpy as np
import pytest
from scenes import ODD_NAME, run, tape_with

import edgepollen
from edgepollen.pictures.files import write_picture
from edgepollen.simulation.tape import TapeInView
from edgepollen.taxa.pack import load_pack, save_pack

# A slow tape keeps the slide small: 24 hours are 2.4 mm, or 4,800 px.
TRAP = (
    "--start",
    "2027-04-12T09:00",
    "--timezone",
    "Europe/Berlin",
    "--um-per-px",
    0.5,
    "--tape-mm-h",
    0.1,
    "--json",
)


@pytest.fixture(scope="module")
def strip():
    tape = TapeInView((400, 4800), 0.5, rng := np.random.default_rng(5))
    tape.add_dust(250)
    for span in range(12):
        for i in range(1 + span % 3):
            tape.add_grain("betula", np.array([span * 400 + rng.uniform(60, 340), 70 + 130 * i]))
    return tape.picture()


@pytest.mark.parametrize("way", ["scan", "overlapping", "leftward", "abutting"])
def test_a_slide_gives_the_same_means_however_it_was_photographed(strip, tmp_path, way):
    picture, step = (
        strip[:, ::-1] if way == "leftward" else strip,
        600 if way == "abutting" else 420,
    )
    lefts = list(range(0, 4201, step))[:: -1 if way == "leftward" else 1]
    for number, left in enumerate(lefts):
        write_picture(tmp_path / "transect" / f"{number}.png", picture[:, left : left + 600])
    write_picture(tmp_path / "scan.png", strip)
    more = ("--step-mm", 0.3) * (way == "abutting")
    day, *spans = run(
        "slide",
        tmp_path / ("scan.png" if way == "scan" else "transect"),
        *TRAP,
        *more,
        "--out",
        tmp_path,
    ).lines
    assert [span["total"]["count"] for span in spans] == [1, 2, 3] * 4
    assert day["total"]["per_m3"] == pytest.approx(24 / (14.4 * 0.2 / 14), rel=0.01)
    assert (day["start"], spans[1]["start"]) == (
        "2027-04-12T09:00:00+02:00",
        "2027-04-12T11:00:00+02:00",
    )
    with edgepollen.Store(tmp_path) as store:
        spores = edgepollen.read_sample(store).apart["spore"]  # some of the dust is
    assert (tmp_path / "slide.html").read_text().count("data:image/jpeg") == 24 + spores


def test_pictures_with_no_known_place_are_not_guessed_at(strip, tmp_path):
    for number in range(4):
        write_picture(tmp_path / f"{number}.png", strip[:, number * 900 : number * 900 + 600])
    ran = run("slide", tmp_path, *TRAP, "--out", tmp_path / "out")
    assert (ran.status, "--step-mm" in ran.err) == (2, True)


def test_transects_across_the_tape_each_stand_for_their_hours(strip, tmp_path):
    for span in range(12):
        write_picture(
            tmp_path / f"{span}.png",
            np.pad(strip[:, span * 400 : span * 400 + 400], ((0, 50), (0, 0), (0, 0)), "edge"),
        )
    day, *spans = run(
        "slide",
        *(tmp_path / f"{n}.png" for n in range(12)),
        *TRAP,
        "--tape-mm-h",
        2,
        "--across",
        "--out",
        tmp_path,
    ).lines
    assert [span["total"]["count"] for span in spans] == [1, 2, 3] * 4
    assert day["read_mm2"] == pytest.approx(12 * 0.2 * 0.225)


def test_a_honey_report_stands_alone_and_keeps_names_as_text(drawn_pack, tmp_path, rng):
    pack = load_pack(drawn_pack)
    renamed = {"betula": {"name": "=" + ODD_NAME, "display": "", "nectar": True}}
    save_pack(
        dataclasses.replace(
            pack,
            taxa=tuple(msgspec.structs.replace(t, **renamed.get(t.name, {})) for t in pack.taxa),
        ),
        tmp_path / "a.pack",
    )
    picture = tape_with(["betula", "betula", "poaceae"] * 4, rng, dust=40)[0].picture()
    write_picture(tmp_path / "sediment/1.png", picture[:, :450])
    write_picture(tmp_path / "sediment/2.png", picture[:, 190:])
    command = (
        "honey",
        tmp_path / "sediment",
        "--taxa",
        tmp_path / "a.pack",
        "--out",
        tmp_path,
        "--json",
    )
    ran = run(*command)
    assert (ran.lines[0]["grains"], ran.lines[0]["enough"], "fewer than the 500" in ran.err) == (
        12,
        False,
        True,
    )
    first = next(csv.DictReader((tmp_path / "honey.csv").read_text().splitlines()))
    assert (first["taxon"], first["louveaux"]) == ("'=" + ODD_NAME, "predominant")
    page = (tmp_path / "honey.html").read_text()
    assert (
        "<b>" in page,
        "<svg" in page,
        'src="http' in page,
        "<script" in page,
    ) == (False, True, False, False)
    run(*command, "--um-per-px", 0.5, "--min-um", 28)
    assert ((tmp_path / "honey.html").read_text(), (tmp_path / "honey-2.html").exists()) == (
        page,
        True,
    )
