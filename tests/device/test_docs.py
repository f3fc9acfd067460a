import re
import shutil
import subprocess

import msgspec
import numpy as np
import pytest
from scenes import (
    EDGEPOLLEN,
    PAGES,
    ROOT,
    documented,
    measurement,
    replay_frames,
    run,
    station_file,
    tape_with,
)

from edgepollen.mqtt.embedded import embedded_broker
from edgepollen.optics.propagation import Optics
from edgepollen.pictures.files import read_picture, write_picture
from edgepollen.simulation.hologram import Sensor
from edgepollen.storage.archive import Archive
from edgepollen.vision.crops import cut


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_station_file_and_the_python_of_the_docs_run(tmp_path, rng, monkeypatch):
    replay_frames(tmp_path, [4], rng)
    (tmp_path / "station.toml").write_text(block("station.md", "toml").split("[mqtt]")[0])
    (line,) = run("run", tmp_path / "station.toml", "--json").lines
    assert line["total"]["per_m3"] == round(4 / 0.18 / line["share_in_view"], 1)
    write_picture(
        tmp_path / "crops/betula/0.png",
        read_picture(tmp_path / "frames/frame1.png")[50:110, 50:110],
    )
    monkeypatch.chdir(tmp_path)
    exec(block("analyze.md", "python"), names := {})
    assert len(names["grains"]) == 4
    exec(block("review.md", "python"), names)
    assert "hazle" in (tmp_path / "results/grains.csv").read_text()
    exec(block("files.md", "python"), names)
    assert names["part"].shape == (50, 100, 3)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Every file that a command of the docs names."""
    home, rng = tmp_path_factory.mktemp("desk"), np.random.default_rng(0)
    replay_frames(home, [4], rng)
    shutil.copytree(home / "frames", home / "FRAMES", dirs_exist_ok=True)
    for taxon in ("betula", "poaceae"):
        tape, boxes = tape_with([taxon] * 15, rng)
        write_picture(home / f"samples/{taxon}/a.png", picture := tape.picture())
        for number, box in enumerate(boxes[:10]):
            write_picture(
                home / ("crops", "more-crops")[number % 2] / f"{taxon}/{number}.png",
                cut(picture, box),
            )
        bayer = {"optics": Optics(450, 1.12), "sensor": Sensor(bayer="BGGR", black_level=64)}
        write_picture(
            home / f"raw-samples/{taxon}/a.png", tape_with([taxon] * 15, rng, **bayer)[0].picture()
        )
    write_picture(
        home / "hologram.png", tape_with(["betula"] * 8, rng, optics=Optics(450, 1.4))[0].picture()
    )
    write_picture(home / "transects/1.png", np.tile(picture, (1, 13, 1)))
    lines = np.where(np.arange(800) % 20 < 3, 40, 200).astype(np.uint8)
    write_picture(home / "micrometer.png", np.tile(lines, (300, 1)))
    assert run("teach", "samples", "--out", "valley.pack", "--um-per-px", 0.5, cwd=home).status == 0
    run("run", station_file(home))
    with Archive(str(home / "collected.db"), create=True) as archive:
        archive.store([(m := measurement(1), msgspec.json.encode(m))])
    return home


def fails(arguments, home):
    """What went wrong, if anything. A command that would stay is ended once it is at work."""
    if arguments[0] == "serve":
        command = [*EDGEPOLLEN, *arguments, "--port", "0"]
        with subprocess.Popen(command, cwd=home, stderr=subprocess.PIPE, text=True) as server:
            said = server.stderr.readline()
            server.terminate()
        return "" if "Dashboard" in said else said
    if arguments[0] == "collect":  # with our own broker and database for those of the example
        with embedded_broker() as port:
            own = "--broker", f"127.0.0.1:{port}", "--db", "c.db", "--protocol", "3.1.1"
            ran = run(*arguments, *own, "--until-quiet", 0.1, cwd=home)
    else:
        if arguments[0] == "init":
            (home / "station.toml").unlink()
        if arguments[0] == "teach" and "--extend" not in arguments:
            (home / "valley.pack").unlink(missing_ok=True)
        ran = run(*arguments, cwd=home)
        station_file(home)  # a replay, in place of the camera
    return ran.err + ran.out if ran.status else ""


@pytest.mark.parametrize(
    "page", [p for p in PAGES if documented(p, "edgepollen")], ids=lambda page: page.name
)
def test_every_command_of_the_docs_runs(page, request, tmp_path):
    of_a_season = page.name in ("counts.md", "hirst-check.md")
    desk = request.getfixturevalue("season")[0] if of_a_season else request.getfixturevalue("desk")
    shutil.copytree(desk, tmp_path, dirs_exist_ok=True)
    for arguments in documented(page, "edgepollen"):
        converted = {"mine.tflite": "detector-optical", "names.tflite": "verifier-optical"}
        arguments = [
            ROOT / f"models/{converted[a]}.tflite" if a in converted else a for a in arguments
        ]
        assert not fails(arguments, tmp_path), arguments
