"""A slide, a honey or a batch can be corrected, and all that is made of it follows."""

import csv
import re
import shutil

import cv2
import numpy as np
import pytest
import tifffile
from scenes import START, run, tape_with, until

import edgepollen
from edgepollen import Editor, Heading, OpticsSettings, Options, Preparation, Store, Trap
from edgepollen.errors import SettingError
from edgepollen.pictures.files import decoded, read_picture, write_picture
from edgepollen.web.app import create_app
from edgepollen.workflows import folder

OURS = {"X-Edgepollen": "1"}
SCALE = OpticsSettings(um_per_px=0.5)
PLAIN = Options(optics=SCALE)


@pytest.fixture(scope="module")
def field():
    """Five grains in a row, 120 px apart, and their boxes."""
    tape, boxes = tape_with(["betula"] * 5, np.random.default_rng(3), shape=(240, 640), dust=60)
    return tape.picture(), boxes


@pytest.fixture
def honey(field, drawn_pack, tmp_path):
    """Two pictures that share the second and the third grain."""
    write_picture(tmp_path / "sediment/1.png", field[0][:, :380])
    write_picture(tmp_path / "sediment/2.png", field[0][:, 140:520])

    def read(**more):
        options = Options(drawn_pack, optics=SCALE)
        return edgepollen.read_honey([tmp_path / "sediment"], options, tmp_path / "out", **more)

    return read


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def grain_at(store, frame, x):
    return next(g for g in store.grains.of_frame(frame) if g.x0 < x < g.x1 and g.y0 < 80 < g.y1)


def in_galleries(report):
    return {name: int(n) for name, n in re.findall(r"<h3>(.*?) <small>\d+ of (\d+)", report)}


def test_table_gallery_csv_and_report_follow_each_correction_and_a_second_run(honey, tmp_path):
    first, out = honey(heading=Heading("H-17", "A. <b>Analyst")), tmp_path / "out"
    assert (first.counts.total(), first.left_out["(in two pictures)"]) == (4, 2)
    client = create_app(out).test_client()
    with Store(out) as store:
        twice, lost = grain_at(store, 2, 60).grain, grain_at(store, 1, 80).grain
    client.post("/label", json={"label": "lime", "grains": [twice]}, headers=OURS)
    client.post("/delete", json={"grains": [lost]}, headers=OURS)
    spot = {"frame": 2, "x": 100, "y": 190, "label": "lime"}
    client.post("/add", json=spot, headers=OURS)
    again = client.post("/add", json=spot | {"frame": 1, "x": 240}, headers=OURS)
    assert "counted already" in again.json["message"]
    for _ in range(2):
        counts = {row["taxon"]: int(row["count"]) for row in table(out / "honey.csv")}
        report = (out / "honey.html").read_text()
        assert (counts["lime"], sum(counts.values())) == (2, 4)
        assert sorted(in_galleries(report).values()) == sorted(counts.values())
        assert client.get("/sample/1/report.html").text == report
        assert client.get("/sample/1/counts.csv").data == (out / "honey.csv").read_bytes()
        assert client.get("/sample/1?taxon=lime").text.count('class="grain"') == 2
        assert len(client.get("/sample/1/grains.csv").text.splitlines()) == 5
        facts = "H-17", "&lt;b&gt;Analyst", "0.5 µm", "2.png", "overlaps", "1 added; 1 deleted"
        assert [fact for fact in facts if fact not in report] == []
        assert "1 checked, 1 of them changed" in report
        assert honey().page == out / "honey.html"


def test_grains_in_10_g_follow_from_the_area_read_once(honey):
    result = honey(preparation=Preparation(honey_g=5, spread_mm2=400, share_spread=0.5))
    read_mm2 = 520 * 240 * 0.0005**2
    assert result.per_10_g["total"][0] == pytest.approx(4 * 400 / read_mm2 * 4, rel=0.01)
    assert sum(int(row["per_10_g"]) for row in table(result.page.with_suffix(".csv"))) == (
        pytest.approx(result.per_10_g["total"][0], rel=0.01)
    )
    with pytest.raises(SettingError, match="more than --spread-mm2"):
        honey(preparation=Preparation(10, 0.01))


