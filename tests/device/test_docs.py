import re

import pytest
from scenes import ROOT, replay_frames, run

from edgepollen.optics.pictures import read_picture, write_picture

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_station_file_and_the_python_of_the_docs_run(tmp_path, rng, monkeypatch):
    replay_frames(tmp_path, [4], rng)
    (tmp_path / "station.toml").write_text(block("station.md", "toml").split("[mqtt]")[0])
    assert run("run", tmp_path / "station.toml", "--json").lines[0]["total"]["per_m3"] == 22.2
    write_picture(
        tmp_path / "crops/betula/0.png",
        read_picture(tmp_path / "frames/frame1.png")[50:110, 50:110],
    )
    monkeypatch.chdir(tmp_path)
    exec(block("analyze.md", "python"), names := {})
    assert len(names["grains"]) == 4