def test_only_the_lit_field_of_an_eyepiece_counts_as_read(drawn_pack, tmp_path):
    for number in range(2):
        tape, _ = tape_with(["betula"] * 9, np.random.default_rng(number), shape=(400, 400))
        disc = cv2.circle(np.zeros((400, 400, 1), np.uint8), (200, 200), 160, 1, -1)
        write_picture(tmp_path / f"photos/{number}.png", tape.picture() * disc)
    lit_mm2, options = 2 * np.pi * 0.08**2, Options(drawn_pack, optics=SCALE)
    given, out = [tmp_path / "photos"], tmp_path / "out"
    honey = edgepollen.read_honey(given, options, out)
    slide = edgepollen.read_slide(given, Trap(START), options, out, step_mm=0.5)
    assert honey.parameters.honey.read_mm2 == pytest.approx(lit_mm2, rel=0.03)
    assert slide.days[0].read_mm2 == pytest.approx(lit_mm2, rel=0.03)
    assert "Samples" in create_app(out).test_client().get("/samples").text


def test_a_folder_of_focal_planes_is_one_field(field, drawn_pack, tmp_path):
    for plane, blur in enumerate((5, 2.5, 0.1, 3)):
        write_picture(tmp_path / f"planes/{plane}.png", cv2.GaussianBlur(field[0], (0, 0), blur))
    options = Options(drawn_pack, optics=SCALE)
    stacked, sharp = (
        edgepollen.read_honey([tmp_path / given], options, tmp_path / "out").counts
        for given in ("planes", "planes/2.png")
    )
    assert stacked == sharp


def test_equal_transects_across_the_tape_give_equal_figures(field, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(6)]
    for path in paths:
        write_picture(path, field[0])
    slide = edgepollen.read_slide(paths, Trap(START), PLAIN, tmp_path / "out", across=True)
    right = 5 / (1.2 * 0.32 * 0.12 / 56)
    read = [span.total.per_m3 for span in slide.spans if span.total]
    assert [*read, slide.days[0].total.per_m3] == pytest.approx([right] * 7, rel=0.001)


def test_grains_past_the_last_hour_are_in_no_table_and_no_gallery(field, tmp_path):
    write_picture(tmp_path / "scan.png", field[0][:, :600])
    trap = Trap(START, hours=12, tape_mm_h=0.275 / 12)
    slide = edgepollen.read_slide([tmp_path / "scan.png"], trap, PLAIN, tmp_path)
    report = slide.page.read_text()
    assert (slide.days[0].total.count, in_galleries(report)) == (4, {"unnamed": 4})
    assert ("past the last hour" in report, "Mean of 12 hours" in report) == (True, True)
    with Store(tmp_path) as store:
        Editor(store).move(grain_at(store, 1, 560).grain, (10, 150, 50, 190))
        assert edgepollen.read_sample(store).spans[0].total.count == 2


def test_a_run_that_fails_leaves_no_result_to_be_believed(field, tmp_path):
    write_picture(tmp_path / "a.png", field[0])
    given = [tmp_path / "a.png"], Trap(START, tape_mm_h=0.015)
    report = edgepollen.read_slide(*given, PLAIN, tmp_path).page.read_text()
    with pytest.raises(SettingError, match="one scale"):
        edgepollen.read_slide(*given, Options(), tmp_path)
    answer = create_app(tmp_path).test_client().get("/sample/1")
    assert (answer.status_code, (tmp_path / "slide.html").read_text()) == (400, report)


def test_a_click_fits_a_box_and_drawn_boxes_outlast_a_second_run(field, tmp_path):
    (picture, boxes), out = field, tmp_path / "out"
    write_picture(tmp_path / "a.png", picture)

    def analyzed(**more):
        options = Options(optics=SCALE, **more)
        (result,) = edgepollen.analyze_files([tmp_path / "a.png"], options, out=out)
        return sorted(grain["box"] for grain in result.grains)

    assert analyzed(min_score=1) == []
    with Store(out) as store:
        for x in (84, 200, 315):
            Editor(store).add_at(1, x, 77)
        assert "already" in Editor(store).add_at(1, 80, 80).message
    added = analyzed(min_score=1)
    assert np.array(added) == pytest.approx(boxes[:3], abs=6)
    assert float(table(out / "grains.csv")[0]["major_um"]) == pytest.approx(23, abs=6)
    assert analyzed()[:3] == added
    with Store(out) as store:
        Editor(store).move(grain_at(store, 1, 440).grain, (600, 150, 630, 190))
        Editor(store).delete([grain_at(store, 1, 560).grain])
        with pytest.raises(SettingError, match="must lie in the picture"):
            Editor(store).add(1, (700, 0, 800, 50))
    assert analyzed(min_score=0.4) == [*added, [600, 150, 630, 190]]
    finer = Options(optics=OpticsSettings(um_per_px=0.4))
    (result,) = edgepollen.analyze_files([tmp_path / "a.png"], finer, out=out)
    assert max(result.grains, key=lambda grain: grain["box"])["diameter_um"] == 14


def test_a_marked_picture_keeps_its_size_and_a_large_sample_is_written_meanwhile(
    field, tmp_path, monkeypatch
):
    write_picture(tmp_path / "a.png", np.tile(field[0], (1, 2, 1)))
    list(edgepollen.analyze_files([tmp_path / "a.png"], PLAIN, out=tmp_path / "out"))
    monkeypatch.setattr(folder, "_QUICK_GRAINS", 0)
    client = create_app(tmp_path / "out").test_client()
    client.post("/label", json={"label": "hazel", "grains": [1]}, headers=OURS)
    with Store(tmp_path / "out") as store:
        until(lambda: not folder.is_stale(store))
    assert table(tmp_path / "out/grains.csv")[0]["taxon"] == "hazel"
    assert read_picture(tmp_path / "out/a.png.marked.jpg").shape == (240, 1280, 3)


def test_tiles_are_the_file_at_full_size_or_else_the_preview(field, tmp_path):
    grey = np.tile(field[0][..., 1], (1, 2))
    planes = np.stack([cv2.GaussianBlur(grey, (0, 0), 4), grey])
    (desk := tmp_path / "desk").mkdir()
    tifffile.imwrite(desk / "a.tif", planes, imagej=True, metadata={"axes": "ZYX"})
    assert run("analyze", "a.tif", "--out", "out", cwd=desk).status == 0
    desk = shutil.move(desk, tmp_path / "moved")
    client = create_app(desk / "out").test_client()
    assert 'id="focus"' in client.get("/grain/1", follow_redirects=True).text
    for plane in (0, 1):
        tile = decoded(client.get(f"/frame/1/tile/{plane}/11/1_0.jpg").data)
        assert np.abs(tile.astype(int) - planes[plane][:, 512:1024]).mean() < 2
    assert client.get("/frame/1/tile/2/11/9_0.jpg").status_code == 400
    write_picture(desk / "a.tif", grey[::-1])
    assert (
        "has moved or changed"
        in create_app(shutil.copytree(desk / "out", desk / "copy"))
        .test_client()
        .get("/frame/1/view")
        .text
    )


def test_spores_wait_in_review_and_are_counted_apart_under_their_names(honey, tmp_path):
    honey()
    with Store(tmp_path / "out") as store:
        spores = [grain_at(store, 1, 80).grain, grain_at(store, 2, 300).grain]
        store.corrections.set_columns(spores, {"rejected": "spore"})
        assert edgepollen.read_sample(store).apart == {"spore": 2}
        page = create_app(store.folder).test_client().get("/review").text
        assert f'data-grain="{spores[0]}"' in page.partition("<h2>Spores")[2]
        assert "not pollen" in Editor(store).name(spores[:1], "Torula").message
        result = edgepollen.read_sample(store)
    assert (result.apart, result.spectrum.grains) == ({"Torula": 1, "spore": 1}, 2)
    assert in_galleries(result.page.read_text())["Torula"] == 1
